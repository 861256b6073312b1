import { Context } from '@temporalio/activity';

interface Shown {
  progress: unknown;
  isWatched: boolean;
}

const shown = new WeakMap<Context, Shown>();

/** Aborted when the activity is cancelled, has timed out, or its worker is stopping. Tie every socket to it. */
export const activitySignal = (): AbortSignal => Context.current().cancellationSignal;

/**
 * Shows `progress` in the Temporal UI and to commands that follow the workflow, and lets a cancellation arrive quickly. It
 * is read at each heartbeat, so it may be changed in place. Names and counts only. Work that a person started `isWatched`,
 * and shows its changes sooner.
 */
export function showProgress(progress: unknown, isWatched = false): void {
  shown.set(Context.current(), { progress, isWatched });
}

export const shownBy = (context: Context): Shown | undefined => shown.get(context);
