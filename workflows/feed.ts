import { proxyActivities, proxyLocalActivities, setCurrentDetails } from '@temporalio/workflow';
import type { FeedActivities } from '../activities/feed.js';
import { timestampOf } from '../domain/layout.js';
import type { FeedStep } from '../jobs/feed/next-step.js';
import { HEAVY, PATIENT, QUICK } from './activity-options.js';
import { drain } from './drain.js';

const { nextFeedStep } = proxyLocalActivities<FeedActivities>({ ...QUICK, summary: 'See what is pending' });
const { loadChanges } = proxyActivities<FeedActivities>({ ...PATIENT, summary: 'Send the changes to the target' });
const transforming = (at: string) => proxyActivities<FeedActivities>({ ...HEAVY, summary: `Read and compare ${at}` });

/** Transforms and loads a feed's pending versions, one at a time and oldest first. */
export function feed(name: string): Promise<void> {
  return drain(name, async () => {
    const step = await nextFeedStep(name);
    setCurrentDetails(detailsOf(step));
    if (step.action === 'none') return 'idle';
    if (step.action === 'wait') return { waitMs: step.waitMs };
    if (step.action === 'load') return (await loadChanges(name)) ?? 'again';
    await transforming(step.at).transformVersion(name, step.at);
    return 'again';
  });
}

function detailsOf(step: FeedStep): string {
  if (step.action === 'transform') return `Reading ${step.at}`;
  if (step.action === 'wait' && step.feed) return `Waiting for ${step.feed}`;
  if (step.action === 'wait') return `Trying again at ${timestampOf(Date.now() + step.waitMs)}`;
  return step.action === 'load' ? 'Sending changes to the target' : 'Nothing is pending';
}
