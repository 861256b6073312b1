import { failureOf } from '../domain/failures.js';

/** The message for a file that a user named, and that cannot be opened. */
export function cannotRead(path: string, error: unknown): string {
  const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
  return `Cannot read ${path}: ${isMissing ? 'there is no such file' : failureOf(error).message}.`;
}
