import { proxyActivities, proxyLocalActivities } from '@temporalio/workflow';
import type { FeedActivities } from '../../activities/feed/index.js';
import { HEAVY, PATIENT } from '../activity-options.js';
import { drain } from '../drain.js';

const { nextFeedStep } = proxyLocalActivities<FeedActivities>({
  startToCloseTimeout: '5 minutes',
  retry: PATIENT.retry,
  summary: 'See what is pending',
});
const { loadChanges } = proxyActivities<FeedActivities>({ ...PATIENT, summary: 'Send the changes to the target' });
const transforming = (at: string) => proxyActivities<FeedActivities>({ ...HEAVY, summary: `Read and compare ${at}` });

/** Transforms and loads a feed's pending versions, one at a time and oldest first. */
export function feed(name: string): Promise<void> {
  return drain(name, async () => {
    const step = await nextFeedStep(name);
    if (step.action === 'none') return 'idle';
    if (step.action === 'wait') return { waitMs: step.waitMs };
    if (step.action === 'transform') await transforming(step.at).transformVersion(name, step.at);
    else await loadChanges(name);
    return 'again';
  });
}
