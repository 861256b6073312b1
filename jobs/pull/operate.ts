import {
  CancelledFailure,
  TerminatedFailure,
  WorkflowFailedError,
  WorkflowNotFoundError,
  type Client,
  type ScheduleHandle,
  type ScheduleSummary,
} from '@temporalio/client';
import ms from 'ms';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { pullWorkflowId } from '../../domain/pull-run.js';
import { MAIN_QUEUE } from '../../domain/task-queues.js';
import { timingOf } from '../../platform/schemas/timing.js';
import type { Services } from '../../platform/services.js';
import { scheduledUnder, setSchedule, unlessNoSchedule } from '../../platform/temporal/schedules.js';
import { requireWorker } from '../../platform/temporal/wake.js';
import type { Source } from '../sources/schema.js';
import { getSource } from '../sources/stored-sources.js';
import { endAbandonedPull, pullScheduleId, runningPull, startPull } from './pull-workflows.js';

const SCHEDULE_ACTIONS = {
  pause: { done: 'paused', act: (handle: ScheduleHandle) => handle.pause('Paused through Quayside') },
  resume: { done: 'resumed', act: (handle: ScheduleHandle) => handle.unpause('Resumed through Quayside') },
  trigger: { done: 'triggered', act: (handle: ScheduleHandle) => handle.trigger('SKIP') },
};
export type ScheduleAction = keyof typeof SCHEDULE_ACTIONS;

export interface ScheduleState {
  paused: boolean;
  next?: string;
}

export async function changeSchedule(temporal: Client, action: ScheduleAction, source: string) {
  const { act, done } = SCHEDULE_ACTIONS[action];
  // Temporal would take the trigger, and keep the run until a worker comes.
  if (action === 'trigger' && (await describeSchedule(temporal, source))) await requireWorker(temporal);
  const exists = await unlessNoSchedule(act(temporal.schedule.getHandle(pullScheduleId(source))).then(() => true));
  if (exists) return { source, schedule: done };
  throw new QuaysideError('NotFound', `${source} has no schedule. \`quayside schedule list\` lists the schedules.`);
}

export async function describeSchedule(temporal: Client, source: string): Promise<ScheduleState | undefined> {
  const found = await unlessNoSchedule(temporal.schedule.getHandle(pullScheduleId(source)).describe());
  return found && stateOfSchedule(found);
}

export function stateOfSchedule({ state: { paused }, info }: Pick<ScheduleSummary, 'state' | 'info'>): ScheduleState {
  const next = paused ? undefined : info.nextActionTimes.find((time) => time.getTime() > Date.now());
  return { paused, next: next && timestampOf(next.getTime()) };
}

export function describeTiming({ cron, timezone = 'UTC', every = 0 }: NonNullable<Source['schedule']>): string {
  if (cron) return `${cron} (${timezone})`;
  const rounded = ms(every);
  return `every ${ms(rounded as ms.StringValue) === every ? rounded : `${every / 1000}s`}`;
}

/**
 * Resolves once the pull has closed its connections. Files that had finished are kept. A pull may reach its own end
 * before the request reaches it, and `ended` then says how it did.
 */
export async function cancelPull(
  temporal: Client,
  source: string,
): Promise<{ source: string; cancelled: boolean; ended?: 'succeeded' | 'failed' }> {
  const running = await runningPull(temporal, source);
  if (!running) return { source, cancelled: false };
  if (!(await endAbandonedPull(temporal, source))) {
    await running.handle.cancel().catch((error: unknown) => {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    });
    if (running.taskQueue === MAIN_QUEUE) await requireWorker(temporal);
  }
  try {
    await running.handle.result();
    return { source, cancelled: false, ended: 'succeeded' };
  } catch (error) {
    if (!(error instanceof WorkflowFailedError)) throw error;
    const isStopped = error.cause instanceof CancelledFailure || error.cause instanceof TerminatedFailure;
    return isStopped ? { source, cancelled: true } : { source, cancelled: false, ended: 'failed' };
  }
}

/** Starts a pull on the workers, unless one is running. */
export async function startRun({ temporal, vault, by }: Services, source: string) {
  const [{ requirePlace }, stored] = await Promise.all([import('../sources/schema.js'), getSource(vault, source)]);
  requirePlace(stored);
  await requireWorker(temporal);
  const run = await startPull(temporal, source, by);
  return { id: pullWorkflowId(source), run_id: run?.runId, started: run !== undefined };
}

/** It is set even for an unchanged source, so that `apply` also restores those of a new Temporal. */
export const setPullSchedule = (temporal: Client, { name, schedule }: Source): Promise<void> =>
  setSchedule(
    temporal,
    pullScheduleId(name),
    schedule && {
      timing: timingOf(schedule),
      workflowType: 'scheduledPull',
      args: [name],
      summary: `Pull ${name} unless it is being pulled`,
      subject: { source: name },
    },
  );

/** Makes only the schedules that are missing. After a restore, the file of these sources may be gone. */
export async function restorePullSchedules(temporal: Client, sources: Source[]): Promise<void> {
  const scheduled = sources.filter(({ schedule }) => schedule);
  if (scheduled.length === 0) return;
  const existing = await scheduledUnder(temporal, pullScheduleId(''));
  await pLimit(4).map(
    scheduled.filter(({ name }) => !existing.has(name)),
    (source) => setPullSchedule(temporal, source),
  );
}
