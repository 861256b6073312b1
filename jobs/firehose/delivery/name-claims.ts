import pLimit from 'p-limit';
import { groupCommit } from '../../../domain/concurrency.js';
import { INTERNAL } from '../../../domain/layout.js';
import { Journal, cachedPerStore, type JournalRules } from '../../../platform/store/journal.js';
import type { Store } from '../../../platform/store/store.js';
import type { Ledger } from '../ledger.js';
import { ledgerOf } from '../ledger-journal.js';
import type { OutboxFile } from '../outbox-file.js';

/**
 * Firehoses that share a folder must agree on who gets a name, because a server may let a rename overwrite a file. An
 * attempt first claims a name, then yields to any earlier claim, and then checks the server.
 */

/** Where a firehose delivered when it last claimed. */
export interface Destination {
  address: string;
  /** The fingerprint, which is the same however the address is spelled. */
  hostKey: string;
  username: string;
}

export interface NameClaim {
  /** The file's number in its firehose's ledger. */
  number: number;
  tries: number;
  path: string;
  /** It is on the server before the claim is made. Absent where the file is written under its own name. */
  temporaryPath?: string;
  /** Set if the server hides its files. Until this time, the claim alone marks the name as taken. */
  keepUntilMs?: number;
}

export interface HeldClaim extends NameClaim {
  firehose: string;
}

interface NameClaims {
  /** By `foldedName`, each list oldest first. */
  byName: Map<string, HeldClaim[]>;
  /** By firehose, and its claims by `keyOf`. */
  holders: Map<string, { destination: Destination; claims: Map<string, HeldClaim> }>;
}

interface ClaimsChange {
  firehose: string;
  destination: Destination;
  /** By `keyOf`. */
  drop: string[];
  /** A claim that already exists keeps its position. */
  add: NameClaim[];
}

/** Some servers ignore letter case, or how an accent is encoded. */
const folded = (text: string): string => text.normalize().toLowerCase();

export interface Spelling {
  isAbsolute: boolean;
  /** Folded, with one slash before each name. */
  names: string;
}

/** One journal for all servers, because one server may have several addresses. It holds one shipment per firehose. */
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

export const foldedName = (path: string): string => folded(path.slice(path.lastIndexOf('/') + 1));

export const keyOf = ({ number, tries, path }: NameClaim): string => `${number}/${tries}/${path}`;

function applyChange({ byName, holders }: NameClaims, { firehose, destination, drop, add }: ClaimsChange): void {
  const claims = holders.get(firehose)?.claims ?? new Map<string, HeldClaim>();
  for (const key of drop) {
    const claim = claims.get(key);
    if (!claim) continue;
    claims.delete(key);
    const others = byName.get(foldedName(claim.path))!.filter((other) => other !== claim);
    if (others.length > 0) byName.set(foldedName(claim.path), others);
    else byName.delete(foldedName(claim.path));
  }
  for (const added of add) {
    const known = claims.get(keyOf(added));
    if (known) {
      known.keepUntilMs ??= added.keepUntilMs;
      continue;
    }
    const claim = { ...added, firehose };
    claims.set(keyOf(claim), claim);
    if (!byName.get(foldedName(claim.path))?.push(claim)) byName.set(foldedName(claim.path), [claim]);
  }
  if (claims.size > 0) holders.set(firehose, { destination, claims });
  else holders.delete(firehose);
}

/**
 * Whether a file may still be put on the server under this claim. `ledger` belongs to the claim's firehose. If it was
 * read before the claim was made, the answer errs towards yes. A ledger with no files means a removed firehose.
 */
export function isPending(claim: NameClaim, { fileCount, outbox, held }: Ledger): boolean {
  if (claim.number > fileCount) return fileCount > 0;
  const heldFile = held.get(claim.number);
  const file = outbox.get(claim.number) ?? (heldFile?.fate === 'set_aside' ? heldFile : undefined);
  if (!file) return false;
  return claim.tries > file.tries || (claim.tries === file.tries && !heldFile) || isIntended(claim, file);
}

export const isIntended = (claim: NameClaim, { number, intent }: OutboxFile): boolean =>
  claim.number === number && claim.path === intent?.path && claim.temporaryPath === intent.temporaryPath;

const isSpent = (claim: NameClaim, ledger: Ledger, nowMs: number): boolean =>
  !isPending(claim, ledger) && (claim.keepUntilMs ?? 0) <= nowMs;

export const isSameServer = (one: Destination, other: Destination): boolean =>
  one.address === other.address || one.hostKey === other.hostKey;

export const spellingOf = (path: string): Spelling => ({
  isAbsolute: path.startsWith('/'),
  names: folded(`/${path}`).replace(/\/(\.?\/)+/g, '/'),
});

/**
 * Whether two paths on one server may be one file, by their spelling alone. A relative path may start in any folder,
 * and so may every path of another account, whose root may be any folder.
 */
export function mayBeOnePath(one: Spelling, other: Spelling, isSameAccount: boolean): boolean {
  const mayEnd = (inner: Spelling, outer: Spelling) =>
    (!isSameAccount || (!inner.isAbsolute && outer.isAbsolute)) && outer.names.endsWith(inner.names);
  return one.names === other.names || mayEnd(one, other) || mayEnd(other, one);
}

const open = cachedPerStore((store, prefix) => {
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
