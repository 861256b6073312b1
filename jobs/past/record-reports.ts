import { z } from 'zod';

const record = z.record(z.string(), z.unknown());
const key = z.record(z.string(), z.string());

const recordChangeSchema = z.object({
  at: z.iso.datetime().describe("The version's time, or that of a retry or a reload."),
  file: z.string().nullable().describe("The version's file. A retry or a reload that has no version has none."),
  replay_of: z.iso.datetime().optional().describe('For a replay or a roll-back, the version that was received.'),
  change: z
    .enum(['created', 'updated', 'deleted', 'reloaded', 'bad_row'])
    .describe('`reloaded`: it was sent again, unchanged. `bad_row`: its row was left out, and is in `after`.'),
  before: record.nullable(),
  after: record.nullable(),
  changed: z.array(z.string()).describe('For an update, the top-level fields that differ.'),
  refused: z.boolean().describe('The target refused this change, so the record stayed as it was.'),
  reason: z.string().optional().describe('Why the change was refused, or the row was bad.'),
});

export const recordLifeSchema = z.object({
  feed: z.string(),
  key,
  state: z
    .enum(['exists', 'deleted', 'never_loaded', 'not_found'])
    .describe('`not_found`: the history that could be searched does not have it, and that history is not whole.'),
  record: record.nullable().describe('The record as it is now. An ignored field may have changed since.'),
  changes: z.array(recordChangeSchema).describe('Oldest first.'),
  more: z.boolean().describe('`limit` has left out earlier changes.'),
  whole: z.boolean().describe('No part of history is missing. If one is, `notes` says why.'),
  notes: z.array(z.string()).describe('What the answer lacks, and why.'),
  similar: z.array(key).describe('Keys that differ only in letter case, spaces, or the spelling of a number.'),
});

export type RecordChange = z.output<typeof recordChangeSchema>;
export type RecordLife = z.output<typeof recordLifeSchema>;
