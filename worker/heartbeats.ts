import type { Context } from '@temporalio/activity';
import { shownBy } from '../activities/activity-context.js';

export const QUICKEST_HEARTBEAT_MS = 500;
/** A third of the timeout by which Temporal knows a dead worker. */
const HEARTBEAT_EVERY_MS = 5_000;
/** Watched progress may be behind by this share of the time that the work has taken so far. */
const PROGRESS_LAG = 0.2;
/** Beyond the regular beats, a worker's activities share this many requests, or hundreds of them would swamp Temporal. */
const EXTRA_REQUESTS_PER_SECOND = 10;
const CANCEL_REQUESTED = 3;

let showingProgress = 0;

/**
 * Sends an activity's heartbeats, and returns a function that stops them. Temporal Cloud bills each heartbeat, so they
 * are rare unless there is new progress. A cancellation arrives only in a heartbeat's reply. So between heartbeats, an
 * activity that shows progress describes its workflow, which is free, and sends a heartbeat at once if it was
 * cancelled.
 */
export function startHeartbeats(context: Context): () => void {
  const startedMs = performance.now();
  let [beatMs, lookMs] = [startedMs, startedMs];
  let sentProgress: string | undefined;
  let [isCounted, isLooking, isStopped] = [false, false, false];

  function beat(): void {
    const progress = shownBy(context)?.progress;
    [beatMs, sentProgress] = [performance.now(), JSON.stringify(progress)];
    context.heartbeat(progress);
  }

  async function beatIfCancelled(): Promise<void> {
    isLooking = true;
    if ((await isCancelRequested(context).catch(() => false)) && !isStopped) beat();
    isLooking = false;
  }

  const timer = setInterval(() => {
    const nowMs = performance.now();
    if (nowMs - beatMs >= HEARTBEAT_EVERY_MS) return beat();
    const shown = shownBy(context);
    if (!shown) return;
    if (!isCounted) showingProgress++;
    isCounted = true;
    if (nowMs - Math.max(beatMs, lookMs) < (showingProgress * 1_000) / EXTRA_REQUESTS_PER_SECOND) return;
    const isNewsDue = shown.isWatched && nowMs - beatMs >= (beatMs - startedMs) * PROGRESS_LAG;
    if (sentProgress === undefined || (isNewsDue && JSON.stringify(shown.progress) !== sentProgress)) return beat();
    lookMs = nowMs;
    if (!isLooking && !context.cancellationSignal.aborted) void beatIfCancelled();
  }, QUICKEST_HEARTBEAT_MS);

  return () => {
    isStopped = true;
    if (isCounted) showingProgress--;
    clearInterval(timer);
  };
}

async function isCancelRequested({ client, info: { workflowExecution, activityId } }: Context): Promise<boolean> {
  const { pendingActivities } = await client.workflowService.describeWorkflowExecution({
    namespace: client.options.namespace,
    execution: workflowExecution,
  });
  return pendingActivities.some((one) => one.activityId === activityId && Number(one.state) === CANCEL_REQUESTED);
}
