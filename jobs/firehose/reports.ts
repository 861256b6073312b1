import { z } from 'zod';

const time = z.iso.datetime();
const failure = z.object({ type: z.string(), message: z.string() });

export const fileReportSchema = z.object({
  number: z.int().describe("Counts the firehose's files from 1."),
  path: z.string(),
  provisional: z
    .boolean()
    .optional()
    .describe('It has no name on the server yet. If `path` is taken, it gets another.'),
  path_if_taken: z.string().optional().describe("That other name, for a resend's copy."),
  state: z.enum(['waiting', 'delivered', 'unconfirmed', 'set_aside', 'dismissed']),
  bytes: z.int(),
  sha256: z.string().optional().describe('Of the bytes as sent, after gzip and PGP. Absent if 0.1.0 made the file.'),
  rows: z.int().optional().describe('Absent for a file that was delivered as it came.'),
  at: time.describe('When it came into this state.'),
  reason: z.string().optional().describe('Why it was set aside.'),
  dropped_fields: z.array(z.string()).optional().describe('Up to 20 of the fields that got no column.'),
  copy_of: z.int().optional().describe("For a resend's copy, the number of the first file with these bytes."),
  resent_by: z.string().optional().describe('Who asked for the copy, as the event log names them.'),
  feed: z.string().optional().describe('Whose version was forwarded, or sent with `records: all`.'),
  version: time.optional(),
});

export const resendReportSchema = fileReportSchema.extend({
  already_waiting: z.boolean().describe('This copy was waiting already, so no other was made.'),
});

export const fileQuerySchema = z.strictObject({
  since: z
    .string()
    .optional()
    .describe('Leaves out what was settled before this time, in ISO 8601, or before this long ago, such as 7d.'),
  name: z.string().min(1).max(1_000).optional().describe('A glob for the name, or for the path if it has a slash.'),
  search: z
    .string()
    .max(1_000)
    .optional()
    .describe("Any part of the path, in which `*` stands for any text, or the file's number or SHA-256."),
  state: fileReportSchema.shape.state.optional(),
  before: z.coerce.number<number>().int().min(1).optional().describe('Leaves out the files from this number on.'),
  limit: z.coerce.number<number>().int().min(1).max(1_000).default(100),
});

const listedFileSchema = fileReportSchema.extend({
  available: z.boolean().describe('Whether its bytes are in the bucket, to download or to resend.'),
});

export const filePageSchema = z.object({
  files: z.array(listedFileSchema).describe('The highest number first.'),
  before: z.int().optional().describe('Pass it to read older files. Absent on the last page.'),
});

export const fileStartSchema = z.object({
  kind: z.enum(['text', 'encrypted', 'binary']),
  text: z.string().describe('Its first lines, with gzip undone. Empty unless it is text.'),
  has_more: z.boolean(),
});

const heldFile = z.object({ id: z.string(), partition: z.string(), reason: z.string() });

const runSchema = z.object({
  number: z.int().describe("Counts the firehose's runs from 1."),
  time: time.describe('Its scheduled time, or when it was asked for.'),
  manual: z.boolean(),
  from: time.optional().describe('`:from`. Absent for the beginning of time.'),
  to: time.optional().describe('`:to`. Absent if the query has none.'),
  sealed: time.describe('When its files went to the outbox.'),
  rows: z.int(),
  files: z.int(),
});

const inputStatusSchema = z.object({
  table: z.string().describe('The shared table, or the database.'),
  state: z
    .enum(['ok', 'retrying', 'parked', 'incomplete'])
    .describe(
      "parked: the input is not asked until a PUT, a retry, or a query's next run. " +
        'incomplete: some files are held or set aside.',
    ),
  problem: z
    .object({ failure, since: time.optional(), attempts: z.int().optional(), next_try: time.optional() })
    .optional(),
  last_poll: time.optional().describe('When the input was last polled.'),
  version: z.int().optional().describe('Of the table, as last seen.'),
  history_shared: z.boolean().optional(),
  files_taken: z.int().describe('Parquet files that have gone to the outbox.'),
  files_waiting: z.int(),
  held_count: z.int(),
  set_aside_count: z.int(),
  held: z.array(heldFile).describe('Up to 100 files that may repeat rows already sent.'),
  set_aside: z.array(heldFile).describe('Up to 100 files that could not be fetched or read.'),
  runs: z
    .object({
      last: runSchema.optional(),
      recent: z.array(runSchema).describe('The last 10 that gave all their rows, newest first.'),
      next: time.optional().describe('The next scheduled time.'),
      due: z.boolean().describe('A run is due, and has not yet made its files.'),
      waiting: z
        .object({ for: z.string(), since: time.describe('When it could have started, at the earliest.') })
        .optional(),
    })
    .optional()
    .describe('Only for a query.'),
});

