import { CronExpressionParser } from 'cron-parser';
import { IANAZone } from 'luxon';
import type { Timing } from '../schemas/timing.js';

/** What a local clock shows, as the milliseconds at which a clock in UTC shows the same. */
export type LocalTime = number;

/** From `atMs` on, the zone is `afterMs` ahead of UTC. */
export interface ClockChange {
  atMs: number;
  beforeMs: number;
  afterMs: number;
}

export const MINUTE_MS = 60_000;
export const HOUR_MS = 60 * MINUTE_MS;
export const DAY_MS = 24 * HOUR_MS;

/** No zone changes its clocks twice in less than a week. */
const LOOK_EVERY_MS = 6 * DAY_MS;

/** The times that a cron line names, read as a crontab reads them. */
export class CronTimes {
  private readonly fields: Record<'minutes' | 'hours' | 'days' | 'months' | 'weekdays', number[]>;
  /** Given both a day of the month and a day of the week, a crontab fires on either. */
  readonly takesEitherDay: boolean;

  constructor(cron: string) {
    const { minute, hour, dayOfMonth, month, dayOfWeek } = CronExpressionParser.parse(cron).fields;
    this.fields = {
      minutes: minute.values,
      hours: hour.values,
      days: dayOfMonth.values.map(Number),
      months: month.values,
      weekdays: dayOfWeek.values.map((day) => Number(day) % 7),
    };
    const [, , days, , weekdays] = cron.split(/ +/);
    this.takesEitherDay = [days, weekdays].every((field) => field && !/^[*?]/.test(field));
  }

  get isHourly(): boolean {
    return this.fields.hours.length === 24;
  }

  /** Whether it names the same moments on a clock that is this far from UTC as in UTC. */
  isSameAtOffset(offsetMs: number): boolean {
    const { minutes, days, months, weekdays } = this.fields;
    const isDaily = months.length === 12 && this.takesDay(days.length === 31, new Set(weekdays).size === 7);
    const shifted = minutes.map((minute) => (minute + (DAY_MS + offsetMs) / MINUTE_MS) % 60);
    return this.isHourly && isDaily && shifted.every((minute) => minutes.includes(minute));
  }

  /** Those in every hour that the span touches. With `asWeekday`, as if each day were that day of the week. */
  inHoursOf(from: LocalTime, until: LocalTime, asWeekday?: number): LocalTime[] {
    const { minutes, hours, days, months, weekdays } = this.fields;
    const times: LocalTime[] = [];
    for (let hour = from - (from % HOUR_MS); hour < until; hour += HOUR_MS) {
      const date = new Date(hour);
      const isDay = this.takesDay(days.includes(date.getUTCDate()), weekdays.includes(asWeekday ?? date.getUTCDay()));
      if (isDay && months.includes(date.getUTCMonth() + 1) && hours.includes(date.getUTCHours()))
        times.push(...minutes.map((minute) => hour + minute * MINUTE_MS));
    }
    return times;
  }

  private takesDay(byDate: boolean, byWeekday: boolean): boolean {
    return this.takesEitherDay ? byDate || byWeekday : byDate && byWeekday;
  }
}

/** The changes from the start of one year to the end of another. */
export function clockChanges(timezone: string, firstYear: number, lastYear: number): ClockChange[] {
  const format = new Intl.DateTimeFormat('en', { timeZone: timezone, timeZoneName: 'longOffset' });
  // Formatting is several times quicker than asking luxon, and tells as well whether two offsets differ.
  const offsetText = (timeMs: number) => format.format(timeMs).replace(/.* /, '');
  const offsetMs = (timeMs: number) => IANAZone.create(timezone).offset(timeMs) * MINUTE_MS;
  const changes: ClockChange[] = [];
  let before = offsetText(Date.UTC(firstYear, 0));
  for (let fromMs = Date.UTC(firstYear, 0); fromMs < Date.UTC(lastYear + 1, 0); fromMs += LOOK_EVERY_MS) {
    let [earlyMs, atMs] = [fromMs, fromMs + LOOK_EVERY_MS];
    const after = offsetText(atMs);
    if (after === before) continue;
    while (atMs - earlyMs > MINUTE_MS) {
      const middleMs = earlyMs + Math.floor((atMs - earlyMs) / MINUTE_MS / 2) * MINUTE_MS;
      if (offsetText(middleMs) === before) earlyMs = middleMs;
      else atMs = middleMs;
    }
    changes.push({ atMs, beforeMs: offsetMs(earlyMs), afterMs: offsetMs(atMs) });
    before = after;
  }
  return changes;
}

/** The first time of a schedule after `afterMs`. */
export const nextTimeOf = (timing: Timing, afterMs: number): number =>
  'cron' in timing ? nearestTime(timing, afterMs, 1) : (Math.floor(afterMs / timing.everyMs) + 1) * timing.everyMs;

/** The last time of a schedule up to and including `untilMs`. */
export const lastTimeOf = (timing: Timing, untilMs: number): number =>
  'cron' in timing ? nearestTime(timing, untilMs, -1) : Math.floor(untilMs / timing.everyMs) * timing.everyMs;

function nearestTime({ cron, timezone = 'UTC' }: { cron: string; timezone?: string }, fromMs: number, way: 1 | -1) {
  const times = new CronTimes(cron);
  const offsetMs = (timeMs: number) => IANAZone.create(timezone).offset(timeMs) * MINUTE_MS;
  // Where the clocks change at midnight, the neighbouring day may hold the time.
  for (let day = (Math.floor((fromMs + offsetMs(fromMs)) / DAY_MS) - way) * DAY_MS; ; day += way * DAY_MS) {
    const found = momentsOn(day, times, offsetMs).filter((timeMs) => timeMs > fromMs === way > 0);
    if (found.length > 0) return way > 0 ? Math.min(...found) : Math.max(...found);
  }
}

/** When the day's times come, by the rules of `cronSpec` for a time that is skipped or repeated. */
function momentsOn(day: LocalTime, times: CronTimes, offsetMs: (timeMs: number) => number): number[] {
  const locals = times.inHoursOf(day, day + DAY_MS);
  if (locals.length === 0) return [];
  const [beforeMs, afterMs] = [offsetMs(day - DAY_MS), offsetMs(day + 2 * DAY_MS)];
  if (beforeMs === afterMs) return locals.map((time) => time - beforeMs);
  return locals.flatMap((time) => {
    const real = [time - beforeMs, time - afterMs].filter((timeMs) => timeMs + offsetMs(timeMs) === time);
    if (real.length > 0) return times.isHourly ? real : real[0]!;
    return time - (time + afterMs - beforeMs < day + DAY_MS ? beforeMs : afterMs);
  });
}
