import {
  ApplicationFailure,
  condition,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { WAKE_SIGNAL, type NoTurn } from '../domain/task-queues.js';

/** At least a week of waiting, and well within Temporal's limit. */
const LONGEST_HISTORY = 25_000;
export const WAITING_FOR_TURN = 'Wait for a turn at the server';

const isNoTurn = (outcome: unknown): outcome is NoTurn => outcome instanceof Object && 'waitMs' in outcome;

/** Runs an activity until it gets a turn at its partner. Meanwhile the workflow sleeps, which costs no worker anything. */
export async function inTurn<T>(subject: string, activity: () => Promise<T | NoTurn>): Promise<T> {
  let isCalled = false;
  setHandler(defineSignal(WAKE_SIGNAL), () => void (isCalled = true));
  while (workflowInfo().historyLength < LONGEST_HISTORY) {
    isCalled = false;
    const outcome = await activity();
    if (!isNoTurn(outcome)) return outcome;
    setCurrentDetails(`${WAITING_FOR_TURN}.`);
    await condition(() => isCalled, outcome.waitMs, { summary: WAITING_FOR_TURN });
  }
  throw ApplicationFailure.nonRetryable(
    `${subject}: gave up after days of waiting behind other work for its server. Give that server less work, or more connections.`,
    'RetriesExhausted',
  );
}
