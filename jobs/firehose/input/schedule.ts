import { hash } from 'node:crypto';
import { WorkflowNotFoundError } from '@temporalio/client';
import pLimit from 'p-limit';
import { failureOf } from '../../../domain/failures.js';
import { POLL_SIGNAL } from '../../../domain/task-queues.js';
import { forgetRefusal } from '../../../platform/login-guard.js';
import type { Services } from '../../../platform/services.js';
import { scheduledUnder, setSchedule, specOf, unlessNoSchedule } from '../../../platform/temporal/schedules.js';
import { findFirehose, listFirehoses, type Firehose } from '../firehoses.js';
import { isRunDue, journalOf, liveInputOf, resetInput } from './poll.js';

const PREFIX = 'input/';
const DEADLINE_MS = 3_000;

/** Call it after the configuration was written. It does not fail while Temporal is down: the sweep makes up for it. */
export async function syncScheduleOf(services: Services, id: string, hasNewInput = false): Promise<void> {
  await noteSchedule(services, await findFirehose(services.vault, id), hasNewInput);
  await ifTemporalIsUp(services, id, () => matchSchedule(services, id));
}

/** An input with runs owes one for each time of its schedule from now on, whether or not Temporal has the schedule yet. */
async function noteSchedule({ store }: Services, firehose: Firehose | undefined, isNew: boolean): Promise<void> {
  const input = liveInputOf(firehose);
  if (!firehose || !input?.runs) return;
  const journal = journalOf(store, firehose.id, input);
  await journal.refresh();
  await journal.append((cursor) => input.runs!.scheduleEntry(cursor, isNew));
}

/** Resumes a parked input, retries the files that were set aside, and polls now. */
export async function retryInput(services: Services, firehose: Firehose): Promise<void> {
  const input = liveInputOf(firehose);
  if (!input) return;
  await resetInput(services.store, firehose.id, input);
  if (input.account) await forgetRefusal(services, input.account);
  await ifTemporalIsUp(services, firehose.id, () => pollNow(services, firehose.id));
}

/** Makes every schedule match the bucket, and resolves to how many did not. */
export async function mendSchedules(services: Services): Promise<number> {
  const wanted = (await listFirehoses(services.vault)).filter(liveInputOf).map(({ id }) => id);
  const ids = new Set([...wanted, ...(await scheduledUnder(services.temporal, PREFIX))]);
  const changed = await pLimit(4).map(ids, (id) =>
    matchSchedule(services, id).catch((error: unknown) => {
      services.log.warn({ firehose: id }, `Firehose ${id}: its input has no schedule: ${failureOf(error).message}`);
    }),
  );
  return changed.filter(Boolean).length;
}

/**
 * A schedule's arguments are the firehose's id, the version of its configuration, and a digest of its times. The digest
 * also changes when the rules of the time zone do.
 */
async function matchSchedule(services: Services, id: string): Promise<boolean> {
  const { temporal, vault } = services;
  const scheduleId = PREFIX + id;
  const existing = await unlessNoSchedule(temporal.schedule.getHandle(scheduleId).describe());
  const firehose = await findFirehose(vault, id);
  const input = liveInputOf(firehose);
  if (!firehose || !input) {
    if (existing) await setSchedule(temporal, scheduleId, undefined);
    return existing !== undefined;
  }
  await noteSchedule(services, firehose, false);
  const { timing } = input;
  const times = hash('sha256', JSON.stringify(await specOf(timing))).slice(0, 12);
  const [, versionSet, timesSet] = existing?.action.args ?? [];
  if (versionSet === firehose.version && timesSet === times) {
    // Temporal skips a time that comes while the last poll is ending, and a person's request may not have reached it.
    const isIdle = existing?.info.runningActions.length === 0 && !existing.state.paused;
    if (isIdle && (await isRunDue(services.store, firehose, input))) await pollNow(services, id);
    return false;
  }
  await setSchedule(temporal, scheduleId, {
    timing,
    workflowType: 'pollShare',
    args: [id, firehose.version, times],
    summary: `${input.runs ? 'Query' : 'Poll'} ${input.name}`.slice(0, 100),
    subject: { firehose: id },
  });
  if (versionSet !== firehose.version) await pollNow(services, id);
  return true;
}

/** A poll that is running is told to stop waiting. In case it is about to end, another follows it. */
async function pollNow({ temporal }: Services, id: string): Promise<void> {
  const schedule = temporal.schedule.getHandle(PREFIX + id);
  await schedule.trigger('BUFFER_ONE');
  for (const { workflow } of (await schedule.describe()).info.runningActions)
    await temporal.workflow
      .getHandle(workflow.workflowId)
      .signal(POLL_SIGNAL)
      .catch((error: unknown) => (error instanceof WorkflowNotFoundError ? undefined : Promise.reject(error)));
}

async function ifTemporalIsUp({ temporal, log }: Services, id: string, work: () => Promise<unknown>): Promise<void> {
  await temporal.connection.withDeadline(Date.now() + DEADLINE_MS, work).catch((error: unknown) => {
    log.warn({ firehose: id }, `Firehose ${id}: its input waits for Temporal: ${failureOf(error).message}`);
  });
}
