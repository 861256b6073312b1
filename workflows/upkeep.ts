import { patched, proxyActivities } from '@temporalio/workflow';
import type { FirehoseActivities } from '../activities/firehose.js';
import type { InputActivities } from '../activities/input.js';
import type { RetentionActivities, SweepActivities } from '../activities/upkeep.js';
import { PATIENT } from './activity-options.js';

// The next sweep is the retry. A task that retried for ever would keep the next sweep from starting.
const once = (summary: string) =>
  proxyActivities<SweepActivities & InputActivities>({ ...PATIENT, retry: { maximumAttempts: 1 }, summary });

/** The safety net for lost wake-ups. It starts workflows with pending work, sends alerts, and repairs schedules. */
export async function sweep(): Promise<{ woken: number; alerts: number; mended: number }> {
  const tasks = [
    once('Wake what has work pending').wakePending(),
    once('Send alerts').sendAlerts(),
    once("Make the inputs' schedules match").mendInputSchedules(),
  ] as const;
  await Promise.allSettled(tasks);
  const [woken, alerts, mended] = await Promise.all(tasks);
  return { woken, alerts, mended };
}

/** A failure is left to the next hour's run, so that one source cannot keep the others from their turn. */
const activities = (summary: string) =>
  proxyActivities<RetentionActivities & FirehoseActivities>({ ...PATIENT, retry: { maximumAttempts: 3 }, summary });

/** Removes the versions and delivered files that have outlived their `retention`, and indexes the new versions. */
export async function retention(): Promise<{ removed: number; failed: number }> {
  const total = { removed: 0, failed: 0 };
  const count = (removing: Promise<number>) =>
    removing.then(
      (removed) => (total.removed += removed),
      () => total.failed++,
    );
  await count(activities('Expire delivered files').expireFirehoseData());
  for (const source of await activities('List the sources').sourcesWithRetention()) {
    await count(activities(`Expire old versions of ${source}`).expireSource(source));
  }
  if (patched('index-records'))
    total.failed += await activities('Index the records of new versions')
      .indexRecords()
      .catch(() => 1);
  return total;
}
