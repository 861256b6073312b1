import type { z } from 'zod';
import { QuaysideError } from '../failures.js';
import { hintFor } from './known-settings.js';

const MOST_ISSUES = 10;

/** Throws `BadConfiguration`, naming each field at fault. */
export function parseDocument<Schema extends z.ZodType>(schema: Schema, document: unknown): z.output<Schema> {
  const { data, error } = schema.safeParse(document, {
    error: ({ code, input }) => (code === 'invalid_type' && input === undefined ? 'is required' : undefined),
  });
  if (!error) return data;
  const faults = error.issues.flatMap((issue): { path: PropertyKey[]; message?: string }[] =>
    issue.code === 'unrecognized_keys' ? issue.keys.map((key) => ({ path: [...issue.path, key] })) : [issue],
  );
  const told = faults.slice(0, MOST_ISSUES).map(({ path, message }) => {
    const hint = message ? undefined : hintFor(schema, path);
    return `${path.join('.') || 'the body'}: ${message ?? 'is not a known field'}${hint ? ` (${hint})` : ''}`;
  });
  throw new QuaysideError('BadConfiguration', `${told.join('; ')}.`);
}
