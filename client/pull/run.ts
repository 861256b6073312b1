import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { openStoreServices } from '../../worker/open-services.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { commandLog, withServices, withTemporal } from '../with-services.js';
import { followPull, startPullInTurn } from './follow-pull.js';
import { ProgressView } from './progress-view.js';
import { describePull, requireAllFiles } from './summary.js';

export function run(source: string, options: JsonOption & { detach?: boolean }): Promise<void> {
  return options.detach ? startOnly(source, options) : runAndFollow(source, options);
}

function startOnly(source: string, options: JsonOption): Promise<void> {
  return withServices(async (services) => {
    const run = await (await import('../../adapters/status/run-source.js')).startRun(services, source);
    if (!run.started) process.stderr.write(`${source} is being pulled already\n`);
    printResult(options, run, ({ id }) => [id]);
  });
}

function runAndFollow(source: string, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal, settings) => {
    await requireWorker(temporal);
    const handle = await startPullInTurn(temporal, source);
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
