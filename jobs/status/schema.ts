import { z } from 'zod';
import { firehoseStatusSchema } from '../firehose/reports.js';
import { PLACE_KINDS } from '../sources/schema.js';

const time = z.iso.datetime();
export const failureSchema = z.object({ type: z.string(), message: z.string() });

const problemSchema = z.object({
  kind: z.enum([
    'run_failed',
    'source_waiting',
    'file_overdue',
    'done_file_missing',
    'schedule_missing',
    'forward_failed',
    'load_held',
    'load_failed',
    'load_incomplete',
    'file_out_of_order',
    'target_behind',
    'table_shared',
    'firehose_parked',
    'firehose_lagging',
    'files_held',
    'input_failing',
    'store_unwritable',
    'config_unreadable',
    'temporal_down',
    'no_worker',
    'alerts_failing',
    'notify_failing',
  ]),
  about: z.enum(['source', 'feed', 'firehose', 'system']),
  subject: z.string().describe('This is the name of the source or the feed, or the id of the firehose.'),
  label: z.string().describe('This is the name under which the subject is shown to people.'),
  title: z.string(),
  message: z.string().describe('The message gives the cause, and says what to do. It may quote text from a partner.'),
});

const retryFields = {
  failure: failureSchema,
  attempt: z.int().describe('This attempt failed last. Attempts count from 1.'),
  max_attempts: z.int().optional().describe('The work stops after this many attempts.'),
  since: time.optional().describe('The first of these attempts failed at this time.'),
  next_try: time.optional().describe('If this time has passed, the next attempt is running or waits for its turn.'),
};

const retrySchema = problemSchema
  .pick({ about: true, subject: true, label: true })
  .extend({ work: z.enum(['pull', 'load', 'delivery', 'input']), ...retryFields });

const changeCountsSchema = z.object({ created: z.int(), updated: z.int(), deleted: z.int() });

const runSchema = z.object({
  run_id: z.string(),
  started: time,
  url: z.string().optional().describe('This URL shows the run in the Temporal UI, while Temporal has it.'),
});

const endedRunSchema = runSchema.extend({
  finished: time,
  attempts: z.int(),
  files: z.int(),
  bytes: z.int(),
  versions: z.int(),
  not_ready: z.int().optional().describe('`ready` left this many files for a later run.'),
  failure: failureSchema.optional(),
});

const sourceStatusSchema = z.object({
  name: z.string(),
  kind: z.enum([...PLACE_KINDS, 'ingest']),
  schedule: z
    .object({
      when: z.string(),
      state: z
        .enum(['active', 'paused', 'missing', 'unknown'])
        .describe('The state is `unknown` if Temporal does not answer.'),
      next: time.optional(),
    })
    .optional(),
  running: runSchema
    .extend({
      attempt: z.int().optional(),
      files: z.int().optional(),
      total_files: z.int().optional(),
      retry: z.object(retryFields).optional().describe('An attempt of this run has failed.'),
    })
    .optional(),
  waiting: z
    .object({ since: time, failure: failureSchema })
    .optional()
    .describe('The run is waiting for a server that has answered no job since this time.'),
  last_run: endedRunSchema.optional(),
  failed_run: endedRunSchema.optional().describe('This run failed, and all runs since were cancelled.'),
  unmarked: z
    .object({ path: z.string(), marker: z.string(), since: time })
    .optional()
    .describe('This file waits for its done-file. A run first found it waiting at this time.'),
  forward: z
    .array(
      z.object({
        firehose: z.string(),
        waiting: z.int().describe('This many files are not in the outbox of the firehose yet.'),
        oldest: time.optional(),
        failure: failureSchema.optional(),
      }),
    )
    .optional()
    .describe('The source forwards files to these firehoses.'),
  last_success: time.optional(),
  last_version: time.optional().describe('The last new file arrived at this time.'),
  expected_by: time.optional().describe('After this time, the next file is overdue according to `expect_every`.'),
});

