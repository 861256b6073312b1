import { z } from 'zod';
import type { ResultKind } from '../../domain/layout.js';

const entriesSchema = z.object({
  entries: z.array(z.record(z.string(), z.unknown())).describe('One page of the result file, as written.'),
  more: z.boolean().describe('There is a next page. It starts at `offset` plus the number of entries here.'),
  total: z.int().describe('All the entries of this kind, whatever `search` finds.'),
});

export const changesSchema = z.object({
  created: entriesSchema,
  updated: entriesSchema,
  deleted: entriesSchema,
  error: entriesSchema,
  key: z.array(z.string()).describe("The fields of the feed's present key."),
});

export const diffSchema = changesSchema.extend({
  from: z.iso.datetime().nullable().describe('Null if the feed has loaded nothing yet.'),
  to: z.iso.datetime(),
  notes: z.array(z.string()).describe('What a reader must know to understand the changes.'),
});

export type Changes = z.output<typeof changesSchema>;
export type Diff = z.output<typeof diffSchema>;

export interface PageChoice {
  /** Only this kind gets entries. By default all do. */
  kind?: ResultKind;
  /** How many entries of each kind to pass over. With `search`, only those that match count. */
  offset?: number;
  /** 50 by default, and 1,000 at most. A page of very large entries has fewer. */
  limit?: number;
  /** Only the entries that have this text in a value, in any letter case. */
  search?: string;
}

export interface DiffChoice<Time = Date | string> {
  /** The version that was current at this time. By default, what the feed has loaded. */
  from?: Time;
  /** By default the held version, or else the newest. */
  to?: Time;
}
