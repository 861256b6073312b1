import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { failureOf } from '../../domain/failures.js';
import type { Services } from '../../platform/services.js';
import { Journal, cachedPerStore, type JournalRules } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { wake } from '../../platform/temporal/wake.js';
import type { Vault } from '../../platform/vault/vault.js';
import { isDeclaredId } from './declaration.js';
import { findFirehose, type Firehose } from './firehoses.js';
import { DRAINER_OF, expectedBytesSuffix, ledgerPrefix, notesPrefix, type IntakeLane } from './keys.js';
import { applyEntry, type Ledger, type LedgerEntry, type DeliveryRetryState } from './ledger.js';

type Saved = { [Field in keyof Ledger]: Ledger[Field] extends Map<infer K, infer V> ? [K, V][] : Ledger[Field] };
export type LedgerJournal = Journal<Ledger, LedgerEntry, Saved>;

const WAKE_DEADLINE_MS = 3_000;
const NAME_DEADLINE_MS = 200;
const newLane = () => ({ version: 0, marks: {} });

const RULES: JournalRules<Ledger, LedgerEntry, Saved> = {
  apply: applyEntry,
  save: (ledger) => ({ ...ledger, outbox: [...ledger.outbox], held: [...ledger.held], names: [...ledger.names] }),
  restore: (saved) => ({
    lanes: { messages: newLane(), documents: newLane(), rows: newLane() },
    runs: [],
    fileCount: 0,
    recent: [],
    totals: { files: 0, rows: 0, bytes: 0 },
    ...saved,
    outbox: new Map(saved?.outbox),
    held: new Map(saved?.held),
    names: new Map(saved?.names),
  }),
};

export const ledgerOf = cachedPerStore((store, id): LedgerJournal => new Journal(store, ledgerPrefix(id), RULES));

export const retryStateOf = ({ trouble }: Ledger, { version }: Firehose): DeliveryRetryState | undefined =>
  trouble?.configVersion === version ? trouble : undefined;

/** Resolves to the note's key. */
export async function leaveNote(store: Store, id: string, lane: IntakeLane, ending = ''): Promise<string> {
  const key = notesPrefix(id, lane) + randomUUID() + ending;
  await store.put(key, '');
  return key;
}

const configs = new LRUCache<string, { name?: string }, Vault>({
  max: 1_000,
  ttl: 60_000,
  allowStale: true,
  fetchMethod: async (id, _stale, { context: vault }) => ({ name: (await findFirehose(vault, id))?.config.name }),
});

/** Only a label for Temporal's UI, so a wake-up does without it if the bucket is slow. */
async function nameOf(vault: Vault, id: string): Promise<string | undefined> {
  if (isDeclaredId(id)) return undefined;
  const found = configs.fetch(id, { context: vault }).catch(() => undefined);
  return (await Promise.race([found, sleep(NAME_DEADLINE_MS, undefined, { ref: false })]))?.name;
}

/** Resolves within seconds to whether Temporal got the signal. Never fails: the sweep makes up for a lost one. */
export function wakeLane({ temporal, vault, log }: Services, id: string, lane: IntakeLane): Promise<boolean> {
  const woken = nameOf(vault, id)
    .then((name) => wake(temporal, DRAINER_OF[lane], id, name))
    .then(
      () => true,
      (error: unknown) => {
        log.debug({ firehose: id }, `Firehose ${id}: cannot signal its workflow: ${failureOf(error).message}`);
        return false;
      },
    );
  // Not the client's `withDeadline`: on Node 20 its AsyncLocalStorage slows every promise in the process from then on.
  return Promise.race([woken, sleep(WAKE_DEADLINE_MS, false, { ref: false })]);
}

/** Call it after files were added to the outbox. */
export async function announceFiles(services: Services, id: string): Promise<void> {
  await leaveNote(services.store, id, 'documents');
  await wakeLane(services, id, 'documents');
}

/** Lets the delivery log in while files are being made. Call `announceFiles` too, once they are in the outbox. */
export async function announceFilesAhead(services: Services, id: string, bytes: number): Promise<void> {
  await leaveNote(services.store, id, 'documents', expectedBytesSuffix(bytes));
  void wakeLane(services, id, 'documents');
}
