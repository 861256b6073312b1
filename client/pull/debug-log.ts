import { open } from 'node:fs/promises';
import { finished } from 'node:stream/promises';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';

/** Runs `work` with a function that appends the trace of a session to the file, if one is named. */
export async function withDebugLog<T>(
  path: string | undefined,
  work: (trace?: (line: string) => void) => Promise<T>,
): Promise<T> {
  if (path === undefined) return work();
  const file = await open(path, 'a', 0o600).catch((error: unknown) => {
    throw new QuaysideError('BadConfiguration', `Cannot write the debug log: ${failureOf(error).message}`);
  });
  const stream = file.createWriteStream();
  try {
    return await work((line) => stream.writable && stream.write(`${new Date().toISOString()} ${redact(line)}\n`));
  } finally {
    await finished(stream.end());
  }
}
