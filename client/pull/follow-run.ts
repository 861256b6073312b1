import type { PullHandle } from '../../adapters/temporal/pulls.js';
import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { pullWorkflowId } from '../../domain/pull/run.js';
import { openStoreServices } from '../../worker/open-services.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { commandLog, withTemporal } from '../with-services.js';
import { followPull, startPullInTurn } from './follow-pull.js';
import { ProgressView } from './progress-view.js';
import { describePull, requireAllFiles } from './summary.js';

/** Follows a pull and then its feeds. Without a `runId`, it starts the pull. */
export function followRun(source: string, runId: string | undefined, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal, settings) => {
    const handle: PullHandle = runId
      ? temporal.workflow.getHandle(pullWorkflowId(source), runId)
      : await requireWorker(temporal).then(() => startPullInTurn(temporal, source));
    const summary = await followPull(temporal, source, handle, new ProgressView(true));
    if (summary.feeds.length === 0) printResult(options, { ...summary, outcomes: [] }, () => [describePull(summary)]);
    else {
      const { followFeeds, outcomeLines, requireSuccess } = await import('../feed/follow.js');
      const services = { ...(await openStoreServices(settings, commandLog(settings))), temporal };
      const outcomes = await followFeeds(services, summary.feeds, summary.startedMs);
      printResult(options, { ...summary, outcomes }, () => [describePull(summary), ...outcomeLines(outcomes)]);
      requireSuccess(outcomes);
    }
    requireAllFiles(summary);
  });
}
