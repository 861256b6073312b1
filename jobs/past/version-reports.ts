import { z } from 'zod';
import { RESULT_KINDS } from '../../domain/layout.js';
import { ORIGINS } from '../history/versions.js';

const time = z.iso.datetime();

const arrivalSchema = z.object({
  at: time,
  name: z.string(),
  size: z.int(),
  sha256: z.string(),
  origin: z
    .enum(ORIGINS)
    .optional()
    .describe('copy: a new feed started from the newest version of its sibling. Release 0.1.0 recorded no origin.'),
  replay_of: time.optional().describe('For a replay, the version that was first received.'),
  by: z.string().optional().describe('Who asked for the pull, the ingest or the replay, as in the event log.'),
  modified: time.optional().describe("The file's modification time at the partner."),
});

const count = z.int();

export const versionSchema = arrivalSchema.extend({
  state: z
    .enum([
      'loaded',
      'partly_loaded',
      'held',
      'unreadable',
      'late',
      'skipped',
      'waiting',
      'failing',
      'stored',
      'processed',
    ])
    .describe(
      'What became of it. stored: it was never read as records. processed: release 0.1.0 read it, changed nothing, and did not record why.',
    ),
  failure: z
    .object({ type: z.string(), message: z.string().optional() })
    .optional()
    .describe("Why it is not loaded in full. An older version has its message only in the stage 'error'."),
  counts: z
    .object({ records: count.optional(), created: count, updated: count, deleted: count, errors: count })
    .optional(),
  stages: z.array(z.enum(['raw', 'json', ...RESULT_KINDS])).describe('Those that can be downloaded.'),
});

export const receivedFilesSchema = z.object({
  files: z.array(arrivalSchema.extend({ feed: z.string() })).describe('The newest first.'),
  next: z.string().optional().describe('Pass it as `after` to go on. Without it, there are no more.'),
});

export type Arrival = z.output<typeof arrivalSchema>;
export type Version = z.output<typeof versionSchema>;
export type ReceivedFiles = z.output<typeof receivedFilesSchema>;
