import { ScheduleAlreadyRunning, ScheduleNotFoundError, type Client, type ScheduleSpec } from '@temporalio/client';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { MAIN_QUEUE } from '../../domain/task-queues.js';
import type { Timing } from '../schemas/timing.js';
import { searchAttributesFor, type Subject } from './search-attributes.js';

interface ScheduledWorkflow {
  /** Without one, the workflow runs only when the schedule is triggered. */
  timing: Timing | undefined;
  workflowType: string;
  args: unknown[];
  summary: string;
  subject?: Subject;
}

const INVALID_ARGUMENT = 3;

/** Creates the schedule, changes it and leaves it paused if it was, or removes it if none is `wanted`. */
export async function setSchedule(
  temporal: Client,
  scheduleId: string,
  wanted: ScheduledWorkflow | undefined,
): Promise<void> {
  if (!wanted) return unlessNoSchedule(temporal.schedule.getHandle(scheduleId).delete());
  const { timing, workflowType, args, summary, subject = {} } = wanted;
  const definition = {
    spec: await specOf(timing),
    action: {
      type: 'startWorkflow' as const,
      workflowType,
      workflowId: `scheduled/${scheduleId}`,
      taskQueue: MAIN_QUEUE,
      args,
      staticSummary: summary,
      typedSearchAttributes: await searchAttributesFor(temporal, subject),
    },
    // After an outage the first missed time runs, and the others are skipped because they overlap it.
    policies: { overlap: 'SKIP' as const, catchupWindow: '7 days' as const },
  };
  try {
    await temporal.schedule.create({ scheduleId, ...definition }).catch((error: unknown) => {
      if (!(error instanceof ScheduleAlreadyRunning)) throw error;
      return temporal.schedule.getHandle(scheduleId).update(({ state }) => ({ ...definition, state }));
    });
  } catch (error) {
    const isInvalid =
      error instanceof TypeError || (error as { cause?: { code?: number } }).cause?.code === INVALID_ARGUMENT;
    if (!isInvalid) throw error;
    throw new QuaysideError(
      'BadConfiguration',
      `Temporal refused the schedule ${scheduleId}: ${failureOf(error).message}`,
    );
  }
}

/** What follows `prefix` in the ids of the schedules that exist. */
export async function scheduledUnder(temporal: Client, prefix: string): Promise<Set<string>> {
  const names = new Set<string>();
  for await (const { scheduleId } of temporal.schedule.list())
    if (scheduleId.startsWith(prefix)) names.add(scheduleId.slice(prefix.length));
  return names;
}

export function unlessNoSchedule<T>(request: Promise<T>): Promise<T | undefined> {
  return request.catch((error: unknown) => {
    if (error instanceof ScheduleNotFoundError) return undefined;
    throw error;
  });
}

/** The cron parser is loaded on use, since most commands only read schedules. */
export async function specOf(timing: Timing | undefined): Promise<ScheduleSpec> {
  if (!timing) return {};
  return 'cron' in timing
    ? (await import('./cron-spec.js')).cronSpec(timing.cron, timing.timezone)
    : { intervals: [{ every: timing.everyMs }] };
}
