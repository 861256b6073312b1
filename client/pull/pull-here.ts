import { createPullActivities } from '../../activities/pull/index.js';
import type { Services } from '../../adapters/services.js';
import { privateQueue } from '../../adapters/temporal/pulls.js';
import type { PullSummary } from '../../domain/pull/run.js';
import type { Source } from '../../domain/schemas/source.js';
import { startTemporalWorkers } from '../../worker/temporal-workers.js';
import { followPull, startPullInTurn } from './follow-pull.js';
import type { ProgressView } from './progress-view.js';

/**
 * One pull, served by a worker of this process's own on a private task queue: so its files land where the command was
 * typed, and its password is stored nowhere.
 */
export async function pullHere(
  services: Services,
  { source, view, trace }: { source: Source; view: ProgressView; trace?: (line: string) => void },
): Promise<PullSummary> {
  const { settings, log, temporal } = services;
  const taskQueue = privateQueue();
  const activities = createPullActivities(services, { oneOff: { source, trace } });
  const worker = await startTemporalWorkers(settings, log, [{ taskQueue, activities, runsWorkflows: true }]);
  try {
    return await followPull(temporal, source.name, await startPullInTurn(temporal, source.name, taskQueue), view);
  } finally {
    await worker.stop();
  }
}
