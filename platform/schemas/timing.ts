import { CronExpressionParser } from 'cron-parser';
import { Info } from 'luxon';
import { z } from 'zod';

export const timezoneSchema = z
  .string()
  .refine((name) => Info.isValidIANAZone(name), 'expected an IANA time zone, such as Europe/Rome');

const CRON_FIELDS = [
  ['minute', '0 to 59'],
  ['hour', '0 to 23'],
  ['day of the month', '1 to 31'],
  ['month', '1 to 12, or JAN to DEC'],
  ['day of the week', '0 to 7, or SUN to SAT'],
] as const;

/** Checked here so that a bad one is refused before anything is stored. */
export const cronSchema = z.string().superRefine((text, context) => {
  const message = faultInCron(text);
  if (message) context.addIssue({ code: 'custom', message });
});

function faultInCron(text: string): string | undefined {
  if (/^@(hourly|daily|weekly|monthly|yearly)$/.test(text)) return undefined;
  if (!/^\S+( +\S+){4}$/.test(text))
    return `expected five cron fields (${CRON_FIELDS.map(([name]) => name).join(', ')}), such as "0 6 * * *"`;
  if (isValidCron(text)) return undefined;
  const fields = text.split(/ +/);
  const alone = (place: number) => fields.map((field, other) => (other === place ? field : '*')).join(' ');
  const place = fields.findIndex((_, each) => !isValidCron(alone(each)));
  const [name, range] = CRON_FIELDS[place] ?? [];
  if (!name) return 'the month has no such day of the month, so it would never run';
  return `the ${name} (field ${place + 1}) must be ${range}: one value, *, a list, a range or a step`;
}

/** Temporal knows neither `L`, `#` nor `H`. */
function isValidCron(text: string): boolean {
  try {
    CronExpressionParser.parse(text);
    return !/#|\b\d*[LH]\b/.test(text);
  } catch {
    return false;
  }
}
