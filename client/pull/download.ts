import { createPullActivities } from '../../activities/pull/index.js';
import { createLog } from '../../adapters/log.js';
import type { Services } from '../../adapters/services.js';
import { checkConnectionSettings } from '../../adapters/sftp/check-connection.js';
import { privateQueue } from '../../adapters/temporal/pulls.js';
import { startTemporalWorkers } from '../../worker/temporal-workers.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { withServices } from '../with-services.js';
import { withDebugLog } from './debug-log.js';
import { describePull, followPull, requireAllFiles, startPullInTurn } from './follow-pull.js';
import { ProgressView } from './progress-view.js';
import { sourceFromEnvironment } from './source-from-environment.js';

/**
 * One pull, served by a worker of this process's own on a private task queue: so its files land where the command was
 * typed, and its password is stored nowhere.
 */
export async function download(options: JsonOption & { debugLog?: string }): Promise<void> {
  const source = await sourceFromEnvironment(process.env);
  if (source.sftp) checkConnectionSettings(source.sftp);
  const view = new ProgressView(false);

  async function pullHere(services: Services, trace?: (line: string) => void) {
    const { settings, log, temporal } = services;
    const taskQueue = privateQueue();
    const activities = createPullActivities(services, { source, trace });
    const worker = await startTemporalWorkers(settings, log, [{ taskQueue, activities, runsWorkflows: true }]);
    try {
      return await followPull(temporal, source.name, await startPullInTurn(temporal, source.name, taskQueue), view);
    } finally {
      await worker.stop();
    }
  }

  const summary = await withDebugLog(options.debugLog, (trace) =>
    withServices(
      (services) => pullHere(services, trace),
      ({ env }) => createLog(env, 'text', (line) => view.write(line)),
    ),
  );
  printResult(options, summary, () => [describePull(summary)]);
  requireAllFiles(summary);
}
