import { z } from 'zod';
import { tokenUrlSchema } from '../../platform/http/oauth2-schema.js';
import { secret } from '../../platform/schemas/secrets.js';
import { cronSchema, timezoneSchema } from '../../platform/schemas/timing.js';

const serverShape = {
  shareCredentialsVersion: z.literal([1, 2], 'expected 1 or 2'),
  endpoint: z
    .url({ protocol: /^https?$/, error: 'expected an https:// URL' })
    .refine((url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url), 'must not contain a user name, a password, a ? or a #'),
};

const profileSchema = z.discriminatedUnion(
  'type',
  [
    z.object({
      ...serverShape,
      type: z.literal('bearer_token').optional(),
      bearerToken: z.string('is missing').regex(/^[!-~]+$/, 'expected a token with no spaces or line ends'),
      expirationTime: z.string().nullish(),
    }),
    z.object({
      ...serverShape,
      type: z.literal('oauth_client_credentials'),
      tokenEndpoint: tokenUrlSchema,
      clientId: z.string('is missing').min(1),
      clientSecret: z.string('is missing').min(1),
      scope: z.string().nullish(),
    }),
  ],
  {
    error: ({ code }) =>
      code === 'invalid_union'
        ? 'expected bearer_token or oauth_client_credentials'
        : 'expected the content of the profile file, which is a JSON object',
  },
);

export type Profile = z.output<typeof profileSchema>;

/** The message of a JSON syntax error is not passed on, because it could quote the token. */
export function parseProfile(config: unknown): z.ZodSafeParseResult<Profile> {
  try {
    return profileSchema.safeParse(typeof config === 'string' ? JSON.parse(config.trim()) : config);
  } catch {
    return profileSchema.safeParse(undefined);
  }
}

const secretOf = (profile: Profile | undefined): string | undefined =>
  profile?.type === 'oauth_client_credentials' ? profile.clientSecret : profile?.bearerToken;

const name = z
  .string()
  .regex(/^(?!\.\.?$)[^\p{Cc} /]{1,255}$/u, 'expected a name of up to 255 characters, with no space or slash');
const day = z.strictObject({
  date_value: z.iso
    .date('expected a date such as 2027-01-01')
    .describe('Write the day as year, month and day, such as `2027-01-01`.'),
});

const filterSchema = z
  .strictObject({
    date_field_name: z
      .string()
      .min(1)
      .describe(
        'This partition column contains the date. Its values can look like `2027-01-02`, `20270102` or ' +
          '`2027/01/02`, or be timestamps.',
      ),
    since_datetime_value: day
      .optional()
      .describe('Quayside delivers the data from this day on. Without this setting, there is no first day.'),
    until_datetime_value: day
      .optional()
      .describe('Quayside delivers only the data before this day. Without this setting, there is no last day.'),
  })
  .refine(
    ({ since_datetime_value: since, until_datetime_value: until }) =>
      !since || !until || since.date_value < until.date_value,
    {
      path: ['until_datetime_value'],
      error: 'must be after since_datetime_value, because it is the first day to exclude',
    },
  );

const schedulerSchema = z
  .strictObject({
    cron: cronSchema
      .optional()
      .describe(
        'Quayside polls at these times. Give five cron fields, such as `15 * * * *`, or a name such as `@hourly`.',
      ),
    timezone: timezoneSchema
      .optional()
      .describe('The times in `cron` are in this IANA time zone, such as `Europe/Rome`. The default is `UTC`.'),
    seconds: z.int().min(1).max(31_536_000).optional().describe('Quayside polls at this interval, in seconds.'),
  })
  .refine(({ cron, seconds }) => !cron !== !seconds, 'expected either cron or seconds')
  .refine(({ cron, timezone }) => cron || !timezone, { path: ['timezone'], error: 'can be used only with cron' });

export const deltaSharingSchema = z
  .strictObject({
    config: secret(
      z
        .union([z.string(), z.record(z.string(), z.unknown())], 'expected the profile, as a string or an object')
        .superRefine((config, context) => {
          const [issue] = (config === '*' ? undefined : parseProfile(config).error?.issues) ?? [];
          if (issue) context.addIssue({ code: 'custom', path: issue.path, message: issue.message });
        })
        .describe(
          "Give the content of the provider's profile file, as a string or as an object. The profile must have a " +
            'bearer token, or OAuth client credentials.',
        ),
      { texts: (config) => [secretOf(parseProfile(config).data)] },
    ),
    share: name.describe('The table is in the share with this name.'),
    schema: name.describe('The table is in the schema with this name.'),
    table: name.describe(
      'Quayside reads the table with this name. If you change to another table, Quayside starts from the ' +
        'beginning.',
    ),
    scheduler: schedulerSchema.describe(
      'These settings say when Quayside polls the table. Set either `cron` or `seconds`.',
    ),
    filter: filterSchema
      .optional()
      .describe(
        'Quayside delivers only the days that this filter selects. Without a filter, it delivers the whole table.',
      ),
    on_rewrite: z
      .enum(['hold', 'send', 'skip'])
      .default('hold')
      .describe(
        "If the table's history is not shared, a rewritten file may repeat rows that were already delivered. With " +
          '`hold`, such files wait. With `send`, Quayside delivers them whole. With `skip`, it drops them.',
      ),
    skip_files: z
      .array(z.string())
      .max(10_000)
      .default([])
      .describe(
        'Quayside does not deliver the files with these ids. This works for files that are waiting, held or set ' +
          'aside.',
      ),
  })
  .describe('Quayside polls a Delta Sharing table, and delivers each new parquet file once.');

export type DeltaSharingSettings = z.output<typeof deltaSharingSchema>;

export const nameOfTable = ({ share, schema, table }: DeltaSharingSettings): string => `${share}.${schema}.${table}`;
