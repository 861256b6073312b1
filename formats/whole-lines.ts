import { LF } from './ascii.js';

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
