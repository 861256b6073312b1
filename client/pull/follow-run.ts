import type { Failure } from '../../domain/failures.js';
import { outcomeReport } from '../../domain/outcome.js';
import { pullWorkflowId } from '../../domain/pull-run.js';
import { followFeeds } from '../../jobs/feed/follow.js';
import type { PullHandle } from '../../jobs/pull/pull-workflows.js';
import type { StoreServices } from '../../platform/services.js';
import { requireWorker } from '../../platform/temporal/wake.js';
import { openStoreServices } from '../../worker/open-services.js';
import { outcomeLines, requireDelivered, requireSuccess } from '../feed/outcomes.js';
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
    const firehoses = Object.keys(summary.forwarded ?? {});
    // A source that only pulls does not need the bucket's client, which is slow to load.
    const services =
      summary.feeds.length + firehoses.length > 0
        ? { ...(await openStoreServices(settings, commandLog(settings))), temporal }
        : undefined;
    const outcomes = services ? await followFeeds(services, summary.feeds, summary.startedMs, interruption()) : [];
    const failures = services && firehoses.length > 0 ? await followDeliveries(services, source, firehoses) : [];
    printResult(options, { ...pullReport(summary), outcomes: outcomes.map(outcomeReport) }, () => [
      describePull(summary),
      ...outcomeLines(outcomes),
    ]);
    requireSuccess(outcomes);
    requireDelivered(failures);
    requireAllFiles(summary);
  });
}

async function followDeliveries(services: StoreServices, name: string, firehoses: string[]): Promise<Failure[]> {
  const [{ followForwarded }, { getSource }] = await Promise.all([
    import('../../jobs/firehose/forwarding.js'),
    import('../../jobs/sources/stored-sources.js'),
  ]);
  const source = await getSource(services.vault, name);
  const failures = await Promise.all(firehoses.map((id) => followForwarded(services, source, id, interruption())));
  return failures.filter((failure) => failure !== undefined);
}
