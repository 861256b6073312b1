import { closeSync, openSync, readSync } from 'node:fs';
import { isSameBytes, SLACK_BYTES, viewOf, type ByteWriter } from './byte-writer.js';

// An index has an entry for each record, in the order of the records. An entry is a head, and then the record's key.

/** Where each part of the head is. It starts with the length of the key. All numbers are little-endian. */
const [ORIGIN, START, HIGH, LOW, HEAD_BYTES] = [4, 8, 16, 20, 24];
const BUFFER_BYTES = 1 << 18;

/** The entry at some place in a buffer. */
export class Entry {
  view: DataView;
  at = 0;

  constructor(public bytes: Buffer) {
    this.view = viewOf(bytes);
  }

  /** The record's line in the partner's file. In the index of a baseline with ranks, the number of the file that set it. */
  get origin(): number {
    return this.view.getUint32(this.at + ORIGIN, true);
  }

  /** The record's first byte in its file. */
  get start(): number {
    return this.view.getFloat64(this.at + START, true);
  }

  /** Half of the fingerprint, as is `low`. */
  get high(): number {
    return this.view.getUint32(this.at + HIGH, true);
  }

  get low(): number {
    return this.view.getUint32(this.at + LOW, true);
  }

  get keyStart(): number {
    return this.at + HEAD_BYTES;
  }

  get end(): number {
    return this.keyStart + this.view.getInt32(this.at, true);
  }

  /** Where the bytes start that tell it from other entries: its key or, if it has none, its fingerprint. */
  get identityStart(): number {
    return this.at + (this.view.getInt32(this.at, true) === 0 ? HIGH : HEAD_BYTES);
  }

  key(): string {
    return this.bytes.toString('utf8', this.keyStart, this.end);
  }

  hasSameKey(other: Entry): boolean {
    const { end } = this;
    const shift = other.at - this.at;
    return other.end === end + shift && isSameBytes(this.view, this.identityStart, end, other.view, shift);
  }

  hasSameFingerprint(other: Entry): boolean {
    return this.low === other.low && this.high === other.high;
  }

  copyKeyTo(out: ByteWriter): void {
    out.copy(this.view, this.keyStart, this.end);
  }

  copyTo(out: ByteWriter, origin = this.origin, start = this.start): void {
    const head = beginEntry(out);
    this.copyKeyTo(out);
    endEntry(out, head, origin, start, this);
  }

  protected use(bytes: Buffer): void {
    [this.bytes, this.view] = [bytes, viewOf(bytes)];
  }
}

/** Walks an index. It is its own current entry. */
export class IndexCursor extends Entry {
  /** Where in the file `bytes` starts. */
  private offset = 0;
  private filled = 0;
  private nextAt = 0;
  private readonly file: number;

  constructor(path: string) {
    super(Buffer.allocUnsafe(BUFFER_BYTES));
    this.file = openSync(path, 'r');
  }

  /** Where in the file the entry is. */
  get position(): number {
    return this.offset + this.at;
  }

  next(): boolean {
    this.at = this.nextAt;
    while (this.keyStart > this.filled || this.end > this.filled) if (!this.readMore(BUFFER_BYTES)) return false;
    this.nextAt = this.end;
    return true;
  }

  moveTo(position: number): this {
    if (position < this.offset || position > this.offset + this.filled) {
      [this.offset, this.at, this.filled] = [position, 0, 0];
      // The next move may be a jump too.
      this.readMore(1024);
    }
    this.nextAt = position - this.offset;
    if (!this.next()) throw new Error(`an index has no entry at byte ${position}`);
    return this;
  }

  close(): void {
    closeSync(this.file);
  }

  private readMore(mostBytes: number): boolean {
    this.bytes.copyWithin(0, this.at, this.filled);
    this.offset += this.at;
    this.filled -= this.at;
    this.at = this.nextAt = 0;
    if (this.filled > this.bytes.length / 2) this.use(Buffer.concat([this.bytes], 2 * this.bytes.length));
    const length = Math.min(mostBytes, this.bytes.length - SLACK_BYTES - this.filled);
    const read = readSync(this.file, this.bytes, this.filled, length, this.offset + this.filled);
    if (read === 0 && this.filled > 0) throw new Error('an index ends in the middle of an entry');
    this.filled += read;
    return read > 0;
  }
}

export function withIndex<T>(path: string, work: (entry: IndexCursor) => T): T {
  const cursor = new IndexCursor(path);
  try {
    return work(cursor);
  } finally {
    cursor.close();
  }
}

/** The key is then written to `out`, before `endEntry` gets what this returns. */
export const beginEntry = (out: ByteWriter): number => out.skip(HEAD_BYTES);

export function endEntry(
  out: ByteWriter,
  head: number,
  origin: number,
  start: number,
  fingerprint: Pick<Entry, 'high' | 'low'>,
): void {
  const { view } = out;
  view.setInt32(head, out.length - head - HEAD_BYTES, true);
  view.setUint32(head + ORIGIN, origin, true);
  view.setFloat64(head + START, start, true);
  view.setUint32(head + HIGH, fingerprint.high, true);
  view.setUint32(head + LOW, fingerprint.low, true);
  out.flushIfFull();
}
