import { Context } from '@temporalio/activity';

const progressOf = new WeakMap<Context, unknown>();

/** Aborted when the activity is cancelled, has timed out, or its worker is stopping. Tie every socket to it. */
export const activitySignal = (): AbortSignal => Context.current().cancellationSignal;

/**
 * Shows `progress` in the Temporal UI and to commands that follow the workflow. It is read at each heartbeat, so it may
 * be changed in place. Names and counts only.
 */
export function showProgress(progress: unknown): void {
  progressOf.set(Context.current(), progress);
}

export const heartbeat = (context: Context): void => context.heartbeat(progressOf.get(context));
