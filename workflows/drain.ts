import {
  ActivityFailure,
  ApplicationFailure,
  condition,
  continueAsNew,
  defineSignal,
  setCurrentDetails,
  setHandler,
  workflowInfo,
} from '@temporalio/workflow';
import { WAKE_SIGNAL } from '../domain/task-queues.js';
import { asDetails, asLabel, type StepFailure } from '../domain/workflow-steps.js';

/** What a step found: more to do now, nothing, or something that is due later. A wake-up cuts that wait short. */
export type DrainStep = 'again' | 'idle' | { waitMs: number; summary: string };

const LONGEST_HISTORY = 1_000;

/**
 * The loop of every workflow that processes pending work from the bucket. It repeats `step` until a step that began
 * after the last wake-up finds nothing. When its history grows long, it continues as new with `nextArguments`.
 *
 * The caller must end the workflow without awaiting anything more. Temporal then refuses that end, a failure too, if a
 * wake-up has come meanwhile.
 */
export async function drain(nextArguments: () => unknown[], step: () => Promise<DrainStep>): Promise<void> {
  let woken = false;
  setHandler(defineSignal(WAKE_SIGNAL), () => void (woken = true));
  for (;;) {
    woken = false;
    const found = await step();
    if (found === 'idle' && !woken) return;
    if (typeof found === 'object') await condition(() => woken, Math.max(1, found.waitMs), announce(found.summary));
    const { historyLength, continueAsNewSuggested } = workflowInfo();
    if (continueAsNewSuggested || historyLength > LONGEST_HISTORY) await continueAsNew(...nextArguments());
  }
}

/** Shows what the workflow does now, and gives the options that label that row. */
export function announce(text: string): { summary: string } {
  setCurrentDetails(asDetails(`${text}.`));
  return { summary: asLabel(text) };
}

/** An activity that has recorded a failure in the bucket fails too, so that its row shows it. Its report comes either way. */
export async function reportOf<Report>(activity: Promise<Report>): Promise<Report> {
  try {
    return await activity;
  } catch (error) {
    const report =
      error instanceof ActivityFailure && error.cause instanceof ApplicationFailure && error.cause.details?.[0];
    if (report) return report as Report;
    throw error;
  }
}

/** Ends the workflow with `result`, which is a failure's details if there is one. */
export function conclude<Result>(result: Result, text: string, failure: StepFailure | undefined): Result {
  setCurrentDetails(asDetails(failure ? `${text} ${failure.message}` : text));
  if (failure) throw ApplicationFailure.nonRetryable(failure.message, failure.type, result);
  return result;
}
