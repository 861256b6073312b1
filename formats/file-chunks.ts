import { closeSync, openSync, readSync } from 'node:fs';

/**
 * A chunk is valid only until the next is asked for. Reading is synchronous throughout: it runs in a thread of its own,
 * where that is simpler and faster. `endOf` may cut any chunk but the last short, and the rest then starts the next.
 */
export function* fileChunks(
  path: string,
  chunkBytes = 1 << 18,
  endOf?: (chunk: Buffer) => number,
): Generator<Buffer, void> {
  const chunk = Buffer.allocUnsafe(chunkBytes);
  const file = openSync(path, 'r');
  try {
    for (let position = 0, length; (length = readSync(file, chunk, { position })) > 0; position += length) {
      if (endOf && length === chunkBytes) length = endOf(chunk) || length;
      yield chunk.subarray(0, length);
    }
  } finally {
    closeSync(file);
  }
}

export function fileStart(path: string): Buffer {
  const [start = Buffer.alloc(0)] = fileChunks(path, 4096);
  return start;
}
