import { isDeepStrictEqual } from 'node:util';
import { timestampOf } from '../../domain/layout.js';
import type { Timing } from '../../platform/schemas/timing.js';
import type { JournalRules } from '../../platform/store/journal.js';
import { lastTimeOf, nextTimeOf } from '../../platform/temporal/cron.js';
import type { Run, RunsReport } from '../contracts/input.js';

/**
 * Decides which run is due, from the schedule and the last sealed run alone. So it does not matter who starts a poll, or how
 * often: a poll makes up what was missed, and otherwise does nothing.
 */

/** What the database showed at one moment. All times are by its clock. */
export interface Look {
  atMs: number;
  transactions: OpenTransaction[];
  /** Set on a replica that lags: it has all that was committed before this time. */
  replayedMs?: number;
}

export interface OpenTransaction {
  id: string;
  /** Names it to people. */
  name: string;
  /** Absent if this role may not see it. */
  startMs?: number;
  /** It was prepared for a two-phase commit, and had another id before that. */
  isPrepared?: boolean;
}

export interface Cursor {
  /** Only times after `sinceMs` count. `earlierMs` is the last time of the schedules before this one. */
  schedule?: { timing?: Timing; sinceMs: number; earlierMs?: number };
  /** The latest manual run that was asked for. `lookedMs` is the database's time when it was first seen. */
  request?: { atMs: number; lookedMs?: number; hasFailed?: true };
  /** Each `startMs` is the earliest time at which that transaction can have begun. `seenMs` is by the worker's clock. */
  look?: Look & { seenMs: number };
}

export type CursorEntry =
  | { type: 'schedule'; schedule: Cursor['schedule']; isNew: boolean }
  | { type: 'request'; atMs: number }
  | { type: 'fail'; requestMs: number }
  | { type: 'look'; look: NonNullable<Cursor['look']>; requestMs?: number };

export const CURSOR_RULES: JournalRules<Cursor, CursorEntry, object> = {
  restore: (saved) => ({ ...saved }),
  save: (cursor) => cursor,
  apply(cursor, entry) {
    const { request } = cursor;
    if (entry.type === 'schedule') {
      cursor.schedule = entry.schedule;
      if (entry.isNew) cursor.request = undefined;
    } else if (entry.type === 'request') cursor.request = { atMs: entry.atMs };
    else if (entry.type === 'look') {
      cursor.look = entry.look;
      if (request && request.atMs === entry.requestMs) cursor.request = { lookedMs: entry.look.atMs, ...request };
    } else if (request?.atMs === entry.requestMs) cursor.request = { ...request, hasFailed: true };
  },
};

export function scheduleEntry(
  cursor: Cursor,
  timing: Timing | undefined,
  isNew: boolean,
  sinceMs: number,
): CursorEntry | undefined {
  const schedule = isNew ? undefined : cursor.schedule;
  // As it is stored, with no undefined field.
  const stored = timing && (JSON.parse(JSON.stringify(timing)) as Timing);
  if (schedule && isDeepStrictEqual(schedule.timing, stored)) return undefined;
  const earlierMs = timing && lastScheduled(schedule, sinceMs);
  return { type: 'schedule', schedule: { timing: stored, sinceMs, earlierMs }, isNew };
}

function lastScheduled(schedule: Cursor['schedule'], untilMs: number): number | undefined {
  if (!schedule?.timing) return undefined;
  const lastMs = lastTimeOf(schedule.timing, untilMs);
  if (lastMs > schedule.sinceMs) return lastMs;
  return (schedule.earlierMs ?? Infinity) <= untilMs ? schedule.earlierMs : undefined;
}

function nextScheduled(schedule: Cursor['schedule'], afterMs: number): number {
  if (!schedule?.timing) return Infinity;
  const { timing, sinceMs, earlierMs = 0 } = schedule;
  return earlierMs > afterMs ? earlierMs : nextTimeOf(timing, Math.max(afterMs, sinceMs));
}

/** Gives each transaction a start. One whose start is hidden began after the last look that did not show it. */
export function withStarts(look: Look, earlier: Look | undefined): Look {
  const known = new Map(earlier?.transactions.map(({ id, startMs }) => [id, startMs]));
  const lookedMs = earlier?.atMs ?? 0;
  const unprepared = earlier?.transactions.filter(({ isPrepared }) => !isPrepared) ?? [];
  const beforePreparingMs = Math.min(lookedMs, ...unprepared.map(({ startMs = 0 }) => startMs));
  const transactions = look.transactions.map((one) => ({
    ...one,
    startMs: one.startMs ?? known.get(one.id) ?? (one.isPrepared ? beforePreparingMs : lookedMs),
  }));
  return { ...look, transactions };
}

export const SECOND_MS = 1_000;
const LOOK_AGAIN_MS = { least: 250, most: 30_000 };

/** Bounds are whole seconds, because a column that drops fractions would put a later row before a finer bound. */
export const wholeSecond = (timeMs: number): number => Math.floor(timeMs / SECOND_MS) * SECOND_MS;

