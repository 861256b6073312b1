import { LF } from '../ascii.js';

/** In base 36, this many counts fit into the 2 kB of metadata that S3 allows an object. */
const MOST_BLOCKS = 280;
const LEAST_BLOCK_BYTES = 1 << 16;

/** Where the entries of a result file are. It holds the number of line ends in each of the file's equal blocks. */
export class LineIndex {
  private constructor(
    readonly size: number,
    private readonly lineEnds: number[],
  ) {}

  static async of(size: number, chunks: AsyncIterable<Buffer> | Iterable<Buffer>): Promise<LineIndex> {
    const blockBytes = blockBytesOf(size);
    const lineEnds = Array.from({ length: Math.ceil(size / blockBytes) }, () => 0);
    let position = 0;
    for await (const chunk of chunks) {
      for (let at = chunk.indexOf(LF); at >= 0; at = chunk.indexOf(LF, at + 1))
        lineEnds[Math.floor((position + at) / blockBytes)]!++;
      position += chunk.length;
    }
    return new LineIndex(size, lineEnds);
  }

  /** Returns nothing for a text that was not made for a file of this size. */
  static parse(size: number, text = ''): LineIndex | undefined {
    const lineEnds = text.split('.').map((count) => parseInt(count, 36));
    const fits = lineEnds.length === Math.ceil(size / blockBytesOf(size)) && lineEnds.every((count) => count >= 0);
    return fits ? new LineIndex(size, lineEnds) : undefined;
  }

  toString(): string {
    return this.lineEnds.map((count) => count.toString(36)).join('.');
  }

  /** Each bracket has a line of its own, unless the array is empty. */
  get entries(): number {
    return Math.max(0, this.lineEnds.reduce((sum, count) => sum + count, 0) - 2);
  }

  /** Bytes that hold `count` entries from `first` on. The first of them begins after `skippedLines` line ends. */
  rangeOf(first: number, count: number): { start: number; end: number; skippedLines: number } {
    const blockBytes = blockBytesOf(this.size);
    const [from, to] = [this.blockWith(first + 1), this.blockWith(first + count + 1)];
    const end = Math.min(this.size, (to.block + 1) * blockBytes);
    return { start: from.block * blockBytes, end, skippedLines: first + 1 - from.before };
  }

  private blockWith(lineEnd: number): { block: number; before: number } {
    let [block, before] = [0, 0];
    while (block < this.lineEnds.length - 1 && before + this.lineEnds[block]! < lineEnd)
      before += this.lineEnds[block++]!;
    return { block, before };
  }
}

const blockBytesOf = (size: number): number => Math.max(LEAST_BLOCK_BYTES, Math.ceil(size / MOST_BLOCKS));
