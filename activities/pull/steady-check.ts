import { setTimeout as sleep } from 'node:timers/promises';
import { keptFeedJournal } from '../../adapters/feed/feed-journal.js';
import { QuaysideError } from '../../domain/failures.js';
import {
  isSameFile,
  settlePeriodMs,
  steadyPeriodMs,
  type ListedFile,
  type WantedFile,
} from '../../domain/pull/choose-files.js';
import type { SftpSettings } from '../../domain/schemas/source.js';
import type { Terms } from './after-fetch.js';
import type { AttemptContext } from './attempt-context.js';
import type { SourceListing } from './list-source.js';
import type { Spool } from './spool.js';

/** CR, LF, and the end-of-file mark of DOS. In UTF-16 a zero byte may follow. */
const LINE_ENDS = [0x0d, 0x0a, 0x1a];
/** How gzip and zip files begin, and so workbooks. */
const PACKED = /^(1f8b|504b0304|504b0506)/;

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

/** What `after` must heed, so that it does not take away an upload that has only paused. The file is recorded by now. */
export async function termsOfClearing(
  context: AttemptContext,
  sftp: SftpSettings,
  file: WantedFile,
  spool: Spool,
  listedMs: number,
): Promise<Terms> {
  const { sha256, unchangedSinceMs = Infinity } = context.history.lastRecorded(file.feed, file.path) ?? {};
  const periodMs = settlePeriodMs(sftp);
  const isSeenUnchanged = listedMs - unchangedSinceMs >= periodMs;
  const looksCut = !sftp.ready.done_file && (await lacksUsualLineEnd(context, file, spool));
  return { sha256, minAgeMs: isSeenUnchanged ? 0 : periodMs, looksCut };
}

async function lacksUsualLineEnd({ store, source, summary }: AttemptContext, { feed }: WantedFile, spool: Spool) {
  if (source.pgp || !summary.feeds.includes(feed)) return false;
  if ((await spool.edge('end', 2)).some((byte) => LINE_ENDS.includes(byte))) return false;
  if (PACKED.test((await spool.edge('start', 4)).toString('hex'))) return false;
  const { loaded } = await keptFeedJournal(store, feed).refresh();
  // Release 0.1.0 did not note it. The file then stays until a version has loaded, which is usually this one.
  return loaded !== undefined && (loaded.endsInLineEnd ?? true);
}
