import { randomUUID } from 'node:crypto';
import { dirname, join, resolve } from 'node:path';
import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import { durationMs } from '../../platform/schemas/duration.js';
import type { PlaceSession, RemoteAttributes, SessionOptions } from '../contracts/place.js';
import type { DiskOptions, Piece, Stamp } from './disk.js';
import { DiskThread } from './disk-thread.js';

/** Bounds the open files, and the memory: each transfer holds two pieces at most. */
const TRANSFERS_AT_ONCE = 16;
const WRITE_BYTES = 1 << 20;

/** The paths that a session of this process is renaming to. Two sources may share one archive. */
const renamingTo = new Set<string>();

export async function openSession(
  options: DiskOptions,
  stallTimeout: string,
  sessionOptions: SessionOptions,
): Promise<PlaceSession> {
  const { directory } = options.bounds;
  const thread = new DiskThread(options, durationMs.parse(stallTimeout), sessionOptions);
  const close = () => thread.end(new QuaysideError('NetworkError', `The session with ${directory} is closed.`));
  await thread.call('stat', [directory]).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  const inTurn = pLimit(TRANSFERS_AT_ONCE);
  return {
    list: (path) => thread.call('list', [path]),
    stat: (path) => thread.call('stat', [path]),
    dropsEmptyFolders: async () => false,
    realPath: (path) => thread.call('realPath', [path]),
    expect() {},
    download: (path, listed, sink, fromOffset = 0) =>
      inTurn(async () => {
        let length = fromOffset;
        for await (const chunk of piecesOf(thread, path, listed, fromOffset)) {
          length += chunk.length;
          await sink([chunk]);
        }
        return length;
      }),
    upload: (path, content) => inTurn(() => write(thread, path, Buffer.isBuffer(content) ? [content] : content)),
    async rename(from, to, { overwrite } = {}) {
      const target = resolve(directory, to);
      if (!overwrite && renamingTo.has(target))
        throw new QuaysideError('FileRefused', `Another file is being moved to ${readablePath(target)}.`);
      renamingTo.add(target);
      try {
        if (!(await thread.call('rename', [from, to, { overwrite }])))
          await inTurn(() => moveAcross(thread, from, to, overwrite));
      } finally {
        renamingTo.delete(target);
      }
    },
    remove: (path) => thread.call('remove', [path]),
    makeDirectories: (path) => thread.call('makeDirectories', [path]),
    close,
  };
}

/** Reads the next piece while the caller works on this one. Two blocks of memory take turns. */
async function* piecesOf(
  thread: DiskThread,
  path: string,
  listed: RemoteAttributes,
  offset = 0,
): AsyncGenerator<Buffer> {
  let spare: Piece['bytes'] | undefined;
  for (let piece: Piece | undefined = await thread.call('read', [path, listed, offset]); piece;) {
    const { bytes, descriptor }: Piece = piece;
    const next: Promise<Piece> | undefined =
      descriptor === undefined
        ? undefined
        : thread.call('readMore', [path, descriptor, spare], spare && [spare.buffer]);
    next?.catch(() => {});
    let isWanted = false;
    try {
      if (bytes.length > 0) yield Buffer.from(bytes.buffer, 0, bytes.length);
      isWanted = true;
    } finally {
      if (!isWanted) await next?.then((unread) => abandon(thread, path, unread.descriptor)).catch(() => {});
    }
    [piece, spare] = [await next, bytes];
  }
}

async function write(
  thread: DiskThread,
  path: string,
  chunks: Iterable<Buffer> | AsyncIterable<Buffer>,
  stamp?: Stamp,
): Promise<void> {
  const descriptor = await thread.call('create', [path, stamp?.mode]);
  try {
    for await (const chunk of chunks) {
      for (let at = 0; at < chunk.length; at += WRITE_BYTES) {
        // A chunk may be a small view of a large block, and a message would copy the whole block.
        const bytes = new Uint8Array(chunk.subarray(at, at + WRITE_BYTES));
        await thread.call('write', [path, descriptor, bytes], [bytes.buffer]);
      }
    }
  } catch (error) {
    await abandon(thread, path, descriptor);
    throw error;
  }
  await thread.call('finish', [path, descriptor, stamp]);
}

async function abandon(thread: DiskThread, path: string, descriptor: number | undefined): Promise<void> {
  if (descriptor !== undefined) await thread.call('abandon', [path, descriptor]).catch(() => {});
}

/** Moves a file to another file system. The original goes only when a whole copy is on the disk under its new name. */
async function moveAcross(thread: DiskThread, from: string, to: string, overwrite?: boolean): Promise<void> {
  const copy = join(dirname(to), `.quayside-copy-${randomUUID()}.part`);
  const stamp = await thread.call('stampOf', [from]);
  try {
    await write(thread, copy, piecesOf(thread, from, stamp), stamp);
    if (!(await thread.call('rename', [copy, to, { overwrite, sync: true }])))
      throw new QuaysideError('FileRefused', `The file system of ${readablePath(to)} cannot rename a file.`);
  } catch (error) {
    await thread.call('remove', [copy]).catch(() => {});
    throw error;
  }
  await thread.call('remove', [from]);
}
