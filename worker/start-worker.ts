import { availableParallelism } from 'node:os';
import { createFeedActivities } from '../activities/feed/index.js';
import { createFirehoseActivities } from '../activities/firehose/index.js';
import { createPullActivities } from '../activities/pull/index.js';
import { createSweepActivities } from '../activities/sweep.js';
import type { Services } from '../adapters/services.js';
import { requireCreateOnlyWrites } from '../adapters/store/open-store.js';
import { setSchedule } from '../adapters/temporal/schedules.js';
import { registerSearchAttributes } from '../adapters/temporal/search-attributes.js';
import { QuaysideError } from '../domain/failures.js';
import { durationMs } from '../domain/schemas/duration.js';
import { HEAVY_QUEUE, MAIN_QUEUE } from '../domain/task-queues.js';
import { startTemporalWorkers, type RunningWorkers } from './temporal-workers.js';

const HEAVY_SLOTS = Math.max(2, Math.min(4, availableParallelism() / 2) | 0);

/** Everything that `quayside worker` runs. */
export async function startWorker(services: Services): Promise<RunningWorkers> {
  const { settings, log, store, temporal } = services;
  const sweepEvery = durationMs.safeParse(settings.env.QUAYSIDE_SWEEP_EVERY ?? '1m');
  if (!sweepEvery.success)
    throw new QuaysideError('BadConfiguration', 'QUAYSIDE_SWEEP_EVERY must be a duration, such as 1m.');
  await requireCreateOnlyWrites(store);
  const activities = {
    ...createPullActivities(services),
    ...createFeedActivities(services),
    ...createFirehoseActivities(services),
    ...createSweepActivities(services),
  };
  const workers = await startTemporalWorkers(settings, log, [
    { taskQueue: MAIN_QUEUE, activities, runsWorkflows: true, maxConcurrentActivityTaskExecutions: 200 },
    { taskQueue: HEAVY_QUEUE, activities, runsWorkflows: false, maxConcurrentActivityTaskExecutions: HEAVY_SLOTS },
  ]);
  if (!(await registerSearchAttributes(temporal)))
    log.info('Temporal lets us register no search attributes; going on without them');
  await setSchedule(temporal, {
    scheduleId: 'sweep',
    timing: { everyMs: sweepEvery.data },
    workflowType: 'sweep',
    args: [],
    summary: 'Wake whatever has work pending',
  });
  return workers;
}
