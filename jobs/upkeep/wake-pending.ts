import pLimit from 'p-limit';
import { allOf } from '../../domain/concurrency.js';
import { DRAINERS, PENDING, type Drainer } from '../../domain/layout.js';
import type { Services } from '../../platform/services.js';
import { isBusy, wake } from '../../platform/temporal/wake.js';
import { UnreadableDocument } from '../../platform/vault/vault.js';
import { findFirehose, listFirehoses, type Firehose } from '../firehose/firehoses.js';
import { announceUnannounced } from '../firehose/forwarding.js';
import { ledgerOf } from '../firehose/ledger-journal.js';
import { listPending } from '../firehose/pending.js';
import { emptyFileDueMs } from '../firehose/seal/empty-windows.js';
import { findDeclaredFeed, listSources } from '../sources/stored-sources.js';

/** More than this may be worth compacting. */
const FEW_SEGMENTS = 100;
/** Until then a window's end is left to its workflow's own timer. */
const OVERDUE_AFTER_MS = 5_000;

/** Checked first, because a wake-up costs Temporal and a worker twenty times what these reads cost the bucket. */
const HAS_WORK: Record<Drainer, (services: Services, id: string) => Promise<boolean>> = {
  // The versions of a feed that is no longer declared stay pending, in case it is declared again.
  feed: async ({ vault }, feed) => (await findDeclaredFeed(vault, feed)) !== undefined,

  async aggregate({ store, vault }, id) {
    const { notes, runs, segments, isComplete } = await listPending(store, id, 'messages', FEW_SEGMENTS);
    const isOverdue = segments.some(({ endMs }) => endMs + OVERDUE_AFTER_MS < Date.now());
    const isDue = isOverdue || !isComplete || notes.length + runs.length > 0;
    return isDue && (await findFirehose(vault, id)) !== undefined;
  },

  deliver: async ({ vault }, id) => (await findFirehose(vault, id)) !== undefined,
};

/** An empty window leaves nothing under `PENDING`. */
const owesEmptyFile = async ({ store }: Services, firehose: Firehose): Promise<boolean> =>
  emptyFileDueMs(firehose, await ledgerOf(store, firehose.id).refresh()) + OVERDUE_AFTER_MS < Date.now();

/** The status names such a configuration, and its work waits until it is stored again. */
function ignoreUnreadable(error: unknown): false {
  if (error instanceof UnreadableDocument) return false;
  throw error;
}

/** Wakes the workflows that have work and are not busy, and resolves to their number. A failure holds up no other. */
export async function wakePending(services: Services): Promise<number> {
  const limit = pLimit(4);
  let woken = 0;
  async function wakeIfNeeded(drainer: Drainer, id: string, hasWork = HAS_WORK[drainer]): Promise<void> {
    if (!(await hasWork(services, id).catch(ignoreUnreadable)) || (await isBusy(services.temporal, drainer, id)))
      return;
    await wake(services.temporal, drainer, id);
    woken++;
  }
  async function wakeForEmptyWindows(): Promise<void> {
    const firehoses = (await listFirehoses(services.vault)).filter(({ sendsEmptySinceMs }) => sendsEmptySinceMs);
    await allOf(firehoses.map((one) => limit(wakeIfNeeded, 'aggregate', one.id, () => owesEmptyFile(services, one))));
  }
  await allOf([
    ...DRAINERS.map(async (drainer) => {
      const folders = await services.store.folders(`${PENDING}${drainer}/`);
      await allOf(folders.map((folder) => limit(wakeIfNeeded, drainer, decodeURIComponent(folder))));
    }),
    listSources(services.vault).then((sources) =>
      allOf(sources.filter(({ forward }) => forward).map(({ name }) => limit(announceUnannounced, services, name))),
    ),
    wakeForEmptyWindows(),
  ]);
  return woken;
}
