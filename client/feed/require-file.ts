import type { Stats } from 'node:fs';
import { access, constants, stat } from 'node:fs/promises';
import { QuaysideError } from '../../domain/failures.js';
import { cannotRead } from '../../formats/text-file.js';

/** Refuses a pipe, because the file is read more than once. */
export async function requireFile(path: string): Promise<Stats> {
  try {
    await access(path, constants.R_OK);
    const stats = await stat(path);
    if (stats.isFile()) return stats;
    throw new Error('it is not a regular file');
  } catch (error) {
    throw new QuaysideError('NotFound', cannotRead(path, error));
  }
}
