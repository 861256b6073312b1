import { followFeeds } from '../../adapters/feed/follow.js';
import type { PullHandle } from '../../adapters/temporal/pulls.js';
import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { outcomeReport } from '../../domain/feed/outcome.js';
import { pullWorkflowId } from '../../domain/pull/run.js';
import { openStoreServices } from '../../worker/open-services.js';
import type { JsonOption } from '../commands/define.js';
import { outcomeLines, requireSuccess } from '../feed/outcomes.js';
import { interruption } from '../interruption.js';
import { printResult } from '../output.js';
import { commandLog, withTemporal } from '../with-services.js';
import { followPull, startPullInTurn } from './follow-pull.js';
import { ProgressView } from './progress-view.js';
import { describePull, pullReport, requireAllFiles } from './summary.js';

/** Follows a pull and then its feeds. Without a `runId`, it starts the pull. */
export function followRun(source: string, runId: string | undefined, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal, settings) => {
    const handle: PullHandle = runId
      ? temporal.workflow.getHandle(pullWorkflowId(source), runId)
      : await requireWorker(temporal).then(() => startPullInTurn(temporal, source));
    const summary = await followPull(temporal, source, handle, new ProgressView(true));
    // A source without feeds spares the command the store's client.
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
