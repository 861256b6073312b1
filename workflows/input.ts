import { continueAsNew, proxyActivities, setCurrentDetails, sleep, workflowInfo } from '@temporalio/workflow';
import type { DeltaSharingActivities } from '../activities/input.js';
import { backoffMs, type RetryPolicy } from '../domain/backoff.js';
import { failureOf, isTransient } from '../domain/failures.js';
import { HEAVY, PATIENT } from './activity-options.js';
import { inTurn } from './in-turn.js';

/** An attempt begins with a fresh look at the table, so the workflow retries, and not Temporal. */
const ONCE = { retry: { maximumAttempts: 1 } };
const { findNewFiles } = proxyActivities<DeltaSharingActivities>({
  ...PATIENT,
  ...ONCE,
  summary: 'Ask the share for new files',
});
const { sendNewFiles } = proxyActivities<DeltaSharingActivities>({
  ...HEAVY,
  ...ONCE,
  summary: 'Convert new files into the outbox',
});

/** About an hour. After that the schedule takes over. */
const RETRY: RetryPolicy = { attempts: 65, baseDelayMs: 1_000, maxDelayMs: 60_000 };

/** Puts a shared table's new files in a firehose's outbox. */
export async function pollShare(id: string): Promise<string> {
  let step = 'changed';
  for (let attempt = 1; step === 'more' || step === 'changed';) {
    if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof pollShare>(id);
    try {
      const hasFiles: boolean = step === 'more';
      step = await inTurn(id, () => {
        setCurrentDetails(hasFiles ? 'Converting new files' : 'Asking the share');
        return hasFiles ? sendNewFiles(id) : findNewFiles(id);
      });
    } catch (error) {
      const failure = failureOf(error);
      // A worker that stops cancels its activities. If it is the workflow that was cancelled, the wait throws.
      const mayPass = isTransient(failure) || failure.type === 'Cancelled';
      if (!mayPass || attempt === RETRY.attempts) throw error;
      setCurrentDetails(`Waiting after ${failure.type} on attempt ${attempt} of ${RETRY.attempts}`);
      await sleep(backoffMs(RETRY, attempt), { summary: `Wait after ${failure.type} on attempt ${attempt++}` });
      step = 'changed';
    }
  }
  return step;
}
