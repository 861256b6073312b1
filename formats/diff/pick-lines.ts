import { LineCursor, numberIn } from '../line-cursor.js';
import { ByteWriter } from '../records/byte-writer.js';

/** Bytes that can be read from any place on: an object in the bucket, or a file. */
export interface Seekable {
  size: number;
  from(start: number): Promise<AsyncIterable<Buffer>>;
}

/** Further than this, a new request is quicker than reading on. */
const LONGEST_SKIP_BYTES = 4_000_000;

/**
 * Copies the lines that start at the bytes listed in `starts`, in ascending order and counted through all the `sources`.
 * `places` gets each such start, and where its line is in `lines`. A version's few changes so cost no copy of the whole.
 */
export async function pickLines(
  sources: Seekable[],
  starts: string,
  to: Record<'lines' | 'places', string>,
): Promise<void> {
  const [lines, places, listed] = [new ByteWriter(to.lines), new ByteWriter(to.places), new LineCursor(starts)];
  const nextStart = () => (listed.next() ? numberIn(listed) : Infinity);
  let [start, base] = [nextStart(), 0];

  async function readOn(source: Seekable): Promise<void> {
    let position = start;
    let isInLine = false;
    for await (const chunk of await source.from(start - base)) {
      while (start < position + chunk.length) {
        if (!isInLine) {
          places.number(start);
          places.byte(0x09);
          places.number(lines.position);
          places.endLine();
        }
        const from = Math.max(0, start - position);
        const end = chunk.indexOf(0x0a, from);
        lines.append(chunk, from, end < 0 ? chunk.length : end);
        isInLine = end < 0;
        if (isInLine) break;
        lines.endLine();
        start = nextStart();
      }
      position += chunk.length;
      if (start >= base + source.size || start - position > LONGEST_SKIP_BYTES) return;
    }
    throw new Error('the records that were last loaded broke off');
  }

  try {
    for (const source of sources) {
      while (start < base + source.size) await readOn(source);
      base += source.size;
    }
  } finally {
    listed.close();
    lines.close();
    places.close();
  }
}
