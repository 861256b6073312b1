import { closeSync, openSync, readSync } from 'node:fs';
import { fileChunks } from '../file-chunks.js';

const BLOCK_BYTES = 4096;

/** Reads a file's lines by their number, from 0. It remembers one place in every few kilobytes, once it is first asked. */
export class NumberedLines {
  private readonly firstLines: number[] = [];
  private readonly offsets: number[] = [];
  private file: number | undefined;
  private block = { first: 0, next: 0, bytes: Buffer.alloc(0) };
  /** Where in the block a line starts, so that reading on from there searches nothing twice. */
  private cursor = { line: 0, start: 0 };

  constructor(private readonly path: string) {}

  get(line: number): string {
    if (line < this.block.first || line >= this.block.next) this.readBlockOf(line);
    const { bytes, first } = this.block;
    let { line: at, start } = line >= this.cursor.line ? this.cursor : { line: first, start: 0 };
    for (; at < line; at++) start = bytes.indexOf(0x0a, start) + 1;
    const end = bytes.indexOf(0x0a, start);
    this.cursor = { line: line + 1, start: end + 1 };
    return bytes.toString('utf8', start, end);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
  }

  private readBlockOf(line: number): void {
    const file = (this.file ??= this.survey());
    const { firstLines, offsets } = this;
    if (!(line < firstLines.at(-1)!)) throw new Error(`${this.path} has no line ${line}`);
    let [low, high] = [0, firstLines.length - 1];
    while (high - low > 1) {
      const middle = (low + high) >>> 1;
      if (firstLines[middle]! <= line) low = middle;
      else high = middle;
    }
    const bytes = Buffer.allocUnsafe(offsets[high]! - offsets[low]!);
    readSync(file, bytes, 0, bytes.length, offsets[low]!);
    this.block = { first: firstLines[low]!, next: firstLines[high]!, bytes };
    this.cursor = { line: this.block.first, start: 0 };
  }

  private survey(): number {
    let [lines, offset, nextMark] = [0, 0, BLOCK_BYTES];
    const mark = (at: number) => [this.firstLines.push(lines), this.offsets.push(at)];
    mark(0);
    for (const chunk of fileChunks(this.path, 1 << 16)) {
      // A search in a one-byte string costs half of one in a Buffer.
      const text = chunk.toString('latin1');
      for (let end = text.indexOf('\n') + 1; end > 0; end = text.indexOf('\n', end) + 1) {
        lines++;
        if (offset + end < nextMark) continue;
        mark(offset + end);
        nextMark = offset + end + BLOCK_BYTES;
      }
      offset += chunk.length;
    }
    mark(offset);
    return openSync(this.path, 'r');
  }
}
