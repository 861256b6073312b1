import { proxyActivities } from '@temporalio/workflow';
import type { FirehoseActivities } from '../activities/firehose/index.js';
import type { RetentionActivities } from '../activities/retention.js';
import { PATIENT } from './activity-options.js';

/** A failure is left to the next hour's run, so that one source cannot keep the others from their turn. */
const activities = (summary: string) =>
  proxyActivities<RetentionActivities & FirehoseActivities>({ ...PATIENT, retry: { maximumAttempts: 3 }, summary });

/** Removes the versions and delivered files that have outlived their `retention`. */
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
  return total;
}
