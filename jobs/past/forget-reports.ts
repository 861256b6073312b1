import { z } from 'zod';
import { KEEP_REASONS, type KeepReason } from '../../domain/keep-reasons.js';

const versionSchema = z.object({
  at: z.iso.datetime(),
  name: z.string().optional().describe('Absent if it has no raw file, like the results of a retry or a failed pull.'),
  stages: z.array(z.enum(['raw', 'json', 'result'])),
  bytes: z.int(),
});

export const forgetReportSchema = z.object({
  feed: z.string(),
  before: z.iso.datetime(),
  dry_run: z.boolean(),
  removed: z.array(versionSchema).describe('What was removed, or in a dry run what would be. Oldest first.'),
  kept: z
    .array(versionSchema.extend({ reason: z.enum(Object.keys(KEEP_REASONS) as KeepReason[]) }))
    .describe('What is as old, and still needed. A version that keeps only one stage is in both lists.'),
});

export type ForgetReport = z.output<typeof forgetReportSchema>;
