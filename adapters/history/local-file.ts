import { createHash } from 'node:crypto';
import { createReadStream } from 'node:fs';
import { fileBytes, type ByteSource } from '../store/store.js';

const CHUNK_BYTES = 1 << 20;

/** The fields of an `IncomingFile` that describe a file on disk. It must not change until it is recorded. */
export async function readLocalFile(path: string): Promise<{ size: number; sha256: string; content: ByteSource }> {
  const hash = createHash('sha256');
  let size = 0;
  for await (const chunk of createReadStream(path, { highWaterMark: CHUNK_BYTES }) as AsyncIterable<Buffer>) {
    hash.update(chunk);
    size += chunk.length;
  }
  return { size, sha256: hash.digest('hex'), content: fileBytes(path) };
}
