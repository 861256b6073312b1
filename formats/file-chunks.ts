import { closeSync, openSync, readSync } from 'node:fs';

/**
 * A chunk is valid only until the next is asked for. Reading is synchronous throughout: it runs in a thread of its own,
 * where that is simpler and faster.
 */
export function* fileChunks(path: string, chunkBytes = 1 << 18): Generator<Buffer, void> {
  const chunk = Buffer.allocUnsafe(chunkBytes);
  const file = openSync(path, 'r');
  try {
    for (;;) {
      const length = readSync(file, chunk);
      if (length === 0) return;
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
