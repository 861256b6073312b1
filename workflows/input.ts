import { continueAsNew, proxyActivities, setCurrentDetails, sleep, workflowInfo } from '@temporalio/workflow';
import type { InputActivities } from '../activities/input.js';
import { afterFailure, type RetryPolicy } from '../domain/backoff.js';
import { failureOf } from '../domain/failures.js';
import { HEAVY, PATIENT } from './activity-options.js';
import { inTurn } from './in-turn.js';

/** An attempt begins with a fresh look at the table, so the workflow retries, and not Temporal. */
const ONCE = { retry: { maximumAttempts: 1 } };
const { findNewFiles } = proxyActivities<InputActivities>({
  ...PATIENT,
  ...ONCE,
  summary: 'Ask the share for new files',
});
const { sendNewFiles } = proxyActivities<InputActivities>({
  ...HEAVY,
  ...ONCE,
  summary: 'Convert new files into the outbox',
});

/** About an hour. After that the schedule takes over. */
const RETRY: RetryPolicy = { attempts: 65, baseDelayMs: 1_000, maxDelayMs: 60_000 };

/** Puts what is new in a firehose's input into its outbox. */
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
      const next = afterFailure(
        failure.type === 'Cancelled' ? { ...failure, type: 'Unexpected' } : failure,
        attempt,
        RETRY,
      );
      if (next.action !== 'retry') throw error;
      setCurrentDetails(`Waiting after ${failure.type} on attempt ${attempt} of ${RETRY.attempts}`);
      await sleep(next.waitMs, { summary: `Wait after ${failure.type} on attempt ${attempt++}` });
      step = 'changed';
    }
  }
  return step;
}
