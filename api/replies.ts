import { z } from 'zod';
import { failureSchema, gapSchema, outcomeSchema } from '../jobs/status/schema.js';

const time = z.iso.datetime();

export const runReportSchema = z.object({
  id: z.string().describe("The workflow's id."),
  run_id: z.string().optional().describe('The run that was started.'),
  started: z.boolean().describe('False if a pull was running already. The report is then about that one.'),
  state: z.enum(['running', 'succeeded', 'failed']).describe('running: nobody waited, or the wait is over.'),
  failure: failureSchema.optional().describe("The pull's, or else that of the first feed that failed."),
  pulled: z.object({ files: z.int(), bytes: z.int(), versions: z.int() }).optional(),
  outcomes: z.array(outcomeSchema.extend({ feed: z.string() })),
});

export const sourceFilesSchema = z.object({
  total: z.int(),
  files: z
    .array(z.object({ feed: z.string(), at: time, name: z.string() }))
    .describe("Each feed's latest file, declared or not; the newest first."),
});

export const dismissalSchema = z.object({
  feed: z.string(),
  dismissed: z.array(gapSchema),
  refused: z.int().describe('How many refused records are no longer tried.'),
});

export type Dismissal = z.output<typeof dismissalSchema>;
export type RunReport = z.output<typeof runReportSchema>;
export type RunStart = Pick<RunReport, 'id' | 'run_id' | 'started'>;
export type { Version } from '../jobs/past/version-reports.js';
export type SourceFiles = z.output<typeof sourceFilesSchema>;
