import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { failureOf } from '../../domain/failures.js';
import type { Services } from '../../platform/services.js';
import { Journal, cachedPerStore, type JournalRules } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { wake } from '../../platform/temporal/wake.js';
import type { Firehose } from './firehoses.js';
import { DRAINER_OF, expectedBytesSuffix, ledgerPrefix, notesPrefix, type IntakeLane } from './keys.js';
import { applyEntry, type Ledger, type LedgerEntry, type DeliveryRetryState } from './ledger.js';

type Saved = { [Field in keyof Ledger]: Ledger[Field] extends Map<infer K, infer V> ? [K, V][] : Ledger[Field] };
export type LedgerJournal = Journal<Ledger, LedgerEntry, Saved>;

const WAKE_DEADLINE_MS = 3_000;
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

/** Resolves within seconds to whether Temporal got the signal. Never fails: the sweep makes up for a lost one. */
export function wakeLane({ temporal, log }: Services, id: string, lane: IntakeLane): Promise<boolean> {
  const woken = wake(temporal, DRAINER_OF[lane], id).then(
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
