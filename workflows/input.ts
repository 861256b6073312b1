import {
  condition,
  continueAsNew,
  defineSignal,
  proxyActivities,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import type { InputActivities } from '../activities/input.js';
import type { PollStep } from '../connectors/contracts/input.js';
import { afterFailure, backoffMs, type RetryPolicy } from '../domain/backoff.js';
import { failureOf } from '../domain/failures.js';
import { POLL_SIGNAL } from '../domain/task-queues.js';
import { HEAVY, PATIENT } from './activity-options.js';
import { inTurn } from './in-turn.js';

/** An attempt begins with a fresh look at the input, so the workflow retries, and not Temporal. */
const ONCE = { retry: { maximumAttempts: 1 } };
const { findNewFiles } = proxyActivities<InputActivities>({
  ...PATIENT,
  ...ONCE,
  summary: 'Ask the input what is new',
});
const { sendNewFiles } = proxyActivities<InputActivities>({
  ...HEAVY,
  ...ONCE,
  summary: 'Write new rows into the outbox',
});

/** About an hour. After that the schedule takes over. */
const RETRY: RetryPolicy = { attempts: 65, baseDelayMs: 1_000, maxDelayMs: 60_000 };

/** Puts what is new in a firehose's input into its outbox. Running workflows and schedules have this name, so it must stay. */
export async function pollShare(id: string): Promise<string> {
  let isCalled = false;
  setHandler(defineSignal(POLL_SIGNAL), () => void (isCalled = true));
  let step: PollStep | 'parked' | 'no input' = 'changed';
  for (let attempt = 1; step !== 'done' && step !== 'parked' && step !== 'no input';) {
    if (typeof step === 'object') {
      setCurrentDetails(`Waiting for ${step.waitsFor}.`);
      await condition(() => isCalled, Math.max(1, step.sleepMs), { summary: 'Wait until a run can start' });
      attempt = 1;
    }
    if (workflowInfo().continueAsNewSuggested) await continueAsNew<typeof pollShare>(id);
    try {
      const hasRows: boolean = step === 'more';
      if (!hasRows) isCalled = false;
      const retryInMs = attempt < RETRY.attempts ? backoffMs(RETRY, attempt) : undefined;
      step = await inTurn(id, () => {
        setCurrentDetails(hasRows ? 'Writing new rows' : 'Asking the input');
        return hasRows ? sendNewFiles(id, retryInMs) : findNewFiles(id, retryInMs);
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
      await condition(() => isCalled, next.waitMs, { summary: `Wait after ${failure.type} on attempt ${attempt++}` });
      step = 'changed';
    }
  }
  return step;
}
