import { z } from 'zod';
import { connectionSchema } from '../../connectors/sftp/schema.js';
import { DEFAULT_ROOT } from '../../domain/remote-paths.js';
import { inboundPgpSchema } from '../../platform/pgp/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import { headersSchema } from '../../platform/schemas/headers.js';
import { cronSchema, timezoneSchema } from '../../platform/schemas/timing.js';
import { feedSchema } from './feed-schema.js';

const nameSchema = z
  .string()
  .max(100)
  .regex(
    /^[\p{L}\p{N}_][\p{L}\p{N}_.-]*$/u,
    'a name holds letters, digits, "_", "-" and ".", and starts with neither of the last two',
  );

const text = z.string().min(1);
const globs = z.union([text, z.array(text).min(1)]).transform((given) => [given].flat());

const readySchema = z.strictObject({
  steady_for: durationMs.optional().describe('Take a file only if its size and time stay the same for this long'),
  min_age: durationMs.optional().describe('Leave younger files for a later run'),
  done_file: text
    .optional()
    .describe('Take a file only once this one lies beside it: {name}.done, {stem}.ok, or a fixed name'),
});

const sftpSchema = connectionSchema
  .safeExtend({
    business_unit: nameSchema.optional().describe('Reads <root>/<country>/<business unit>'),
    root: text.optional().describe(`Goes with business_unit; ${DEFAULT_ROOT} by default`),
    directory: text.optional().describe('The directory to read, instead of business_unit'),
    include: globs.optional().describe('Take only the files that match one of these globs'),
    exclude: globs.optional().describe('Leave out the files and folders that match one of these globs'),
    recursive: z.boolean().default(false).describe('Read subfolders too'),
    incremental: z.boolean().default(false).describe('Skip a file whose path, size and time were seen before'),
    ready: readySchema.default({}).describe('How to tell that the partner has finished writing a file'),
    after: z
      .union(
        [z.enum(['keep', 'delete']), z.strictObject({ move: text })],
        'expected keep, delete or { move: <folder> }',
      )
      .default('keep')
      .describe('What becomes of a remote file once it is safe in the bucket'),
  })
  .refine(
    (sftp) => (sftp.business_unit === undefined) !== (sftp.directory === undefined),
    'give either business_unit or directory',
  )
  .refine((sftp) => !(sftp.root && sftp.directory), {
    path: ['root'],
    error: 'root goes with business_unit, not with directory',
  });

const scheduleSchema = z
  .strictObject({
    cron: cronSchema.optional(),
    timezone: timezoneSchema.optional().describe('Of cron; UTC by default'),
    every: durationMs.refine((everyMs) => everyMs >= 1_000, 'expected 1s or more').optional(),
  })
  .refine(({ cron, every }) => (cron === undefined) !== (every === undefined), 'give either cron or every')
  .refine(({ cron, timezone }) => cron || !timezone, { path: ['timezone'], error: 'timezone goes with cron' });

const retrySchema = z.strictObject({
  attempts: z.int().min(1).max(1_000).default(5),
  base_delay: durationMs.prefault('5s').describe('The first wait; each further one is twice as long'),
  max_delay: durationMs.prefault('60s').describe('The longest wait'),
});

/** Durations come out as milliseconds. */
export const sourceSchema = z
  .strictObject({
    sftp: sftpSchema.optional(),
    url: z
      .url({ protocol: /^https?$/, error: 'expected an http or https URL' })
      .optional()
      .describe('One file to fetch, instead of sftp'),
    headers: headersSchema.optional().describe("Sent to the URL's own origin only"),
    pgp: inboundPgpSchema.optional().describe('Decrypts and verifies every file'),
    schedule: scheduleSchema.optional(),
    retry: retrySchema.prefault({}),
    retention: durationMs.optional().describe('How long versions are kept; for ever by default'),
    expect_every: durationMs.optional().describe('Raise an alert if no new version comes for this long'),
    feed: feedSchema.optional().describe('The one feed of this source; only its files are fetched'),
    feeds: z
      .record(nameSchema, feedSchema)
      .optional()
      .describe('Several feeds, by name; other files are kept as they are'),
  })
  .superRefine((source, context) => {
    const refuse = (path: string[], message: string) => context.addIssue({ code: 'custom', path, message });
    if (source.sftp && source.url) refuse(['url'], 'give either sftp or url');
    if (source.headers && !source.url) refuse(['headers'], 'headers go with url');
    if (source.feed && source.feeds) refuse(['feeds'], 'give either feed or feeds');
    if (!source.sftp && !source.url) {
      if (source.schedule) refuse(['schedule'], 'a schedule needs sftp or url');
      if (!source.feed && !source.feeds) refuse([], 'give sftp, url, or a feed for `quayside ingest`');
    } else {
      for (const [name, feed] of Object.entries(source.feeds ?? {})) {
        if (!feed.match) refuse(['feeds', name], 'give match, to say which files belong to this feed');
      }
    }
  });

export const configSchema = z.strictObject({ sources: z.record(nameSchema, sourceSchema) });

export type Source = z.output<typeof sourceSchema> & { name: string };
export type SftpSettings = NonNullable<Source['sftp']>;

/** In quayside.yaml each of these may be given as `<name>_file`: a path whose text is read at `apply`. */
export const FILE_SETTINGS = ['private_key', 'known_hosts', 'verify_key'];
