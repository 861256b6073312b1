import { createPullActivities } from '../../activities/pull.js';
import type { PullSummary } from '../../domain/pull-run.js';
import { privateQueue } from '../../jobs/pull/pull-workflows.js';
import type { Source } from '../../jobs/sources/schema.js';
import type { Services } from '../../platform/services.js';
import { startTemporalWorkers } from '../../worker/temporal-workers.js';
import { followPull, startPullInTurn, type ProgressView } from './follow-pull.js';

/**
 * Runs one pull on a worker inside this process, with a private task queue. So the files land where the command was
 * typed, and the password is never stored.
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
