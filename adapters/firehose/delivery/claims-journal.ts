import pLimit from 'p-limit';
import type { Ledger } from '../../../domain/firehose/ledger.js';
import {
  applyChange,
  isSpent,
  keyOf,
  type ClaimsChange,
  type Destination,
  type HeldClaim,
  type NameClaims,
} from '../../../domain/firehose/name-claims.js';
import { groupCommit } from '../../../domain/group-commit.js';
import { INTERNAL } from '../../../domain/layout.js';
import { kept } from '../../kept.js';
import { Journal, type JournalRules } from '../../store/journal.js';
import type { Store } from '../../store/store.js';
import { ledgerOf } from '../ledgers.js';

/** One for all servers, as no key tells reliably which addresses are one server. It holds about a shipment a firehose. */
const NAME_CLAIMS = `${INTERNAL}name-claims/`;

interface Saved {
  destinations: Record<string, Destination>;
  claims: HeldClaim[];
}

const RULES: JournalRules<NameClaims, ClaimsChange[], Saved> = {
  apply: (state, changes) => changes.forEach((change) => applyChange(state, change)),
  save: ({ holders, byName }) => ({
    destinations: Object.fromEntries([...holders].map(([firehose, { destination }]) => [firehose, destination])),
    claims: [...byName.values()].flat(),
  }),
  restore(saved) {
    const state: NameClaims = { byName: new Map(), holders: new Map() };
    for (const { firehose, ...claim } of saved?.claims ?? [])
      applyChange(state, { firehose, destination: saved!.destinations[firehose]!, drop: [], add: [claim] });
    return state;
  },
};

const open = kept((store, prefix) => {
  const journal = new Journal(store, prefix, RULES);
  /** The deliveries of one process share their writes. */
  const change = groupCommit<(state: NameClaims) => ClaimsChange>((makers) =>
    journal.append((state) => makers.map((make) => make(state))),
  );
  return { journal, change };
});

export const claimsOf = (store: Store) => open(store, NAME_CLAIMS);

export function spentKeys(claims: NameClaims, firehose: string, ledger: Ledger, nowMs = Date.now()): string[] {
  const held = [...(claims.holders.get(firehose)?.claims.values() ?? [])];
  return held.filter((claim) => isSpent(claim, ledger, nowMs)).map(keyOf);
}

/** A firehose drops its spent claims as it makes new ones. This is for those that have gone quiet, or are deleted. */
export async function dropSpentClaims(store: Store, nowMs = Date.now()): Promise<void> {
  const { journal, change } = claimsOf(store);
  await pLimit(8).map([...(await journal.refresh()).holders], async ([firehose, { destination }]) => {
    // A ledger that cannot be read keeps its claims, and is reported where it is used.
    const ledger = await ledgerOf(store, firehose)
      .refresh()
      .catch(() => undefined);
    const drop = ledger ? spentKeys(journal.state, firehose, ledger, nowMs) : [];
    if (drop.length > 0)
      await change(({ holders }) => ({
        firehose,
        destination: holders.get(firehose)?.destination ?? destination,
        drop,
        add: [],
      }));
  });
}
