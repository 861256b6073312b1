import { randomUUID } from 'node:crypto';
import type { Failure } from '../domain/failures.js';
import { INTERNAL } from '../domain/layout.js';
import type { Store } from './store/store.js';

/** The work that one worker holds for one partner, while that work is queued or the partner is silent. */
export interface PartnerQueue {
  /** By workflow id: when each last asked for a turn. */
  askedMs: Record<string, number>;
  /** The workflows among them that wait for a turn, or got it a moment ago. */
  queued: string[];
  silence?: { sinceMs: number; cause: Failure };
}

interface Report {
  atMs: number;
  queues: PartnerQueue[];
}

const REPORTS = `${INTERNAL}partner-queues/`;
const SHARED_READ_MS = 1_000;
const ABANDONED_AFTER_MS = 24 * 3_600_000;

const lastReads = new WeakMap<Store, { atMs: number; queues: Promise<PartnerQueue[]> }>();

/** Gives the function by which a worker publishes its queues. While it has none, it makes no request. */
export function queueReporter(store: Store): (queues: PartnerQueue[]) => Promise<void> {
  const key = `${REPORTS}${randomUUID()}.json`;
  let isStored = false;
  return async (queues) => {
    if (queues.length > 0) {
      isStored = true;
      await store.putJson(key, { atMs: Date.now(), queues } satisfies Report);
    } else if (isStored) {
      const abandoned = (await store.listAll(REPORTS)).filter(isAbandoned);
      await store.remove([key, ...abandoned.map((object) => object.key)]);
      isStored = false;
    }
  };
}

/** Reads the queues of all workers. A report older than `freshMs` comes from a dead worker, and is ignored. */
export async function readPartnerQueues(store: Store, freshMs: number): Promise<PartnerQueue[]> {
  const objects = (await store.listAll(REPORTS)).filter((object) => !isAbandoned(object));
  const reports = await Promise.all(objects.map(({ key }) => store.getJson<Report>(key)));
  return reports.flatMap((report) => (report && Date.now() - report.atMs < freshMs ? report.queues : []));
}

const isAbandoned = ({ modifiedMs }: { modifiedMs: number }): boolean => Date.now() - modifiedMs > ABANDONED_AFTER_MS;

/** The queue in which a workflow waits for a turn, if any. A status asks for many at once, and they share one reading. */
export async function findQueueOf(
  store: Store,
  freshMs: number,
  workflowId: string,
): Promise<PartnerQueue | undefined> {
  if (Date.now() - (lastReads.get(store)?.atMs ?? 0) > SHARED_READ_MS)
    lastReads.set(store, { atMs: Date.now(), queues: readPartnerQueues(store, freshMs) });
  return (await lastReads.get(store)!.queues).find(({ queued }) => queued.includes(workflowId));
}
