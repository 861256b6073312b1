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
import { allOf } from '../domain/all-of.js';
import { HEAVY_QUEUE, MAIN_QUEUE } from '../domain/task-queues.js';
import { startTemporalWorkers, type RunningWorkers } from './temporal-workers.js';

const HEAVY_SLOTS = Math.max(2, Math.min(4, availableParallelism() / 2) | 0);

const CHORES = [
  { name: 'sweep', variable: 'QUAYSIDE_SWEEP_EVERY', every: '1m', summary: 'Wake whatever has work pending' },
  {
    name: 'retention',
    variable: 'QUAYSIDE_RETENTION_EVERY',
    every: '1h',
    summary: 'Remove what has outlived its retention',
  },
] as const;

/** Everything that `quayside worker` runs. */
export async function startWorker(services: Services): Promise<RunningWorkers> {
  const { settings, log, store } = services;
  await requireCreateOnlyWrites(store);
  const activities = {
    ...createPullActivities(services),
    ...createFeedActivities(services),
    ...createFirehoseActivities(services),
    ...createDeltaSharingActivities(services),
    ...createRetentionActivities(services),
    ...createSweepActivities(services),
  };
  const starting = startTemporalWorkers(settings, log, [
    { taskQueue: MAIN_QUEUE, activities, runsWorkflows: true, maxConcurrentActivityTaskExecutions: 200 },
    { taskQueue: HEAVY_QUEUE, activities, runsWorkflows: false, maxConcurrentActivityTaskExecutions: HEAVY_SLOTS },
  ]);
  await allOf([starting, scheduleChores(services)]).catch(async (error: unknown) => {
    await (await starting).stop();
    throw error;
  });
  return starting;
}

async function scheduleChores({ settings, log, temporal }: Services): Promise<void> {
  if (!(await registerSearchAttributes(temporal)))
    log.info('Temporal lets us register no search attributes; going on without them');
  await allOf(
    CHORES.map(async ({ name, variable, every, summary }) => {
      const timing = { everyMs: durationSetting(settings, variable, every) };
      await setSchedule(temporal, { scheduleId: name, timing, workflowType: name, args: [], summary });
    }),
  );
}