export const firehoseStatusSchema = z.object({
  id: z.string(),
  name: z.string().optional(),
  target: z.string(),
  path: z.string(),
  period: z.string(),
  deleted: z.boolean().describe('It takes no messages, and is kept until all it accepted is delivered.'),
  state: z
    .enum(['ok', 'retrying', 'stalled', 'parked', 'blocked'])
    .describe(
      'stalled: files wait and nothing moves, though no try has failed. ' +
        'parked: no login is tried until a PUT or a retry. blocked: messages cannot be made into files.',
    ),
  problem: z
    .object({ failure, since: time.optional(), attempts: z.int().optional(), next_try: time.optional() })
    .optional(),
  window: z
    .object({ start: time, end: time, messages: z.int(), bytes: z.int() })
    .describe('The open window. Repeated requests count until it is sealed.'),
  backlog: z
    .object({
      files: z.int(),
      bytes: z.int(),
      unsealed_messages: z.int(),
      oldest: time.optional(),
      stalled_since: time.optional().describe('Set once no file and no byte has gone out for QUAYSIDE_PROGRESS_LIMIT.'),
    })
    .describe('What is due and not yet delivered, and since when.'),
  partial_counts: z.boolean().optional().describe('More waits than a status counts: window and backlog are too low.'),
  set_aside_count: z.int(),
  unconfirmed_count: z.int(),
  waiting: z.array(fileReportSchema).describe('The newest 20 files in the outbox.'),
  set_aside: z.array(fileReportSchema).describe('The newest 100.'),
  unconfirmed: z.array(fileReportSchema).describe('The newest 100.'),
  recent: z.array(fileReportSchema).describe('The last 20 that were delivered, newest first.'),
  totals: z.object({ files: z.int(), rows: z.int(), bytes: z.int() }).describe('Delivered since it was created.'),
  input: inputStatusSchema.optional(),
});

export const flushReportSchema = z.object({
  state: z
    .enum(['delivered', 'incomplete', 'waiting', 'parked', 'blocked'])
    .describe('incomplete: some files were set aside or are unconfirmed. waiting: the time ran out; delivery goes on.'),
  failure: failure.optional(),
  since: time.optional().describe('When the failures began.'),
  attempts: z.int().optional().describe('How many have failed in a row.'),
  next_try: time.optional(),
  delivered_count: z.int(),
  files: z.array(fileReportSchema).describe('The last of the delivered files, and those that were not delivered.'),
});

export const runReportSchema = flushReportSchema.extend({
  state: z
    .enum([...flushReportSchema.shape.state.options, 'failed'])
    .describe('As for a flush. failed: the query failed, and nothing was sent.'),
  run: runSchema.optional().describe('Absent until the query has given all its rows.'),
  waiting_for: z.string().optional().describe('Why the query has not started.'),
});

export const checkReportSchema = z.object({
  host_key: z.object({ type: z.string(), fingerprint: z.string() }).optional().describe('Of an SSH server.'),
  steps: z.array(z.string()).describe('What was tried, all of which worked.'),
  left_behind: z.string().optional().describe('The path of the empty test file, if the key may not delete it.'),
  warning: z.string().optional().describe('What a query may miss or repeat.'),
});

export const previewReportSchema = z.object({
  origin: z.enum(['input', 'messages', 'feed', 'sample']).describe('Where the rows come from.'),
  path: z.string().describe('The name that the file would get, unless it is taken or the file has parts.'),
  rows: z.int().describe('How many rows are shown. A trailer counts only these.'),
  has_more: z.boolean().describe('Whether the file would have more rows.'),
  would_send: z.boolean().describe('False if there are no rows, and when_empty is skip.'),
  extension: z.string(),
  text: z.string().describe('The file as text. A workbook or a Parquet file is shown as CSV.'),
  content: z.string().describe("The file's bytes in Base64, before gzip and PGP."),
});

export type PreviewReport = z.output<typeof previewReportSchema>;
export type FileReport = z.output<typeof fileReportSchema>;
export type ResendReport = z.output<typeof resendReportSchema>;
export type ListedFile = z.output<typeof listedFileSchema>;
export type FileQuery = z.input<typeof fileQuerySchema>;
export type FilePage = z.output<typeof filePageSchema>;
export type FileStart = z.output<typeof fileStartSchema>;
export type FirehoseStatus = z.output<typeof firehoseStatusSchema>;
export type FlushReport = z.output<typeof flushReportSchema>;
export type RunReport = z.output<typeof runReportSchema>;
export type RunSummary = z.output<typeof runSchema>;
export type CheckReport = z.output<typeof checkReportSchema>;
export type InputStatus = z.output<typeof inputStatusSchema>;
