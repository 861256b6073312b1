import { setTimeout as sleep } from 'node:timers/promises';
import { QuaysideError } from '../../domain/failures.js';
import { isSameFile, steadyPeriodMs, type ListedFile } from '../../domain/pull/choose-files.js';
import type { SftpSettings } from '../../domain/schemas/source.js';
import type { SourceListing } from './list-source.js';

/**
 * Gives the function that waits to see whether a file is still being written, and throws `FileNotSteady` if so. It
 * resolves to whether the file is still there. It looks by a second listing, which serves all the files, and which
 * read-once mailboxes allow.
 */
export function steadyCheck(
  sftp: SftpSettings,
  listedMs: number,
  listAgain: () => Promise<SourceListing>,
  signal: AbortSignal,
): (file: ListedFile) => Promise<boolean> {
  let secondLook: Promise<SourceListing> | undefined;
  return async (file) => {
    const periodMs = steadyPeriodMs(sftp, file, listedMs);
    if (periodMs === 0) return true;
    secondLook ??= sleep(Math.max(0, listedMs + periodMs - Date.now()), undefined, { signal }).then(listAgain);
    const now = (await secondLook).files.get(file.path);
    if (now && !isSameFile(file, now)) throw new QuaysideError('FileNotSteady', `${file.path} is still being written.`);
    return now !== undefined;
  };
}
