import { Context } from '@temporalio/activity';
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

export const shownBy = (context: Context): Shown | undefined => shown.get(context);
