import { ApplicationFailure, Context } from '@temporalio/activity';
import type { StepFailure } from '../domain/workflow-steps.js';
import type { StepContext } from '../platform/services.js';

interface Shown {
  progress: unknown;
  isWatched: boolean;
}

const shown = new WeakMap<Context, Shown>();

export function currentStep(): StepContext {
  const context = Context.current();
  return {
    signal: context.cancellationSignal,
    showProgress: (progress, isWatched = false) => void shown.set(context, { progress, isWatched }),
  };
}

/** For a failure that is recorded in the bucket. Temporal does not retry it, and the workflow still gets the report. */
export function failIfFailed<Report extends { failure?: StepFailure }>(report: Report): Report {
  if (report.failure) throw ApplicationFailure.nonRetryable(report.failure.message, report.failure.type, report);
  return report;
}

export const shownBy = (context: Context): Shown | undefined => shown.get(context);
