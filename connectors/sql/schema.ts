import { z } from 'zod';
import { durationMs } from '../../platform/schemas/duration.js';
import { secret, secretsInUrl } from '../../platform/schemas/secrets.js';
import { scheduleSchemaOf, timezoneSchema } from '../../platform/schemas/timing.js';
import { faultOfQuery, type Dialect } from './query-text.js';
import { faultOfWindow } from './window-conditions.js';

const LONGEST_QUERY = 100_000;
const LONGEST_TIMEOUT_MS = 12 * 3_600_000;

export const dialectOf = (connectionString: string): Dialect =>
  connectionString.startsWith('postgres') ? 'postgres' : 'mysql';

export const sqlSchema = z
  .strictObject({
    connection_string: secret(
      z
        .string()
        .regex(
          /^(postgres|postgresql|mysql|mariadb):\/\/|^\*$/,
          'expected a URL that starts with postgres://, mysql:// or mariadb://',
        )
        // A part of such a password would be taken for the host, which is shown.
        .refine(
          (url) => !/^\w+:\/\/[^/?#]*[/?#][^=]*@/.test(url),
          'must have /, ? and # in its password percent-encoded',
        )
        .describe(
          'Quayside reads from this database. Give a URL such as `postgres://user:password@host:5432/database` or ' +
            '`mysql://user:password@host:3306/database`.',
        ),
      { texts: secretsInUrl },
    ),
    query: z
      .string()
      .max(LONGEST_QUERY)
      .describe(
        'Each run sends the rows of this `SELECT`. With `:from` and `:to` in it, each run starts where the last one ' +
          'ended.',
      ),
    timezone: timezoneSchema
      .optional()
      .describe(
        "Columns without a time zone hold the local time of this IANA time zone. The default is the database's own.",
      ),
    settle: durationMs
      .prefault('5m')
      .describe('A run waits for this long after `:to`, so that open transactions can commit their rows.'),
    trust_settle: z
      .boolean()
      .default(false)
      .describe(
        "A MySQL or MariaDB user that may not see open transactions, or a replica's lag, can run a query with `:from`. " +
          'A row that appears later than `settle` is then never sent.',
      ),
    since: z
      .union([z.iso.date(), z.iso.datetime({ local: true, offset: true })], {
        error: 'expected a date or a time, such as 2027-01-01 or 2027-01-01T06:00:00+01:00',
      })
      .optional()
      .describe(
        'This is `:from` in the first run, such as `2027-01-01` or `2027-01-01T06:00:00Z`. Without an offset, it is ' +
          'in `timezone`. The default is the beginning of time.',
      ),
    timeout: durationMs
      .refine((limitMs) => limitMs >= 1_000 && limitMs <= LONGEST_TIMEOUT_MS, 'expected 1s to 12h')
      .prefault('1h')
      .describe('Quayside cancels a query that has not given its last row after this long. The most is `12h`.'),
  })
  .superRefine(({ connection_string: url, query }, context) => {
    // A masked connection string does not say which database it is. The check is made again once it is unmasked.
    if (url === '*' || query.length > LONGEST_QUERY) return;
    const message = faultOfQuery(query, dialectOf(url)) ?? faultOfWindow(query, dialectOf(url));
    if (message) context.addIssue({ code: 'custom', path: ['query'], message });
  })
  .describe('Quayside runs a query on PostgreSQL, MySQL or MariaDB, and delivers its rows as a file.');

export const sqlShape = {
  schedule: scheduleSchemaOf('query')
    .optional()
    .describe(
      'These settings say when the query runs. Set either `cron` or `every`. Without a schedule, the query runs ' +
        'only when you start it.',
    ),
};

export type SqlSettings = z.output<typeof sqlSchema>;
