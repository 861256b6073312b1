import type { Client, ScheduleHandle } from '@temporalio/client';
import pLimit from 'p-limit';
import { listSources } from '../../adapters/sources.js';
import { endAbandonedPull, pullScheduleId, runningPull } from '../../adapters/temporal/pulls.js';
import { unlessNoSchedule } from '../../adapters/temporal/schedules.js';
import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import type { Source } from '../../domain/schemas/source.js';
import type { JsonOption } from '../commands/define.js';
import { printResult, table } from '../output.js';
import { withServices, withTemporal } from '../with-services.js';

const SCHEDULE_ACTIONS = {
  pause: { done: 'paused', act: (handle: ScheduleHandle) => handle.pause('Paused with quayside schedule pause') },
  resume: { done: 'resumed', act: (handle: ScheduleHandle) => handle.unpause('Resumed with quayside schedule resume') },
  trigger: { done: 'triggered', act: (handle: ScheduleHandle) => handle.trigger('SKIP') },
};

export function changeSchedule(
  action: keyof typeof SCHEDULE_ACTIONS,
  source: string,
  options: JsonOption,
): Promise<void> {
  return withTemporal(async (temporal) => {
    const { act, done } = SCHEDULE_ACTIONS[action];
    const exists = await unlessNoSchedule(act(temporal.schedule.getHandle(pullScheduleId(source))).then(() => true));
    if (!exists)
      throw new QuaysideError(
        'NotFound',
        `${source} has no schedule. \`quayside schedule list\` shows those there are.`,
      );
    printResult(options, { source, schedule: done }, () => [`${source}: ${done}`]);
  });
}

export function listSchedules(options: JsonOption): Promise<void> {
  return withServices(async ({ temporal, vault }) => {
    const schedules = (
      await pLimit(8).map(await listSources(vault), (source) => describeSchedule(temporal, source))
    ).flat();
    printResult(options, schedules, () =>
      table(
        ['SOURCE', 'WHEN', 'STATE', 'NEXT RUN'],
        schedules.map(({ source, when, paused, next }) => [source, when, paused ? 'paused' : 'active', next]),
      ),
    );
  });
}

async function describeSchedule(temporal: Client, { name, schedule }: Source) {
  const found = schedule && (await unlessNoSchedule(temporal.schedule.getHandle(pullScheduleId(name)).describe()));
  if (!schedule || !found) return [];
  const [next] = found.state.paused ? [] : found.info.nextActionTimes;
  const when = schedule.cron
    ? `${schedule.cron} (${schedule.timezone ?? 'UTC'})`
    : `every ${(schedule.every ?? 0) / 1000} s`;
  return [{ source: name, when, paused: found.state.paused, next: next && timestampOf(next.getTime()) }];
}

/** Returns once the pull has closed its connections. Files that had finished are kept. */
export function cancel(source: string, options: JsonOption): Promise<void> {
  return withTemporal(async (temporal) => {
    const running = await runningPull(temporal, source);
    if (running && !(await endAbandonedPull(temporal, source))) {
      await running.handle.cancel();
      await running.handle.result().catch(() => {});
    }
    printResult(options, { source, cancelled: running !== undefined }, () => [
      `${source}: ${running ? 'cancelled' : 'no pull is running'}`,
    ]);
  });
}
