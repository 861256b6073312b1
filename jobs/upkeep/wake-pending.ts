import pLimit from 'p-limit';
import { allOf } from '../../domain/concurrency.js';
import { DRAINERS, PENDING, type Drainer } from '../../domain/layout.js';
import type { Services } from '../../platform/services.js';
import { isBusy, wake } from '../../platform/temporal/wake.js';
import { UnreadableDocument } from '../../platform/vault/vault.js';
import { nextStep } from '../feed/next-step.js';
import { findFirehose, listFirehoses, type Firehose } from '../firehose/firehoses.js';
import { announceUnannounced } from '../firehose/forwarding.js';
import { ledgerOf, retryStateOf } from '../firehose/ledger-journal.js';
import { listPending } from '../firehose/pending.js';
import { emptyFileDueMs } from '../firehose/seal/empty-windows.js';
import { listSources } from '../sources/stored-sources.js';

/** More than this may be worth compacting. */
const FEW_SEGMENTS = 100;
/** Until then a window's end is left to its workflow's own timer. */
const OVERDUE_AFTER_MS = 5_000;

/**
 * Checked first, because a wake-up costs Temporal and a worker twenty times what these reads cost the bucket. Work that
 * waits after a failure is not due, and wake-ups would bury its attempts in the Temporal UI.
 */
const HAS_WORK: Record<Drainer, (services: Services, id: string) => Promise<boolean>> = {
  async feed(services, feed) {
    const step = await nextStep(services, feed);
    return step.action === 'wait' ? step.waitMs === 0 : step.action !== 'none';
  },

  async aggregate({ store, vault }, id) {
    const { notes, runs, segments, isComplete } = await listPending(store, id, 'messages', FEW_SEGMENTS);
    const isOverdue = segments.some(({ endMs }) => endMs + OVERDUE_AFTER_MS < Date.now());
    const isDue = isOverdue || !isComplete || notes.length + runs.length > 0;
    return isDue && (await findFirehose(vault, id)) !== undefined;
  },

  async deliver({ store, vault }, id) {
    const firehose = await findFirehose(vault, id);
    if (!firehose) return false;
    const retryState = retryStateOf(await ledgerOf(store, id).refresh(), firehose);
    return !retryState || (retryState.nextTryMs ?? Infinity) < Date.now();
  },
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
    const firehose = drainer === 'feed' ? undefined : await findFirehose(services.vault, id);
    await wake(services.temporal, drainer, id, firehose?.config.name);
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
