import { z } from 'zod';
import { secret } from '../../platform/schemas/secrets.js';
import { cronSchema, timezoneSchema } from '../../platform/schemas/timing.js';

const profileSchema = z.object(
  {
    shareCredentialsVersion: z.literal([1, 2], 'expected 1 or 2'),
    type: z.literal('bearer_token', 'only profiles with a bearer token are supported, not OAuth or basic').optional(),
    endpoint: z
      .url({ protocol: /^https?$/, error: 'expected an https:// URL' })
      .refine((url) => !/^[^/]*\/\/[^/]*@|[?#]/.test(url), 'must hold no login and no query'),
    bearerToken: z.string('is missing').regex(/^[!-~]+$/, 'expected a token with no spaces or line ends'),
    expirationTime: z.string().nullish(),
  },
  'expected the content of the profile file, which is a JSON object',
);

export type Profile = z.output<typeof profileSchema>;

/** The parser's own message is dropped, since it would quote the token. */
export function parseProfile(config: unknown): z.ZodSafeParseResult<Profile> {
  try {
    return profileSchema.safeParse(typeof config === 'string' ? JSON.parse(config.trim()) : config);
  } catch {
    return profileSchema.safeParse(undefined);
  }
}

const name = z
  .string()
  .regex(/^(?!\.\.?$)[^\p{Cc} /]{1,255}$/u, 'expected a name of up to 255 characters, with no space or slash');
const day = z.strictObject({ date_value: z.iso.date('expected a date such as 2027-01-01') });

const filterSchema = z
  .strictObject({
    date_field_name: z.string().min(1).describe('The partition column that gives the date.'),
    since_datetime_value: day.optional().describe('The first day to take.'),
    until_datetime_value: day.optional().describe('The first day to leave out.'),
  })
  .refine(
    ({ since_datetime_value: since, until_datetime_value: until }) =>
      !since || !until || since.date_value < until.date_value,
    { path: ['until_datetime_value'], error: 'must be after since_datetime_value: it is the first day left out' },
  );

const schedulerSchema = z
  .strictObject({
    cron: cronSchema.optional().describe('When to poll.'),
    timezone: timezoneSchema.optional().describe('Of cron. By default UTC.'),
    seconds: z.int().min(1).max(31_536_000).optional().describe('How often to poll.'),
  })
  .refine(({ cron, seconds }) => !cron !== !seconds, 'expected either cron or seconds')
  .refine(({ cron, timezone }) => cron || !timezone, { path: ['timezone'], error: 'goes with cron only' });

export const deltaSharingSchema = z.strictObject({
  config: secret(
    z
      .union([z.string(), z.record(z.string(), z.unknown())], 'expected the profile, as a string or an object')
      .superRefine((config, context) => {
        const [issue] = (config === '*' ? undefined : parseProfile(config).error?.issues) ?? [];
        if (issue) context.addIssue({ code: 'custom', path: issue.path, message: issue.message });
      }),
    { texts: (config) => [parseProfile(config).data?.bearerToken] },
  ).describe("The content of the provider's profile file, as a string or an object."),
  share: name,
  schema: name,
  table: name,
  scheduler: schedulerSchema,
  filter: filterSchema.optional(),
  on_rewrite: z
    .enum(['hold', 'send', 'skip'])
    .default('hold')
    .describe('What to do with files that may repeat rows already sent, where the history is not shared.'),
  skip_files: z.array(z.string()).max(10_000).default([]).describe('The ids of files that are not to be sent.'),
});

export type DeltaSharingSettings = z.output<typeof deltaSharingSchema>;

export const nameOfTable = ({ share, schema, table }: DeltaSharingSettings): string => `${share}.${schema}.${table}`;
