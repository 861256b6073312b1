import { closeSync, openSync, readSync } from 'node:fs';
import { SLACK_BYTES, viewOf, type ByteWriter } from './records/byte-writer.js';

const FIRST_BUFFER_BYTES = 1 << 18;
const [TAB, LF] = [0x09, 0x0a];

/** Walks the lines of a file that we wrote, for copying parts of them without making strings. */
export class LineCursor {
  /** Holds the line from `start` to `end`, where its line feed is, until the next call to `next`. */
  bytes = Buffer.allocUnsafe(FIRST_BUFFER_BYTES);
  start = 0;
  end = -1;
  private view = viewOf(this.bytes);
  private filled = 0;
  private readonly file: number;

  constructor(path: string) {
    this.file = openSync(path, 'r');
  }

  next(): boolean {
    this.start = this.end + 1;
    while ((this.end = this.bytes.indexOf(LF, this.start)) < 0 || this.end >= this.filled) {
      if (!this.readMore()) return false;
    }
    return true;
  }

  /** The line must have one there. */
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
    closeSync(this.file);
  }

  private readMore(): boolean {
    this.filled = this.bytes.copy(this.bytes, 0, this.start, this.filled);
    this.start = 0;
    if (this.filled > this.bytes.length / 2) {
      this.bytes = Buffer.concat([this.bytes], 2 * this.bytes.length);
      this.view = viewOf(this.bytes);
    }
    const read = readSync(this.file, this.bytes, this.filled, this.bytes.length - SLACK_BYTES - this.filled, null);
    this.filled += read;
    return read > 0;
  }
}
