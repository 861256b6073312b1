import type { RemoteFile } from './remote-file.js';
import { MIB, type Tuning } from './tuning.js';

/** A server usually takes 2 MiB per channel and round trip. More than this would only wait in our memory. */
const CHANNEL_WINDOW_BYTES = 3 * MIB;

/** Writes in ascending order without waiting for each reply, and closes the file. */
export async function writeFile(
  file: RemoteFile,
  { blockBytes, inOrder }: Tuning,
  content: Buffer | AsyncIterable<Buffer>,
  window: () => number,
): Promise<void> {
  const writes: { end: number; done: Promise<unknown> }[] = [];
  let [sent, confirmed] = [0, 0];
  for await (const chunk of Buffer.isBuffer(content) ? [content] : content) {
    for (let at = 0; at < chunk.length; at += blockBytes) {
      if (sent + chunk.length - at > CHANNEL_WINDOW_BYTES) file.spread();
      while (writes[0] && sent - confirmed >= Math.min(window(), CHANNEL_WINDOW_BYTES * file.width)) {
        await writes[0].done;
        confirmed = writes.shift()!.end;
      }
      const block = chunk.subarray(at, at + blockBytes);
      const done = file.write(sent, block);
      done.catch(() => {});
      writes.push({ end: (sent += block.length), done });
    }
  }
  const written = Promise.all(writes.map(({ done }) => done));
  if (!inOrder) await written;
  // Some servers report a full disk only on close.
  await Promise.all([written, file.close()]);
}
