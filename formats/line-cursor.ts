import { closeSync, openSync, readSync } from 'node:fs';
import * as ascii from './ascii.js';
import { SLACK_BYTES, viewOf, type ByteWriter } from './records/byte-writer.js';

const { LF, TAB } = ascii;

/** Some bytes of a cursor's buffer. They are valid until it moves. */
export interface Span {
  bytes: Buffer;
  view: DataView;
  start: number;
  end: number;
}

const FIRST_BUFFER_BYTES = 1 << 18;
/** After a jump, reads start at this size and then double. So both scattered and nearby lines need few reads. */
const READ_AFTER_JUMP_BYTES = 1024;

/**
 * Walks the lines of a file that we wrote, so that parts of them can be copied without becoming strings. Every line ends
 * in a line feed. The cursor is the span of its current line.
 */
export class LineCursor implements Span {
  bytes = Buffer.allocUnsafe(FIRST_BUFFER_BYTES);
  view = viewOf(this.bytes);
  start = 0;
  end = -1;
  /** Where in the file `bytes` starts, and where the last jump went. */
  private offset = 0;
  private jumpedTo = 0;
  private filled = 0;
  private file: number | undefined;

  /** The file need not exist until it is read. */
  constructor(private readonly path: string) {}

  next(): boolean {
    this.start = this.end + 1;
    for (;;) {
      this.bytes[this.filled] = LF;
      this.end = this.bytes.indexOf(LF, this.start);
      if (this.end < this.filled) return true;
      if (!this.readMore()) return false;
    }
  }

  /** Makes the line that starts at this byte of the file the next one. */
  jumpTo(position: number): void {
    if (position < this.offset || position > this.offset + this.filled)
      [this.offset, this.jumpedTo, this.filled] = [position, position, 0];
    this.end = position - this.offset - 1;
  }

  moveTo(position: number): this {
    this.jumpTo(position);
    if (!this.next()) throw new Error(`${this.path} has no line at byte ${position}`);
    return this;
  }

  /** What stands between the line's tabs. An empty cell is `undefined`. */
  cells(): (Span | undefined)[] {
    const { bytes, view } = this;
    const cells: (Span | undefined)[] = [];
    for (let start = this.start, end = start; start <= this.end; start = ++end) {
      while (end < this.end && bytes[end] !== TAB) end++;
      cells.push(end > start ? { bytes, view, start, end } : undefined);
    }
    return cells;
  }

  /** The position of the next tab. The line must have one after `position`. */
  tabAfter(position: number): number {
    return this.bytes[position + 1] === TAB ? position + 1 : this.bytes.indexOf(TAB, position + 1);
  }

  copyTo(out: ByteWriter, start: number, end: number): void {
    out.copy(this.view, start, end);
  }

  text(): string {
    return this.bytes.toString('utf8', this.start, this.end);
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
  }

  private readMore(): boolean {
    this.bytes.copyWithin(0, this.start, this.filled);
    this.offset += this.start;
    this.filled -= this.start;
    this.start = 0;
    if (this.filled > this.bytes.length / 2) {
      this.bytes = Buffer.concat([this.bytes], 2 * this.bytes.length);
      this.view = viewOf(this.bytes);
    }
    const position = this.offset + this.filled;
    const room = this.bytes.length - SLACK_BYTES - this.filled;
    const length = Math.min(room, position - this.jumpedTo + READ_AFTER_JUMP_BYTES);
    const read = readSync((this.file ??= openSync(this.path, 'r')), this.bytes, this.filled, length, position);
    this.filled += read;
    return read > 0;
  }
}

/** Runs `work` with a cursor for each path, and closes them all. */
export function withCursors<Name extends string, T>(
  paths: Record<Name, string>,
  work: (cursors: Record<Name, LineCursor>) => T,
): T {
  const cursors = Object.entries<string>(paths).map(([name, path]) => [name, new LineCursor(path)] as const);
  try {
    return work(Object.fromEntries(cursors) as Record<Name, LineCursor>);
  } finally {
    for (const [, cursor] of cursors) cursor.close();
  }
}

export function* fileLines(path: string): Generator<string, void> {
  const cursor = new LineCursor(path);
  try {
    while (cursor.next()) yield cursor.text();
  } finally {
    cursor.close();
  }
}

export function numberIn({ bytes, start, end }: Span): number {
  let number = 0;
  for (let at = start; at < end; at++) number = number * 10 + (bytes[at]! - 0x30);
  return number;
}
