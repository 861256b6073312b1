import { CronExpressionParser } from 'cron-parser';
import { Info } from 'luxon';
import { z } from 'zod';
import { durationMs } from './duration.js';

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

export const scheduleSchemaOf = (subject: 'source' | 'query') =>
  z
    .strictObject({
      cron: cronSchema
        .optional()
        .describe(
          `The ${subject} runs at these times. ` +
            'Give five cron fields, such as `0 6 * * *`, or one of `@hourly`, ' +
            '`@daily`, `@weekly`, `@monthly` and `@yearly`.',
        ),
      timezone: timezoneSchema
        .optional()
        .describe('The times in `cron` are in this IANA time zone, such as `Europe/Rome`. The default is `UTC`.'),
      every: durationMs
        .refine((everyMs) => everyMs >= 1_000, 'expected 1s or more')
        .optional()
        .describe(
          `The ${subject} runs at this interval, ` +
            'which must be at least `1s`. Intervals count from the start of 1970 in ' +
            'UTC, so `6h` runs at 00:00, 06:00, 12:00 and 18:00 UTC.',
        ),
    })
    .refine(({ cron, every }) => (cron === undefined) !== (every === undefined), 'give either cron or every')
    .refine(({ cron, timezone }) => cron || !timezone, { path: ['timezone'], error: 'can be used only with cron' });

export type Timing = { cron: string; timezone?: string } | { everyMs: number };

export const timingOf = ({ cron, timezone, every = 0 }: z.output<ReturnType<typeof scheduleSchemaOf>>): Timing =>
  cron ? { cron, timezone } : { everyMs: every };
