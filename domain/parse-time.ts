import { DateTime } from 'luxon';
import { QuaysideError } from './failures.js';
import { timestampOf, type Timestamp } from './layout.js';

/** An ISO 8601 time, in UTC unless it says otherwise. A date alone means the end of that day. */
export function parseTime(text: string): Timestamp {
  const time = DateTime.fromISO(text.trim().replace(' ', 'T'), { zone: 'utc' });
  if (!time.isValid || !/^\s*\d{4}-\d\d-\d\d/.test(text)) {
    throw new QuaysideError('BadConfiguration', `"${text}" is not a time such as 2027-01-02 or 2027-01-02T06:00:00Z.`);
  }
  return timestampOf((text.trim().length === 10 ? time.endOf('day') : time).toMillis());
}
