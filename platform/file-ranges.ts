import { open, type FileHandle } from 'node:fs/promises';
import { QuaysideError } from '../domain/failures.js';

const CHUNK_BYTES = 512 << 10;
const CHUNKS_IN_RING = 8;

/**
 * Reads a range of an open file into a ring of buffers: every 64 MB of fresh ones costs the worker a full garbage
 * collection. So a consumer may hold only the last few chunks, as a socket or a hash does.
 *
 * `untilWritten` is awaited before each read, for a file that is still growing.
 */
export async function* readRange(
  file: FileHandle,
  start: number,
  end: number,
  untilWritten?: (size: number) => Promise<void>,
): AsyncGenerator<Buffer> {
  const ring: Buffer[] = [];
  for (let position = start, turn = 0; position < end; turn++) {
    const length = Math.min(CHUNK_BYTES, end - position);
    await untilWritten?.(position + length);
    const buffer = (ring[turn % CHUNKS_IN_RING] ??= Buffer.allocUnsafe(length));
    const { bytesRead } = await file.read(buffer, 0, length, position);
    if (bytesRead < length)
      throw new QuaysideError('Unexpected', 'Another program shortened a file while it was being stored.');
    position += length;
    yield buffer.subarray(0, length);
  }
}

/** A file as a source of bytes for the store, under the terms of `readRange`. */
export const fileBytes = (path: string) =>
  async function* (start: number, end: number): AsyncGenerator<Buffer> {
    const file = await open(path);
    try {
      yield* readRange(file, start, end);
    } finally {
      await file.close();
    }
  };
