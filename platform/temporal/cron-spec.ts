import { MONTHS, type CalendarSpec, type ScheduleSpec } from '@temporalio/client';
import { IANAZone } from 'luxon';
import { groupBy } from '../../domain/grouping.js';
import { clockChanges, CronTimes, DAY_MS, HOUR_MS, MINUTE_MS, type ClockChange, type LocalTime } from './cron.js';

/** What Temporal must be told besides the cron line, for one change of the clocks. */
interface Correction {
  added?: LocalTime[];
  dropped?: LocalTime[];
  /** Runs at a time that the clock shows twice, which no calendar can name. */
  momentsMs?: number[];
}

/** Temporal's calendars, and so its cron lines, end with this year. */
const LAST_YEAR = 2100;

/** Skipping a local time skips every run in that second. So a replacement run is scheduled one second later. */
const STAND_IN_DELAY_MS = 1_000;
/** A single moment is given as an interval from 1970. That fires again later at second 2, which this skips. */
const SECOND_ROUND: CalendarSpec = { second: 2, minute: '*', hour: '*' };

const changesByZone = new Map<string, ClockChange[]>();

/** Fires as a crontab does: on either of two kinds of day, and once at a time that a change of the clocks skips or repeats. */
export function cronSpec(cron: string, timezone?: string): ScheduleSpec {
  const times = new CronTimes(cron);
  const fields = cron.split(/ +/);
  // Temporal fires only where the day of the month and the day of the week both fit.
  const cronExpressions = times.takesEitherDay ? [2, 4].map((day) => fields.with(day, '*').join(' ')) : [cron];
  if (!timezone) return { cronExpressions };

  const changes = changesByZone.get(timezone) ?? clockChanges(timezone, new Date().getUTCFullYear(), LAST_YEAR);
  changesByZone.set(timezone, changes);
  const offsetsMs = new Set([
    IANAZone.create(timezone).offset(Date.now()) * MINUTE_MS,
    ...changes.map((one) => one.afterMs),
  ]);
  // A line such as `*/5 * * * *` needs no zone, and so none of the thousands of corrections that it would get.
  if ([...offsetsMs].every((offsetMs) => times.isSameAtOffset(offsetMs))) return { cronExpressions };

  const corrections = changes.flatMap((change) =>
    change.afterMs > change.beforeMs ? [forward(times, change), withoutMidnight(times, change)] : back(times, change),
  );
  const momentsMs = corrections.flatMap((one) => one.momentsMs ?? []);
  return {
    cronExpressions,
    timezone,
    calendars: calendarsOf(corrections.flatMap((one) => one.added ?? [])),
    intervals: momentsMs.map((momentMs) => ({ every: momentMs + STAND_IN_DELAY_MS })),
    skip: [
      ...calendarsOf(corrections.flatMap((one) => one.dropped ?? [])),
      ...(momentsMs.length > 0 ? [SECOND_ROUND] : []),
    ],
  };
}

/**
 * Temporal leaves out a time that is skipped, and with it the rest of its hour, which exists where the change is not on
 * the hour. The run comes when it would have come without the change, unless that is on the next day.
 */
function forward(times: CronTimes, { atMs, beforeMs, afterMs }: ClockChange): Correction {
  const [start, end] = [atMs + beforeMs, atMs + afterMs];
  const moved = (time: LocalTime) => time + ((time % DAY_MS) + end - start < DAY_MS ? end - start : start - end);
  return { added: times.inHoursOf(start, end).map((time) => (time >= start && time < end ? moved(time) : time)) };
}

/** West of Greenwich, Temporal gives a day that has no midnight the weekday of the day before. */
function withoutMidnight(times: CronTimes, { atMs, beforeMs, afterMs }: ClockChange): Correction {
  const midnight = atMs + beforeMs;
  if (midnight % DAY_MS !== 0) return {};
  const named = times.inHoursOf(atMs + afterMs, midnight + DAY_MS);
  const mistaken = times.inHoursOf(atMs + afterMs, midnight + DAY_MS, new Date(midnight - DAY_MS).getUTCDay());
  return { added: mistaken.length === 0 ? named : [], dropped: named.length === 0 ? mistaken : [] };
}

/**
 * Within the hours that repeat, Temporal fires once, twice or an hour late, by the zone and by the run before. East of
 * Greenwich it also echoes the hour before them. So all of that is dropped, and a repeated time runs when it first
 * comes. A line for every hour keeps its pace, and runs both times.
 */
function back(times: CronTimes, { atMs, beforeMs, afterMs }: ClockChange): Correction {
  const [start, end] = [atMs + afterMs, atMs + beforeMs];
  const near = times.inHoursOf(start - HOUR_MS, end);
  if (near.length === 0) return {};
  const within = times.inHoursOf(start, end);
  const named = times.inHoursOf(start - HOUR_MS, end + HOUR_MS);
  // One hour later, both in local time and in elapsed time.
  const echoes = near.flatMap((time) => [time + HOUR_MS, time + HOUR_MS - (end - start)]);
  const offsetsOf = (time: LocalTime) =>
    time >= end ? [afterMs] : time >= start && times.isHourly ? [beforeMs, afterMs] : [beforeMs];
  return {
    // On its way to an echo, Temporal passes over the times before it.
    added: named.filter((time) => !near.includes(time)),
    dropped: [...new Set([...within, ...echoes.filter((time) => time >= start && !named.includes(time))])],
    momentsMs: within.flatMap((time) => offsetsOf(time).map((offsetMs) => time - offsetMs)),
  };
}

/** One calendar for all the years in which the same minutes of the same hour are meant. */
function calendarsOf(times: LocalTime[]): CalendarSpec[] {
  const hours = groupBy(times, (time) => String(time - (time % HOUR_MS))).map((inHour) => {
    const date = new Date(inHour[0]);
    const minute = inHour.map((time) => (time % HOUR_MS) / MINUTE_MS);
    const month = MONTHS[date.getUTCMonth()];
    const calendar = { month, dayOfMonth: date.getUTCDate(), hour: date.getUTCHours(), minute };
    return { year: date.getUTCFullYear(), calendar };
  });
  return groupBy(hours, ({ calendar }) => JSON.stringify(calendar)).map((alike) => ({
    ...alike[0].calendar,
    year: alike.map(({ year }) => year),
  }));
}
