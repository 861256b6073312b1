import { readFile } from 'node:fs/promises';
import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding-lite.js';
import { failureOf, QuaysideError } from '../domain/failures.js';

/** The message for a file that a user named, and that cannot be opened. */
export function cannotRead(path: string, error: unknown): string {
  const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
  return `Cannot read ${path}: ${isMissing ? 'there is no such file' : failureOf(error).message}.`;
}

/** Reads a settings file or a key: UTF-8, unless a byte-order mark says otherwise. */
export async function readTextFile(path: string): Promise<string> {
  try {
    const bytes = await readFile(path);
    return new TextDecoder(getBOMEncoding(bytes) ?? 'utf-8', { fatal: true }).decode(bytes);
  } catch (error) {
    const cause = error instanceof TypeError ? new Error('it is not valid UTF-8. Save it as UTF-8') : error;
    throw new QuaysideError('BadConfiguration', cannotRead(path, cause));
  }
}
