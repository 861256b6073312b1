import { createHash } from 'node:crypto';
import pLimit from 'p-limit';
import { failureOf } from '../../domain/failures.js';
import { nameOfTable } from '../../formats/parquet/table.js';
import { findFirehose, listFirehoses, type Firehose } from '../../jobs/firehose/firehoses.js';
import type { Services } from '../../platform/services.js';
import { removeSchedule, setSchedule, specOf, unlessNoSchedule } from '../../platform/temporal/schedules.js';
import { openFiles } from './progress.js';
import { clearTrouble, markFiles, progressOf } from './progress-journal.js';

const PREFIX = 'input/';
const DEADLINE_MS = 3_000;

export const inputOf = (firehose: Firehose | undefined) =>
  firehose?.deletedMs ? undefined : firehose?.config.input?.delta_sharing;

/** Call it after the configuration was written. It does not fail while Temporal is down: the sweep makes up for it. */
export const followConfiguration = (services: Services, id: string): Promise<void> =>
  ifTemporalIsUp(services, id, () => matchSchedule(services, id));

/** Ends a parking, tries again the files that were set aside, and polls now. */
export async function retryInput(services: Services, firehose: Firehose): Promise<void> {
  if (!inputOf(firehose)) return;
  const journal = progressOf(services.store, firehose.id);
  await journal.refresh();
  await clearTrouble(journal);
  await markFiles(journal, (progress) =>
    openFiles(progress).flatMap(({ id, stage, failure }) => (failure ? { id, stage } : [])),
  );
  await ifTemporalIsUp(services, firehose.id, () => pollNow(services, firehose.id));
}

/** Makes every schedule match the bucket, and resolves to how many did not. */
export async function mendSchedules(services: Services): Promise<number> {
  const ids = new Set((await listFirehoses(services.vault)).filter(inputOf).map(({ id }) => id));
  for await (const { scheduleId } of services.temporal.schedule.list())
    if (scheduleId.startsWith(PREFIX)) ids.add(scheduleId.slice(PREFIX.length));
  const changed = await pLimit(4).map(ids, (id) =>
    matchSchedule(services, id).catch((error: unknown) => {
      services.log.warn({ firehose: id }, `Firehose ${id}: its input has no schedule: ${failureOf(error).message}`);
    }),
  );
  return changed.filter(Boolean).length;
}

/**
 * A schedule names, after the firehose, the version of the configuration that it was made from, and a digest of its
 * times, which also change with the rules of the time zone.
 */
async function matchSchedule(services: Services, id: string): Promise<boolean> {
  const { temporal, vault } = services;
  const scheduleId = PREFIX + id;
  const existing = await unlessNoSchedule(temporal.schedule.getHandle(scheduleId).describe());
  const firehose = await findFirehose(vault, id);
  const input = inputOf(firehose);
  if (!firehose || !input) {
    if (existing) await removeSchedule(temporal, scheduleId);
    return existing !== undefined;
  }
  const { cron, timezone, seconds = 0 } = input.scheduler;
  const timing = cron ? { cron, timezone } : { everyMs: seconds * 1000 };
  const times = createHash('sha256')
    .update(JSON.stringify(await specOf(timing)))
    .digest('hex')
    .slice(0, 12);
  const [, versionSet, timesSet] = existing?.action.args ?? [];
  if (versionSet === firehose.version && timesSet === times) return false;
  await setSchedule(temporal, {
    scheduleId,
    timing,
    workflowType: 'pollShare',
    args: [id, firehose.version, times],
    summary: `Poll ${nameOfTable(input)}`.slice(0, 100),
    subject: { firehose: id },
  });
  if (versionSet !== firehose.version) await pollNow(services, id);
  return true;
}

/** After the poll that is running, if one is. */
const pollNow = ({ temporal }: Services, id: string): Promise<void> =>
  temporal.schedule.getHandle(PREFIX + id).trigger('BUFFER_ONE');

async function ifTemporalIsUp({ temporal, log }: Services, id: string, work: () => Promise<unknown>): Promise<void> {
  await temporal.connection.withDeadline(Date.now() + DEADLINE_MS, work).catch((error: unknown) => {
    log.warn({ firehose: id }, `Firehose ${id}: its input waits for Temporal: ${failureOf(error).message}`);
  });
}
