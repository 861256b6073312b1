import { z } from 'zod';
import { firehoseStatusSchema } from '../firehose/reports.js';
import { PLACE_KINDS } from '../sources/schema.js';

const time = z.iso.datetime();
export const failureSchema = z.object({ type: z.string(), message: z.string() });

export const problemSchema = z.object({
  kind: z.enum([
    'run_failed',
    'source_waiting',
    'file_overdue',
    'schedule_missing',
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
  ]),
  about: z.enum(['source', 'feed', 'firehose', 'system']),
  subject: z.string().describe("The source's or feed's name, or the firehose's id."),
  label: z.string().describe('What people call the subject.'),
  title: z.string(),
  message: z.string().describe("The cause, and what to do. It may quote a partner's text."),
});

const runSchema = z.object({
  run_id: z.string(),
  started: time,
  url: z.string().optional().describe('In the Temporal UI.'),
});

export const sourceStatusSchema = z.object({
  name: z.string(),
  kind: z.enum([...PLACE_KINDS, 'ingest']),
  schedule: z
    .object({
      when: z.string(),
      state: z.enum(['active', 'paused', 'missing', 'unknown']).describe('unknown: Temporal does not answer.'),
      next: time.optional(),
    })
    .optional(),
  running: runSchema
    .extend({ attempt: z.int().optional(), files: z.int().optional(), total_files: z.int().optional() })
    .optional(),
  waiting: z
    .object({ since: time, failure: failureSchema })
    .optional()
    .describe('Its run waits for a server that has answered nobody since then.'),
  last_run: runSchema
    .extend({
      finished: time,
      attempts: z.int(),
      files: z.int(),
      bytes: z.int(),
      versions: z.int(),
      failure: failureSchema.optional(),
    })
    .optional(),
  last_success: time.optional(),
  last_version: time.optional().describe('When a new file last came.'),
  expected_by: time.optional().describe('When the next one is overdue, by expect_every.'),
});

export const outcomeSchema = z.object({
  at: time,
  finished: time,
  kind: z.enum(['version', 'retry', 'pull']).describe('retry: records were sent again. pull: a pull failed.'),
  records: z.int(),
  created: z.int(),
  updated: z.int(),
  deleted: z.int(),
  errors: z.int(),
  refused: z.int(),
  superseded: z.boolean().optional().describe('Kept in history only, since a newer version stands.'),
  skipped: z.boolean().optional().describe('It held up later versions, until it was dismissed or corrected.'),
  outdated: z.int().optional().describe('Records of a late file that were left as a newer file set them.'),
  left_out: z.array(z.string()).optional().describe('The fields that your table has no column for.'),
  failure: failureSchema.optional(),
});

export const gapSchema = z.object({ at: time, file: z.string().optional(), failure: failureSchema });

export const feedStatusSchema = z.object({
  name: z.string(),
  source: z.string(),
  url: z.string().optional().describe('In the Temporal UI.'),
  outcomes: z.array(outcomeSchema).describe('The last 30, oldest first.'),
  loaded: z.object({ at: time, records: z.int(), refused: z.int(), refusal: failureSchema.optional() }).optional(),
  held: z.object({ at: time, failure: failureSchema }).optional().describe('The newest version that a guard holds.'),
  waiting: gapSchema.optional().describe('Later versions wait behind this one, which is unreadable or held.'),
  gaps: z.array(gapSchema).describe('The versions that are not loaded in full, and not mended or dismissed.'),
  target: z
    .object({ state: z.enum(['ok', 'behind', 'unknown']), reason: z.string().optional() })
    .optional()
    .describe('Whether it holds what was loaded. unknown: its table cannot be looked at. Absent during a load.'),
  shares_table_with: z.array(z.string()).optional().describe('Other feeds that load its table, without `shared`.'),
  failing: z
    .object({ at: time, failure: failureSchema, since: time.optional(), next_try: time, stopped: z.boolean() })
    .optional()
    .describe('Later versions wait behind this one. stopped: its attempts are used up, or it was refused.'),
  pending: z.int().describe('How many versions are still to be loaded.'),
  oldest_pending: time.optional(),
});

export const statusSchema = z.object({
  at: time,
  problems: z.array(problemSchema).describe('Whatever needs a person. Empty when all is well.'),
  sources: z.array(sourceStatusSchema),
  feeds: z.array(feedStatusSchema).describe('The declared feeds.'),
  firehoses: z.array(
    firehoseStatusSchema.extend({ url: z.string().optional().describe('Its deliveries, in the Temporal UI.') }),
  ),
});

export type Problem = z.output<typeof problemSchema>;
export type SourceStatus = z.output<typeof sourceStatusSchema>;
export type OutcomeReport = z.output<typeof outcomeSchema>;
export type FeedReport = z.output<typeof feedStatusSchema>;
export type Status = z.output<typeof statusSchema>;
export type FirehoseReport = Status['firehoses'][number];
