import { availableParallelism } from 'node:os';
import { createDeltaSharingActivities } from '../activities/delta-sharing/index.js';
import { createFeedActivities } from '../activities/feed/index.js';
import { createFirehoseActivities } from '../activities/firehose/index.js';
import { createPullActivities } from '../activities/pull/index.js';
import { createRetentionActivities } from '../activities/retention.js';
import { createSweepActivities } from '../activities/sweep.js';
import { durationSetting } from '../adapters/duration-setting.js';
import type { Services } from '../adapters/services.js';
import { requireCreateOnlyWrites } from '../adapters/store/open-store.js';
import { setSchedule } from '../adapters/temporal/schedules.js';
import { registerSearchAttributes } from '../adapters/temporal/search-attributes.js';
import { HEAVY_QUEUE, MAIN_QUEUE } from '../domain/task-queues.js';
import { startTemporalWorkers, type RunningWorkers } from './temporal-workers.js';

const HEAVY_SLOTS = Math.max(2, Math.min(4, availableParallelism() / 2) | 0);

/** Everything that `quayside worker` runs. */
export async function startWorker(services: Services): Promise<RunningWorkers> {
  const { settings, log, store, temporal } = services;
  const chores = [
    {
      name: 'sweep',
      everyMs: durationSetting(settings, 'QUAYSIDE_SWEEP_EVERY', '1m'),
      summary: 'Wake whatever has work pending',
    },
    {
      name: 'retention',
      everyMs: durationSetting(settings, 'QUAYSIDE_RETENTION_EVERY', '1h'),
      summary: 'Remove what has outlived its retention',
    },
  ];
  await requireCreateOnlyWrites(store);
  const activities = {
    ...createPullActivities(services),
    ...createFeedActivities(services),
    ...createFirehoseActivities(services),
    ...createDeltaSharingActivities(services),
    ...createRetentionActivities(services),
    ...createSweepActivities(services),
  };
  const workers = await startTemporalWorkers(settings, log, [
    { taskQueue: MAIN_QUEUE, activities, runsWorkflows: true, maxConcurrentActivityTaskExecutions: 200 },
    { taskQueue: HEAVY_QUEUE, activities, runsWorkflows: false, maxConcurrentActivityTaskExecutions: HEAVY_SLOTS },
  ]);
  try {
    if (!(await registerSearchAttributes(temporal)))
      log.info('Temporal lets us register no search attributes; going on without them');
    for (const { name, everyMs, summary } of chores) {
      await setSchedule(temporal, { scheduleId: name, timing: { everyMs }, workflowType: name, args: [], summary });
    }
  } catch (error) {
    await workers.stop();
    throw error;
  }
  return workers;
}
