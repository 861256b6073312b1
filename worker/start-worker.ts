import { availableParallelism } from 'node:os';
import { createFeedActivities } from '../activities/feed.js';
import { createFirehoseActivities } from '../activities/firehose.js';
import { createInputActivities } from '../activities/input.js';
import { PartnerTurns } from '../activities/partner-turns.js';
import { createPullActivities } from '../activities/pull.js';
import { createRetentionActivities, createSweepActivities } from '../activities/upkeep.js';
import { allOf } from '../domain/concurrency.js';
import { HEAVY_QUEUE, MAIN_QUEUE } from '../domain/task-queues.js';
import { startNotifier, type Notifier } from '../jobs/events/notifier.js';
import { durationSetting } from '../platform/schemas/duration.js';
import type { Services } from '../platform/services.js';
import { requireCreateOnlyWrites } from '../platform/store/open-store.js';
import { setSchedule } from '../platform/temporal/schedules.js';
import { registerSearchAttributes } from '../platform/temporal/search-attributes.js';
import { startSweeper } from './sweeper.js';
import { startTemporalWorkers, type RunningWorkers } from './temporal-workers.js';

const MAIN_SLOTS = 200;
const HEAVY_SLOTS = Math.max(2, Math.min(4, availableParallelism() / 2) | 0);

/** The workers sweep by themselves. This one shows in Temporal's UI, and can be triggered there. */
const SCHEDULED_SWEEP_MS = 3_600_000;

/** Everything that `quayside worker` runs. */
export async function startWorker(services: Services): Promise<RunningWorkers> {
  const { settings, log, store } = services;
  const sweepEveryMs = Math.max(1_000, durationSetting(settings, 'QUAYSIDE_SWEEP_EVERY', '1m'));
  await requireCreateOnlyWrites(store);
  const turns = new PartnerTurns(services, MAIN_SLOTS);
  let notifier: Notifier | undefined;
  const activities = {
    ...createPullActivities(services, { turns }),
    ...createFeedActivities(services, turns),
    ...createFirehoseActivities(services, turns),
    ...createInputActivities(services, turns, HEAVY_SLOTS),
    ...createRetentionActivities(services),
    ...createSweepActivities(services, { wake: () => notifier?.wake() }),
  };
  const starting = startTemporalWorkers(settings, log, [
    { taskQueue: MAIN_QUEUE, activities, runsWorkflows: true, maxConcurrentActivityTaskExecutions: MAIN_SLOTS },
    { taskQueue: HEAVY_QUEUE, activities, runsWorkflows: false, maxConcurrentActivityTaskExecutions: HEAVY_SLOTS },
  ]);
  await allOf([starting, scheduleUpkeep(services, sweepEveryMs)]).catch(async (error: unknown) => {
    await (await starting).stop();
    throw error;
  });
  const workers = await starting;
  const sweeper = startSweeper(services, sweepEveryMs);
  const parts = [workers, sweeper, turns, (notifier = startNotifier(services))];
  return { finished: workers.finished, stop: () => allOf(parts.map((part) => part.stop())) };
}

async function scheduleUpkeep({ settings, log, temporal }: Services, sweepEveryMs: number): Promise<void> {
  if (!(await registerSearchAttributes(temporal)))
    log.info('Temporal refused to register the search attributes. Continuing with no search attributes');
  const schedule = (name: string, everyMs: number, summary: string) =>
    setSchedule(temporal, name, { timing: { everyMs }, workflowType: name, args: [], summary });
  const retentionEveryMs = durationSetting(settings, 'QUAYSIDE_RETENTION_EVERY', '1h');
  await allOf([
    schedule('sweep', Math.max(sweepEveryMs, SCHEDULED_SWEEP_MS), 'Wake whatever has work pending'),
    schedule('retention', retentionEveryMs, 'Remove what has outlived its retention'),
  ]);
}
