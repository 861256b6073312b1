import { DateTime } from 'luxon';
import { QuaysideError } from '../../domain/failures.js';
import { timestampOf, type Timestamp } from '../../domain/layout.js';
import { durationMs } from '../../platform/schemas/duration.js';

/**
 * A time that a user asks for. A whole second is compared with version timestamps. A time with a fraction is a clock
 * time, and version timestamps can be ahead of the clock or behind it. `now` stays a word, which sorts after every
 * timestamp.
 */
export type AskedTime = string;

export const isMoment = (time: AskedTime): boolean => time.includes('.');
export const wholeSecond = (time: AskedTime): Timestamp => time.replace(/\.\d+/, '');

/** `now`, an age, or an ISO 8601 time, in UTC unless it says otherwise. A date alone means the end of that day. */
export function parseTime(text: string): AskedTime {
  if (text.trim().toLowerCase() === 'now') return 'now';
  const { data: ageMs } = durationMs.safeParse(text);
  if (ageMs !== undefined) return new Date(Math.max(0, Date.now() - ageMs)).toISOString();
  // In a URL, the plus of an offset arrives as a space.
  const iso = text
    .trim()
    .replace(/(:\d\d(?:\.\d+)?) (\d\d:\d\d)$/, '$1+$2')
    .replace(' ', 'T');
  const time = DateTime.fromISO(iso, { zone: 'utc' });
  if (!time.isValid || !/^\s*\d{4}-\d\d-\d\d/.test(text)) {
    throw new QuaysideError(
      'BadConfiguration',
      `"${text}" is not a time such as now, 2027-01-02 or 2027-01-02T06:00:00Z, or an age such as 7d.`,
    );
  }
  // A version's own time that has been through a `Date` ends in .000, and still names that version.
  if (time.millisecond > 0) return time.toJSDate().toISOString();
  return timestampOf((text.trim().length === 10 ? time.endOf('day') : time).toMillis());
}

/** The start of a span, in milliseconds. A date means its start. */
export function parseSince(text: string): number {
  const time = parseTime(text.trim().replace(/^\d{4}-\d\d-\d\d$/, '$&T00:00:00Z'));
  return time === 'now' ? Date.now() : Date.parse(time);
}