export const outcomeSchema = z.object({
  at: time,
  finished: time,
  kind: z
    .enum(['version', 'retry', 'pull'])
    .describe(
      'With `version`, a version was processed. With `retry`, records were sent again. With `pull`, a pull ' +
        'failed.',
    ),
  records: z.int(),
  created: z.int(),
  updated: z.int(),
  deleted: z.int(),
  errors: z.int(),
  refused: z.int(),
  superseded: z
    .boolean()
    .optional()
    .describe('With `true`, the version is kept only in history, because the feed already has a newer version.'),
  skipped: z
    .boolean()
    .optional()
    .describe('With `true`, the version blocked later versions until it was dismissed or corrected.'),
  outdated: z
    .int()
    .optional()
    .describe('This many records of a late file were not loaded, because a newer file had already set them.'),
  sent: z
    .boolean()
    .optional()
    .describe('Under `records: all`, this is `false` if the records were not sent, because they had been before.'),
  left_out: z
    .array(z.string())
    .optional()
    .describe('These fields were not loaded, because your table has no column for them.'),
  failure: failureSchema.optional(),
});

export const gapSchema = z.object({ at: time, file: z.string().optional(), failure: failureSchema });

const feedStatusSchema = z.object({
  name: z.string(),
  source: z.string(),
  url: z.string().optional().describe('This URL shows the feed in the Temporal UI, while Temporal has a run of it.'),
  outcomes: z.array(outcomeSchema).describe('These are the last 30 outcomes, oldest first.'),
  last_24h: changeCountsSchema.describe('These are the changes of all loads that finished in the last 24 hours.'),
  loaded: z.object({ at: time, records: z.int(), refused: z.int(), refusal: failureSchema.optional() }).optional(),
  held: z
    .object({ at: time, failure: failureSchema })
    .optional()
    .describe('This is the newest version that a guard holds.'),
  waiting: gapSchema.optional().describe('This version is unreadable or held, and later versions wait for it.'),
  waits_for: z
    .object({ feed: z.string(), failure: failureSchema.optional() })
    .optional()
    .describe('The pending versions wait for this feed, because of `needs`. With `failure`, that feed has a problem.'),
  gaps: z.array(gapSchema).describe('These versions are not fully loaded, and have not been corrected or dismissed.'),
  target: z
    .object({ state: z.enum(['ok', 'behind', 'unknown']), reason: z.string().optional() })
    .optional()
    .describe(
      'This field says whether the target still has the loaded records. The state is `unknown` if Quayside ' +
        'cannot check the table. The field is absent during a load.',
    ),
  shares_table_with: z
    .array(z.string())
    .optional()
    .describe("These other feeds load the same table, and could change this feed's rows."),
  failing: z
    .object({
      at: time,
      file: z.string().optional(),
      ...retryFields,
      next_try: time,
      stopped: z.boolean(),
      records: z.int().optional(),
      changes: changeCountsSchema
        .optional()
        .describe('The load has these changes. They are absent if it failed before the comparison.'),
      sent: z.int().optional().describe('The target has answered this many of the changes.'),
    })
    .optional()
    .describe(
      'The load of this version is failing, and later versions wait for it. `stopped` is `true` if all attempts ' +
        'are used up, or if the target refused the load.',
    ),
  pending: z.int().describe('This many versions are waiting to be loaded.'),
  oldest_pending: time.optional(),
});

export const statusSchema = z.object({
  at: time,
  problems: z
    .array(problemSchema)
    .describe('Each problem needs attention from a person. The list is empty when all is well.'),
  retrying: z
    .array(retrySchema)
    .describe('This work has failed, and will be tried again by itself. It may also be a problem.'),
  sources: z.array(sourceStatusSchema),
  feeds: z.array(feedStatusSchema).describe('These are the feeds that the sources declare.'),
  firehoses: z.array(
    firehoseStatusSchema.extend({
      url: z
        .string()
        .optional()
        .describe('This URL shows the deliveries of the firehose in the Temporal UI, while Temporal has one.'),
    }),
  ),
});

export type Problem = z.output<typeof problemSchema>;
export type Retry = z.output<typeof retrySchema>;
export type SourceStatus = z.output<typeof sourceStatusSchema>;
export type OutcomeReport = z.output<typeof outcomeSchema>;
export type FeedReport = z.output<typeof feedStatusSchema>;
export type Status = z.output<typeof statusSchema>;
/** What the problems and the retries are found in. */
export type Facts = Omit<Status, 'problems' | 'retrying'>;
export type FirehoseReport = Status['firehoses'][number];
