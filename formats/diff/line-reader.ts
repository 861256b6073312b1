import { closeSync, openSync, readSync } from 'node:fs';

const FIRST_READ_BYTES = 1024;
const READ_AHEAD_BYTES = 1 << 16;

/** Reads the line that starts at a given byte. Lines that are asked for in order cost few reads. */
export class LineReader {
  private file: number | undefined;
  private buffer = Buffer.allocUnsafe(READ_AHEAD_BYTES);
  private window = this.buffer.subarray(0, 0);
  private start = -1;

  constructor(private readonly path: string) {}

  lineAt(offset: number): string {
    const from = offset - this.start;
    const isNear = from >= 0 && from <= this.window.length;
    const end = isNear ? this.window.indexOf(0x0a, from) : -1;
    if (end >= 0) return this.window.toString('utf8', from, end);

    this.file ??= openSync(this.path, 'r');
    this.start = offset;
    for (let size = isNear ? READ_AHEAD_BYTES : FIRST_READ_BYTES; ; size *= 4) {
      if (size > this.buffer.length) this.buffer = Buffer.allocUnsafe(size);
      this.window = this.buffer.subarray(0, readSync(this.file, this.buffer, 0, size, offset));
      if (this.window.includes(0x0a)) return this.lineAt(offset);
      if (this.window.length < size) throw new Error(`${this.path} has no line at byte ${offset}`);
    }
  }

  close(): void {
    if (this.file !== undefined) closeSync(this.file);
  }
}
