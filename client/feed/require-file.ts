import type { Stats } from 'node:fs';
import { access, constants, stat } from 'node:fs/promises';
import { failureOf, QuaysideError } from '../../domain/failures.js';

/** A pipe will not do, since the file is read more than once. */
export async function requireFile(path: string): Promise<Stats> {
  try {
    await access(path, constants.R_OK);
    const stats = await stat(path);
    if (stats.isFile()) return stats;
    throw new Error('it is not a regular file');
  } catch (error) {
    const cause =
      (error as NodeJS.ErrnoException).code === 'ENOENT' ? 'there is no such file' : failureOf(error).message;
    throw new QuaysideError('NotFound', `Cannot read ${path}: ${cause}.`);
  }
}
