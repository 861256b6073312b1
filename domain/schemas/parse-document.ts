import type { z } from 'zod';
import { QuaysideError } from '../failures.js';

const MOST_ISSUES = 10;

/** Throws `BadConfiguration`, naming each field at fault. */
export function parseDocument<Schema extends z.ZodType>(schema: Schema, document: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(document, {
    error: ({ code, input }) => (code === 'invalid_type' && input === undefined ? 'is required' : undefined),
  });
  if (!error) return data;
  const faults = error.issues.flatMap((issue) =>
    issue.code === 'unrecognized_keys'
      ? issue.keys.map((key) => `${[...issue.path, key].join('.')}: is not a known field`)
      : `${issue.path.join('.') || 'the body'}: ${issue.message}`,
  );
  throw new QuaysideError('BadConfiguration', `${faults.slice(0, MOST_ISSUES).join('; ')}.`);
}
