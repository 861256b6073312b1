import { createHash, hash, randomUUID } from 'node:crypto';
import { Readable } from 'node:stream';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { pMapIterable } from 'p-map';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy, sumOf } from '../../domain/grouping.js';
import type { Store } from '../../platform/store/store.js';
import { readLocalFile } from '../history/local-file.js';
import { blobsPrefix, sortable } from './keys.js';
import type { Extent } from './outbox-file.js';

/** Files up to this size share blobs, and are held in memory while they are sent. */
export const SMALL_FILE_BYTES = 1_000_000;
const SHARED_BLOB_BYTES = 4_000_000;
const RANGE_BYTES = 4_000_000;
const HASH_AT_ONCE_BYTES = 500_000;

/** Stores files' content. An extent may be used once `finish` has resolved. */
export class BlobWriter {
  private shared: { blob: string; content: Uint8Array[]; size: number } | undefined;
  private writing: Promise<void> = Promise.resolve();

  constructor(
    private readonly store: Store,
    private readonly id: string,
  ) {}

  /** `onStored` is called once a large `content` is no longer needed. */
  async add(content: Uint8Array[], onStored?: () => void): Promise<Extent> {
    const size = sumOf(content, ({ length }) => length);
    if (size > SMALL_FILE_BYTES) {
      const blob = newBlobName();
      await this.write(blob, content, size);
      const { writing } = this;
      const sha256 = await hashInTurns(content);
      writing.then(onStored).catch(() => {});
      return { blob, offset: 0, size, sha256 };
    }
    const shared = (this.shared ??= { blob: newBlobName(), content: [], size: 0 });
    const bytes = Buffer.concat(content);
    const extent = { blob: shared.blob, offset: shared.size, size, sha256: hash('sha256', bytes) };
    shared.content.push(bytes);
    shared.size += size;
    if (shared.size >= SHARED_BLOB_BYTES) await this.writeShared();
    return extent;
  }

  /** Takes any size in flat memory. */
  async addFile(path: string): Promise<Extent> {
    const blob = newBlobName();
    const [{ size, sha256 }] = await Promise.all([
      readLocalFile(path),
      this.store.putFile(blobsPrefix(this.id) + blob, path),
    ]);
    return { blob, offset: 0, size, sha256 };
  }

  async finish(): Promise<void> {
    await this.writeShared();
    await this.writing;
  }

  private async writeShared(): Promise<void> {
    const { shared } = this;
    this.shared = undefined;
    if (shared) await this.write(shared.blob, shared.content, shared.size);
  }

  /** One blob is written while the next is made. */
  private async write(blob: string, content: Uint8Array[], size: number): Promise<void> {
    await this.writing;
    this.writing = this.store.putStream(blobsPrefix(this.id) + blob, size, () => Readable.from(content));
    this.writing.catch(() => {});
  }
}

/** Takes turns with the upload of the same content, which mostly waits for the store. */
async function hashInTurns(content: Uint8Array[]): Promise<string> {
  const sha256 = createHash('sha256');
  for (const piece of content) {
    for (let start = 0; start < piece.length; start += HASH_AT_ONCE_BYTES) {
      await yieldToLoop();
      sha256.update(piece.subarray(start, start + HASH_AT_ONCE_BYTES));
    }
  }
  return sha256.digest('hex');
}

const newBlobName = (): string => `${sortable(Date.now())}-${randomUUID()}`;

/** For content that lies in history under `key`. Without a key, it is for content that is lost. */
export const extentAt = (key: string | undefined, size: number, sha256?: string): Extent => ({
  blob: newBlobName(),
  key,
  offset: 0,
  size,
  sha256,
});

export const keyOfContent = (id: string, { blob, key }: Extent): string => key ?? blobsPrefix(id) + blob;

/** Reads the given extents when they are asked for, the small ones of a blob in one request. */
export function blobReader(store: Store, id: string, extents: Extent[]) {
  const small = groupBy(
    extents.filter(({ size }) => size <= SMALL_FILE_BYTES),
    ({ blob }) => blob,
  );
  const spans = new Map<string, { start: number; end: number; bytes?: Promise<Buffer> }>();
  for (const group of small) {
    const start = Math.min(...group.map(({ offset }) => offset));
    spans.set(group[0].blob, { start, end: Math.max(...group.map(({ offset, size }) => offset + size)) });
  }

  return async (extent: Extent): Promise<Buffer | AsyncIterable<Buffer>> => {
    const { blob, offset, size } = extent;
    if (size === 0) return Buffer.alloc(0);
    const [key, span] = [keyOfContent(id, extent), spans.get(blob)];
    if (!span) return readWhole(store, key, offset, size);
    span.bytes ??= readRange(store, key, span.start, span.end).then((all) => Buffer.concat(all));
    return (await span.bytes).subarray(offset - span.start, offset - span.start + size);
  };
}

/** In ranges, because the store drops a reader that waits for a slow partner. Throws `FileRefused` if it is gone. */
export async function* readWhole(store: Store, key: string, offset: number, size: number): AsyncGenerator<Buffer> {
  const starts = Array.from({ length: Math.ceil(size / RANGE_BYTES) }, (_, index) => index * RANGE_BYTES);
  const read = (start: number) => readRange(store, key, offset + start, offset + Math.min(size, start + RANGE_BYTES));
  for await (const chunks of pMapIterable(starts, read, { concurrency: 3 })) yield* chunks;
}

async function readRange(store: Store, key: string, start: number, end: number): Promise<Buffer[]> {
  const body = await store.openStream(key, { start, end });
  if (!body) throw new QuaysideError('FileRefused', "The file's content is no longer in the bucket.");
  return body.toArray().catch(() => {
    throw new QuaysideError('StoreUnavailable', `The store broke off while ${key} was being read.`);
  });
}
