import { createHash, hash } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { mkdir, open, rename, type FileHandle } from 'node:fs/promises';
import { join } from 'node:path';
import { buffer as collect } from 'node:stream/consumers';
import type { DownloadSink } from '../../connectors/contracts/place.js';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import type { PullAttempt } from '../../domain/pull-run.js';
import { readRange } from '../../platform/file-ranges.js';
import { SMALL_OBJECT_BYTES } from '../../platform/store/bulk-writer.js';
import type { ListedFile } from './choose-files.js';
import type { LocalCopies } from './local-copies.js';

const SYNC_EVERY_BYTES = 32 << 20;

const WORTH_RESUMING_BYTES = 4 << 20;
const OVERLAP_BYTES = 256 << 10;

/** A download on disk. It is hashed as it is written, and can be read while it grows or after it was renamed. */
export class StagedFile {
  size = 0;
  private hash = createHash('sha256');
  private inMemory: Buffer | undefined = Buffer.alloc(0);
  private ended: Failure | undefined;
  private syncing: Promise<void> = Promise.resolve();
  private readonly changes = new EventEmitter().setMaxListeners(0);

  private constructor(
    public path: string,
    private readonly file: FileHandle,
    /** It must stay at `path` until it is in the bucket. */
    public isPreserved = false,
  ) {}

  static async create(path: string): Promise<StagedFile> {
    return new StagedFile(path, await open(path, 'ax+'));
  }

  /** Continues a file that an earlier attempt left. */
  static async resume(path: string, isPreserved = false): Promise<StagedFile> {
    const staged = new StagedFile(path, await open(path, 'a+'), isPreserved);
    staged.size = (await staged.file.stat()).size;
    staged.inMemory = undefined;
    for await (const chunk of staged.bytes(0, staged.size)) staged.hash.update(chunk);
    return staged;
  }

  /** The whole of a small file. */
  get buffer(): Buffer | undefined {
    return this.inMemory;
  }

  async write(chunks: Buffer[]): Promise<void> {
    const length = chunks.reduce((sum, chunk) => sum + chunk.length, 0);
    const writing = this.file.writev(chunks);
    for (const chunk of chunks) this.hash.update(chunk);
    if (this.size + length > SMALL_OBJECT_BYTES) this.inMemory = undefined;
    this.inMemory &&= Buffer.concat([this.inMemory, ...chunks]);
    if ((await writing).bytesWritten < length)
      throw new QuaysideError('Unexpected', `The disk that holds ${this.path} is full.`);
    // Syncing along the way leaves the last sync little to wait for.
    if (Math.floor((this.size + length) / SYNC_EVERY_BYTES) > Math.floor(this.size / SYNC_EVERY_BYTES)) {
      this.syncing = this.syncing.then(() => this.file.datasync());
      this.syncing.catch(() => {});
    }
    this.size += length;
    this.changes.emit('change');
  }

  /** Resolves to the hash once `download` has written everything. Readers who wait for more are then told. */
  async fill(download: () => Promise<unknown>): Promise<string> {
    try {
      await download();
      this.ended = { type: 'FileNotSteady', message: 'The file is shorter than its listed size.' };
      return this.hash.digest('hex');
    } catch (error) {
      this.ended = failureOf(error);
      throw new QuaysideError(this.ended.type, this.ended.message);
    } finally {
      this.changes.emit('change');
    }
  }

  /** Resolves when there are that many bytes, or no more will come. */
  async grownTo(size: number): Promise<void> {
    while (this.size < size && !this.ended) await once(this.changes, 'change');
  }

  bytes(start: number, end: number): AsyncGenerator<Buffer> {
    return readRange(this.file, start, end, async (size) => {
      await this.grownTo(size);
      if (this.ended && this.size < size) throw new QuaysideError(this.ended.type, this.ended.message);
    });
  }

  /** Resolves to the part of `buffer` that holds the whole file. */
  async readInto(buffer: Buffer): Promise<Buffer> {
    const { bytesRead } = await this.file.read(buffer, 0, this.size, 0);
    if (bytesRead < this.size) throw new QuaysideError('Unexpected', `Another program shortened ${this.path}.`);
    return buffer.subarray(0, this.size);
  }

  /** The last bytes, or the first, as far as there are that many. */
  async edge(side: 'start' | 'end', length: number): Promise<Buffer> {
    const start = side === 'start' ? 0 : Math.max(0, this.size - length);
    const end = Math.min(this.size, start + length);
    return this.inMemory?.subarray(start, end) ?? collect(this.bytes(start, end));
  }

  async preserveAs(path: string): Promise<void> {
    await rename(this.path, path);
    [this.path, this.isPreserved] = [path, true];
    await this.sync();
  }

  async sync(): Promise<void> {
    await this.syncing;
    await this.file.datasync();
  }

  close(): Promise<void> {
    return this.file.close();
  }
}

/** A part is found again only within its run, and under the same path, size, time and tag. */
function partPath(copies: LocalCopies, { runId }: PullAttempt, { path, size, modifiedMs, tag }: ListedFile): string {
  return join(copies.handOverFolder, hash('sha256', JSON.stringify([runId, path, size, modifiedMs, tag])));
}

/** Opens the partial download that the last attempt left of this file, or else an empty file. */
export async function openStagedFile(copies: LocalCopies, attempt: PullAttempt, file: ListedFile): Promise<StagedFile> {
  const path = copies.temporaryPath();
  const mayHavePart = attempt.attempt > 1 && (file.size ?? 0) > WORTH_RESUMING_BYTES;
  const isTaken =
    mayHavePart &&
    (await rename(partPath(copies, attempt, file), path).then(
      () => true,
      () => false,
    ));
  return isTaken ? StagedFile.resume(path) : StagedFile.create(path);
}

/** After a lost connection, saves a large partial download for the next attempt. */
export async function savePartialDownload(
  copies: LocalCopies,
  attempt: PullAttempt,
  file: ListedFile,
  staged: StagedFile,
): Promise<void> {
  const isPart = staged.size >= WORTH_RESUMING_BYTES && staged.size < (file.size ?? 0);
  if (!isPart || !file.modifiedMs || attempt.attempt === attempt.attempts) return;
  await mkdir(copies.handOverFolder, { recursive: true });
  await rename(staged.path, partPath(copies, attempt, file));
}

/** Where to start reading, and a sink that checks the bytes that the staged file already has and appends the others. */
export async function continuationOf(
  staged: StagedFile,
  file: ListedFile,
): Promise<{ fromOffset: number; sink: DownloadSink }> {
  const fromOffset = Math.max(0, staged.size - OVERLAP_BYTES);
  if (staged.size === 0) return { fromOffset, sink: (chunks) => staged.write(chunks) };
  let expected = await collect(staged.bytes(fromOffset, staged.size));
  const sink: DownloadSink = (chunks) => {
    if (expected.length === 0) return staged.write(chunks);
    const received = Buffer.concat(chunks);
    const overlap = Math.min(received.length, expected.length);
    if (!received.subarray(0, overlap).equals(expected.subarray(0, overlap))) {
      throw new QuaysideError(
        'FileNotSteady',
        `${file.path} changed since the last attempt, and will be read from its start.`,
      );
    }
    expected = expected.subarray(overlap);
    return received.length > overlap ? staged.write([received.subarray(overlap)]) : undefined;
  };
  return { fromOffset, sink };
}
