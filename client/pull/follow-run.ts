import { outcomeReport } from '../../domain/outcome.js';
import { pullWorkflowId } from '../../domain/pull-run.js';
import { followFeeds } from '../../jobs/feed/follow.js';
import type { PullHandle } from '../../jobs/pull/pull-workflows.js';
import { requireWorker } from '../../platform/temporal/wake.js';
import { openStoreServices } from '../../worker/open-services.js';
import { outcomeLines, requireSuccess } from '../feed/outcomes.js';
import { interruption } from '../interruption.js';
import { printResult, type JsonOption } from '../output.js';
import { commandLog, withTemporal } from '../with-services.js';
import { describePull, followPull, ProgressView, pullReport, requireAllFiles, startPullInTurn } from './follow-pull.js';

/** Follows a pull and then its feeds. Without a `runId`, it starts the pull. */
export function followRun(source: string, runId: string | undefined, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal, settings) => {
    const handle: PullHandle = runId
      ? temporal.workflow.getHandle(pullWorkflowId(source), runId)
      : await requireWorker(temporal).then(() => startPullInTurn(temporal, source));
    const summary = await followPull(temporal, source, handle, new ProgressView(true));
    // A source without feeds does not need the bucket's client, which is slow to load.
    const outcomes =
      summary.feeds.length === 0
        ? []
        : await followFeeds(
            { ...(await openStoreServices(settings, commandLog(settings))), temporal },
            summary.feeds,
            summary.startedMs,
            interruption(),
          );
    printResult(options, { ...pullReport(summary), outcomes: outcomes.map(outcomeReport) }, () => [
      describePull(summary),
      ...outcomeLines(outcomes),
    ]);
    requireSuccess(outcomes);
    requireAllFiles(summary);
  });
}
