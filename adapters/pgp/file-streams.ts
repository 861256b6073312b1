import { randomUUID } from 'node:crypto';
import { open, rename, rm, type FileHandle } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { pipeline } from 'node:stream/promises';
import { ReadableStream } from 'node:stream/web';

const CHUNK_BYTES = 256 * 1024;

/** Gives `work` the file as a stream that reads only on demand, and closes it however `work` ends. */
export async function withFileStream<T>(
  path: string,
  work: (stream: ReadableStream<Uint8Array>, file: FileHandle) => Promise<T>,
): Promise<T> {
  const file = await open(path);
  const stream = new ReadableStream<Uint8Array>({
    async pull(controller) {
      const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(CHUNK_BYTES));
      if (bytesRead > 0) controller.enqueue(buffer.subarray(0, bytesRead));
      else controller.close();
    },
  });
  try {
    return await work(stream, file);
  } finally {
    await file.close();
  }
}

/** `path` appears only if the stream ends well. */
export async function writeWhole(path: string, content: AsyncIterable<Uint8Array>): Promise<void> {
  const partial = join(dirname(path), `.pgp-${randomUUID()}`);
  try {
    const file = await open(partial, 'wx');
    await pipeline(content, file.createWriteStream({ highWaterMark: 4 * CHUNK_BYTES }));
    await rename(partial, path);
  } catch (error) {
    await rm(partial, { force: true });
    throw error;
  }
}