/** A run that is planned with this look waits as if it ended a second later. */
export const secondBefore = ({ atMs, replayedMs, transactions }: Look): Look => ({
  atMs: atMs - SECOND_MS,
  replayedMs: replayedMs && replayedMs - SECOND_MS,
  transactions: transactions.map((one) => ({ ...one, startMs: one.startMs && one.startMs - SECOND_MS })),
});

/** With a `settle` of less than a second, the run waits for the end of the second, so that it has the latest rows. */
export const endOfManualRun = (nowMs: number, settleMs: number): number =>
  wholeSecond(nowMs - settleMs) + (settleMs < SECOND_MS ? SECOND_MS : 0);

export interface Plan extends RunsReport {
  /** The run that may start now. Its `fromMs` is absent before the first window. */
  ready?: Run;
  /** How long to wait before the next look, if a run is due and none is ready. */
  sleepMs?: number;
}

/** `settleMs` is undefined for a query with no window, which waits for nothing. */
export function planOf(cursor: Cursor, last: Run | undefined, settleMs: number | undefined, nowMs: number): Plan {
  const { schedule, look } = cursor;
  const { number = 0, reached = {} } = last ?? {};
  const isAsked = cursor.request && !cursor.request.hasFailed && cursor.request.atMs > (reached.requestMs ?? 0);
  const request = isAsked ? cursor.request : undefined;
  const firstMs = nextScheduled(schedule, reached.scheduledMs ?? 0);
  const nextMs = schedule?.timing && nextTimeOf(schedule.timing, nowMs);
  if (firstMs > nowMs && !request) return { nextMs, isDue: false };

  function ready(dateMs: number, endMs: number | undefined, mark: Run['reached']): Plan {
    // A window never ends before it starts, whatever became of the settings or of a clock.
    const toMs = endMs === undefined ? undefined : Math.max(wholeSecond(endMs), reached.toMs ?? -Infinity);
    const window = toMs === undefined ? undefined : { fromMs: reached.toMs, toMs };
    const run = { number: number + 1, dateMs, isManual: 'requestMs' in mark, window };
    return { nextMs, isDue: true, ready: { ...run, reached: { ...reached, ...mark, toMs: toMs ?? reached.toMs } } };
  }

  const endOf = (timeMs: number) => (settleMs === undefined ? undefined : timeMs);
  const completeMs = settleMs === undefined ? Infinity : completeUntil(look, settleMs);
  const manualMs = turnOf(request, settleMs);
  // In the order of their ends, so that a schedule that is always due cannot keep a person waiting.
  const untilMs = Math.min(nowMs, completeMs, manualMs);
  if (firstMs <= untilMs) {
    const scheduledMs = lastScheduled(schedule, untilMs)!;
    return ready(scheduledMs, endOf(scheduledMs), { scheduledMs });
  }
  if (settleMs === undefined || manualMs <= completeMs)
    return ready(request!.atMs, endOf(manualMs), { requestMs: request!.atMs });

  const toMs = Math.min(firstMs <= nowMs ? firstMs : Infinity, manualMs);
  const sinceMs = toMs === manualMs ? request!.atMs : toMs + settleMs;
  if (!look || toMs === Infinity || (toMs !== manualMs && look.seenMs < toMs))
    return { nextMs, isDue: true, waiting: { sinceMs, cause: 'a worker to look at the database' }, sleepMs: 0 };
  const unsettledMs = toMs + settleMs - look.atMs;
  const backoffMs = Math.min(LOOK_AGAIN_MS.most, Math.max(LOOK_AGAIN_MS.least, (nowMs - sinceMs) / 4));
  return {
    nextMs,
    isDue: true,
    waiting: { sinceMs, cause: causeOfWait(look, toMs, settleMs) },
    sleepMs: Math.ceil(unsettledMs > 0 ? unsettledMs : backoffMs),
  };
}

/** Where a manual run stands among the scheduled times. Infinite if there is none, or the database's time is not yet known. */
function turnOf(request: Cursor['request'], settleMs: number | undefined): number {
  if (settleMs === undefined) return request?.atMs ?? Infinity;
  return request?.lookedMs === undefined ? Infinity : endOfManualRun(request.lookedMs, settleMs);
}

/** No row with an earlier time can still appear. */
const completeUntil = (look: Look | undefined, settleMs: number): number =>
  look
    ? Math.min(
        Math.min(look.atMs, look.replayedMs ?? Infinity) - settleMs,
        ...look.transactions.map(({ startMs = 0 }) => startMs),
      )
    : -Infinity;

function causeOfWait({ atMs, transactions }: Look, toMs: number, settleMs: number): string {
  const settled = timestampOf(toMs + settleMs);
  if (atMs < toMs + settleMs) return `the database's clock to reach ${settled}, which is settle after :to`;
  const older = transactions.find(({ startMs = 0 }) => startMs < toMs);
  return older
    ? `the end of ${older.name}, which may hold rows from before ${timestampOf(toMs)}`
    : `the replica to catch up with ${settled}`;
}
