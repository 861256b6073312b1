import { createHash } from 'node:crypto';
import { mkdir, rename } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import type { DownloadSink } from '../../adapters/sftp/session-types.js';
import { QuaysideError } from '../../domain/failures.js';
import type { ListedFile } from '../../domain/pull/choose-files.js';
import type { PullAttempt } from '../../domain/pull/run.js';
import type { LocalCopies } from './local-copies.js';
import { Spool } from './spool.js';

const WORTH_RESUMING_BYTES = 4 << 20;
const OVERLAP_BYTES = 256 << 10;

/** A part is found again only within its run, and under the same path, size and time. */
function partPath(copies: LocalCopies, { runId }: PullAttempt, { path, size, modifiedMs }: ListedFile): string {
  return join(
    copies.handOverFolder,
    createHash('sha256')
      .update(JSON.stringify([runId, path, size, modifiedMs]))
      .digest('hex'),
  );
}

/** A spool holding what the last attempt got of this file, or an empty one. */
export async function openSpool(copies: LocalCopies, attempt: PullAttempt, file: ListedFile): Promise<Spool> {
  const path = copies.temporaryPath();
  const mayHavePart = attempt.attempt > 1 && (file.size ?? 0) > WORTH_RESUMING_BYTES;
  const isTaken =
    mayHavePart &&
    (await rename(partPath(copies, attempt, file), path).then(
      () => true,
      () => false,
    ));
  return isTaken ? Spool.resume(path) : Spool.create(path);
}

/** After a cut, leaves a large part for the next attempt. */
export async function keepPart(
  copies: LocalCopies,
  attempt: PullAttempt,
  file: ListedFile,
  spool: Spool,
): Promise<void> {
  const isPart = spool.size >= WORTH_RESUMING_BYTES && spool.size < (file.size ?? 0);
  if (!isPart || !file.modifiedMs || attempt.attempt === attempt.attempts) return;
  await mkdir(copies.handOverFolder, { recursive: true });
  await rename(spool.path, partPath(copies, attempt, file));
}

/** Where to start reading, and a sink that checks the bytes that the spool already has and appends the others. */
export async function continuationOf(
  spool: Spool,
  file: ListedFile,
): Promise<{ fromOffset: number; sink: DownloadSink }> {
  const fromOffset = Math.max(0, spool.size - OVERLAP_BYTES);
  if (spool.size === 0) return { fromOffset, sink: (chunks) => spool.write(chunks) };
  let expected = await buffer(spool.bytes(fromOffset, spool.size));
  const sink: DownloadSink = (chunks) => {
    if (expected.length === 0) return spool.write(chunks);
    const received = Buffer.concat(chunks);
    const overlap = Math.min(received.length, expected.length);
    if (!received.subarray(0, overlap).equals(expected.subarray(0, overlap))) {
      throw new QuaysideError(
        'FileNotSteady',
        `${file.path} changed since the last attempt, and will be read from its start.`,
      );
    }
    expected = expected.subarray(overlap);
    return received.length > overlap ? spool.write([received.subarray(overlap)]) : undefined;
  };
  return { fromOffset, sink };
}
