import { z } from 'zod';

const entriesSchema = z.object({
  entries: z.array(z.record(z.string(), z.unknown())).describe('The first entries of the result file, as written.'),
  more: z.boolean(),
});

export const changesSchema = z.object({
  created: entriesSchema,
  updated: entriesSchema,
  deleted: entriesSchema,
  error: entriesSchema,
});

export type Changes = z.output<typeof changesSchema>;
