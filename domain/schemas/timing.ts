import { CronExpressionParser } from 'cron-parser';
import { Info } from 'luxon';
import { z } from 'zod';

export const timezoneSchema = z
  .string()
  .refine((name) => Info.isValidIANAZone(name), 'expected an IANA time zone, such as Europe/Rome');

/** Checked here so that a bad one is refused before anything is stored. Temporal knows neither `L`, `#` nor `H`. */
export const cronSchema = z.string().refine((text) => {
  try {
    CronExpressionParser.parse(text);
    return /^(@(hourly|daily|weekly|monthly|yearly)|\S+( +\S+){4})$/.test(text) && !/#|\b\d*[LH]\b/.test(text);
  } catch {
    return false;
  }
}, 'expected five cron fields, such as "0 6 * * *"');
