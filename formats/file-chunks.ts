import { appendFileSync, closeSync, openSync, readSync } from 'node:fs';
import { LF } from './ascii.js';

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

export function appendContents(to: string, from: string): void {
  for (const chunk of fileChunks(from)) appendFileSync(to, chunk);
}

export function fileStart(path: string): Buffer {
  const [start = Buffer.alloc(0)] = fileChunks(path, 4096);
  return start;
}

/** Cuts a stream after the first line end past each `leastBytes`, so the cuts do not depend on how it arrived. */
export async function* wholeLines(buffers: AsyncIterable<Buffer>, leastBytes: number): AsyncGenerator<Buffer> {
  let held: Buffer[] = [];
  let heldBytes = 0;
  for await (let buffer of buffers) {
    for (
      let end;
      (end = buffer.indexOf(LF, Math.max(0, leastBytes - heldBytes)) + 1) > 0;
      buffer = buffer.subarray(end)
    ) {
      yield Buffer.concat([...held, buffer.subarray(0, end)]);
      [held, heldBytes] = [[], 0];
    }
    held.push(buffer);
    heldBytes += buffer.length;
  }
  if (heldBytes > 0) yield Buffer.concat(held);
}
