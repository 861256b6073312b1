import { posix } from 'node:path';
import type { SftpSession } from '../../adapters/sftp/session-types.js';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { isProvablySameFile, type ListedFile } from '../../domain/pull/choose-files.js';
import { joinRemote } from '../../domain/pull/directories.js';
import type { SftpSettings } from '../../domain/schemas/source.js';
import { archiveOf } from './list-source.js';

/**
 * Gives the function that deletes or moves a remote file, as `after` says. Call it only for a file that is safe in the
 * bucket. It resolves to false, and leaves the file, if the partner has replaced it since it was listed.
 */
export function afterFetch(
  session: SftpSession,
  sftp: SftpSettings,
  directory: string,
): (file: ListedFile) => Promise<boolean> {
  const archive = archiveOf(sftp, directory);
  const folders = new Map<string, Promise<void>>();

  /** An archived file is never replaced: a second one of the name gets the time added. */
  async function freeTarget(wanted: string): Promise<string> {
    const { dir, name, ext } = posix.parse(wanted);
    if (!folders.has(dir)) folders.set(dir, session.makeDirectories(dir));
    await folders.get(dir);
    let target = wanted;
    for (let nowMs = Date.now(); await session.stat(target); nowMs += 1_000) {
      target = posix.join(dir, `${name}-${timestampOf(nowMs).replace(/[-:]/g, '')}${ext}`);
    }
    return target;
  }

  return async (file) => {
    const path = joinRemote(directory, file.path);
    try {
      const target = archive && (await freeTarget(joinRemote(archive, file.path)));
      const now = await session.stat(path);
      if (!now) return true;
      if (!isProvablySameFile(file, now)) return false;
      await (target ? session.rename(path, target) : session.remove(path));
      return true;
    } catch (error) {
      if (!isFailure(error, 'FileRefused')) throw error;
      throw new QuaysideError(
        'FileRefused',
        `it was fetched, but cannot be ${archive ? 'moved' : 'deleted'}: ${failureOf(error).message}`,
      );
    }
  };
}
