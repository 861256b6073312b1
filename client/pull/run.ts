import { startPull } from '../../adapters/temporal/pulls.js';
import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { pullWorkflowId } from '../../domain/pull/run.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { withServices, withTemporal } from '../with-services.js';
import { describePull, followPull, startPullInTurn } from './follow-pull.js';
import { ProgressView } from './progress-view.js';

export function run(source: string, options: JsonOption & { detach?: boolean }): Promise<void> {
  return options.detach ? startOnly(source, options) : runAndFollow(source, options);
}

function startOnly(source: string, options: JsonOption): Promise<void> {
  return withServices(async ({ temporal, vault }) => {
    await (await import('../../adapters/sources.js')).getSource(vault, source);
    await requireWorker(temporal);
    const started = (await startPull(temporal, source)) !== undefined;
    if (!started) process.stderr.write(`${source} is being pulled already\n`);
    printResult(options, { id: pullWorkflowId(source), started }, ({ id }) => [id]);
  });
}

function runAndFollow(source: string, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal) => {
    await requireWorker(temporal);
    const summary = await followPull(temporal, source, await startPullInTurn(temporal, source), new ProgressView(true));
    printResult(options, summary, () => [describePull(summary)]);
  });
}
