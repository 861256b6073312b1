import { closeSync, openSync } from 'node:fs';
import * as ascii from '../ascii.js';
import { writeAll, WriteBehind } from './write-behind.js';

export const ESCAPES = Array.from({ length: 0x80 }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);
const LONGEST_ESCAPE = '\\u0000'.length;

const EACH = 0x01_01_01_01;

/**
 * Finds the bytes of a little-endian word that a JSON string must escape: control characters, quotes and backslashes. It sets
 * the top bit of each. Only the first mark is certain.
 */
export function bytesToEscape(word: number): number {
  const [quotes, backslashes] = [word ^ (QUOTE * EACH), word ^ (BACKSLASH * EACH)];
  return ((word - SPACE * EACH) | (quotes - EACH) | (backslashes - EACH)) & ~word & (0x80 * EACH);
}

export const firstMarked = (marks: number): number => (31 - Math.clz32(marks & -marks)) >> 3;

/** There must be such a byte, with three more after it. */
export function nextToEscape(view: DataView, start: number): number {
  for (let at = start; ; at += 4) {
    const marks = bytesToEscape(view.getInt32(at, true));
    if (marks !== 0) return at + firstMarked(marks);
  }
}

const { BACKSLASH, LF, QUOTE, SPACE } = ascii;

const FIRST_BUFFER_BYTES = 1 << 14;
const FLUSH_BYTES = 1 << 19;
const WRITE_BEHIND_AFTER_BYTES = 16_000_000;
/** Copies move whole words, and so reach this far past their end, in the source and here. */
export const SLACK_BYTES = 8;

const CAPITAL_DIGITS = Buffer.from('0123456789ABCDEF');
const ZERO = 0x30;
const HEX_PAIRS = Uint16Array.from({ length: 256 }, (_, byte) =>
  Buffer.from(byte.toString(16).padStart(2, '0')).readUint16BE(),
);

export const viewOf = (bytes: Buffer): DataView => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);

/** Whether `other` has these bytes of `view`, `shift` bytes further on. */
export function isSameBytes(view: DataView, start: number, end: number, other: DataView, shift: number): boolean {
  let at = start;
  for (; at + 4 <= end; at += 4) if (view.getInt32(at, true) !== other.getInt32(at + shift, true)) return false;
  for (; at < end; at++) if (view.getUint8(at) !== other.getUint8(at + shift)) return false;
  return true;
}

/** Text that is written again and again, encoded once. */
export class Snippet {
  readonly view: DataView;
  readonly length: number;

  constructor(text: string) {
    this.length = Buffer.byteLength(text);
    this.view = viewOf(Buffer.from(text + ' '.repeat(SLACK_BYTES)));
  }
}

const HEX_PREFIX = new Snippet('0x');

/** Writes a file in very many small pieces. Nothing leaves the buffer before `endLine` or `flushIfFull`. */
export class ByteWriter {
  private bytes = Buffer.allocUnsafe(FIRST_BUFFER_BYTES);
  view = viewOf(this.bytes);
  length = 0;
  private flushedBytes = 0;
  private behind: WriteBehind | undefined;
  private readonly file: number;

  constructor(
    path: string,
    private readonly mayWriteBehind = false,
  ) {
    this.file = openSync(path, 'w');
  }

  /** Where in the file the next byte goes. */
  get position(): number {
    return this.flushedBytes + this.length;
  }

  byte(value: number): void {
    this.reserve(1);
    this.bytes[this.length++] = value;
  }

  /** Leaves room for bytes that are set through `view`, and returns where they go. */
  skip(bytes: number): number {
    this.reserve(bytes);
    return (this.length += bytes) - bytes;
  }

  /** For a few bytes, a loop is several times faster than a call to `Buffer.copy`. */
  copy(source: DataView, start: number, end: number): void {
    this.reserve(end - start);
    const { view } = this;
    for (let from = start, to = this.length; from < end; from += 8, to += 8) {
      view.setInt32(to, source.getInt32(from, true), true);
      view.setInt32(to + 4, source.getInt32(from + 4, true), true);
    }
    this.length += end - start;
  }

  /** UTF-8 text, as it stands between the quotes of a JSON string. In the source, each quote may come twice. */
  copyEscaped(source: DataView, start: number, end: number, hasDoubledQuotes: boolean): void {
    this.reserve(end - start);
    let { view, length: to } = this;
    let from = start;
    while (from < end) {
      const word = source.getInt32(from, true);
      view.setInt32(to, word, true);
      const marks = bytesToEscape(word);
      if (marks === 0) {
        from += 4;
        to += 4;
        continue;
      }
      from += firstMarked(marks);
      to += firstMarked(marks);
      if (from >= end) break;
      const byte = source.getUint8(from);
      this.length = to;
      this.reserve(end - from + LONGEST_ESCAPE);
      view = this.view;
      const escape = ESCAPES[byte]!;
      for (let at = 0; at < escape.length; at++) view.setUint8(to++, escape[at]!);
      from += byte === QUOTE && hasDoubledQuotes ? 2 : 1;
    }
    this.length = to - (from - end);
  }

  snippet({ view, length }: Snippet): void {
    this.copy(view, 0, length);
  }

  text(text: string): void {
    this.reserve(text.length * 3);
    this.length += this.bytes.write(text, this.length);
  }

  /** What stands between the quotes of a JSON string. */
  escaped(text: string): void {
    if (text.length > 64) return this.text(JSON.stringify(text).slice(1, -1));
    this.reserve(text.length);
    const { bytes, length } = this;
    for (let index = 0; index < text.length; index++) {
      const code = text.charCodeAt(index);
      if (code < SPACE || code > 0x7e || code === QUOTE || code === BACKSLASH)
        return this.text(JSON.stringify(text).slice(1, -1));
      bytes[length + index] = code;
    }
    this.length += text.length;
  }

  /** Eight hexadecimal digits. */
  private hex(word: number): void {
    this.reserve(8);
    this.view.setInt32(this.length, (HEX_PAIRS[word >>> 24]! << 16) | HEX_PAIRS[(word >>> 16) & 255]!);
    this.view.setInt32(this.length + 4, (HEX_PAIRS[(word >>> 8) & 255]! << 16) | HEX_PAIRS[word & 255]!);
    this.length += 8;
  }

  /** Two words as one hexadecimal number, in capitals and with no zeros in front. */
  shortHex(high: number, low: number): void {
    this.reserve(16);
    const first = Math.min(15, (high === 0 ? 32 + Math.clz32(low) : Math.clz32(high)) >> 2);
    for (let digit = first; digit < 16; digit++)
      this.bytes[this.length++] = CAPITAL_DIGITS[((digit < 8 ? high : low) >>> (28 - 4 * (digit & 7))) & 15]!;
  }

  /** For a whole number from 0 to 2 ** 32. */
  decimal(value: number): void {
    let digits = 1;
    for (let limit = 10; limit <= value; limit *= 10) digits++;
    const start = this.skip(digits);
    for (let at = this.length - 1, rest = value; at >= start; at--, rest = (rest / 10) >>> 0)
      this.bytes[at] = ZERO + (rest % 10);
  }

  /** For DuckDB, in hexadecimal: that is several times quicker to write than decimal. */
  number(value: number): void {
    this.snippet(HEX_PREFIX);
    if (value >= 2 ** 32) this.hex(value / 2 ** 32);
    this.hex(value);
  }

  endLine(): void {
    this.byte(LF);
    this.flushIfFull();
  }

  line(text: string): void {
    this.text(text);
    this.endLine();
  }

  flushIfFull(): void {
    if (this.length >= FLUSH_BYTES) this.flush();
  }

  close(): void {
    try {
      this.flush();
      this.behind?.end();
    } finally {
      closeSync(this.file);
    }
  }

  private flush(): void {
    if (this.mayWriteBehind && this.flushedBytes > WRITE_BEHIND_AFTER_BYTES) this.behind ??= new WriteBehind(this.file);
    if (this.behind) this.behind.write(this.bytes.subarray(0, this.length));
    else writeAll(this.file, this.bytes.subarray(0, this.length));
    this.flushedBytes += this.length;
    this.length = 0;
  }

  private reserve(bytes: number): void {
    if (this.length + bytes + SLACK_BYTES > this.bytes.length) this.grow(bytes);
  }

  private grow(bytes: number): void {
    this.bytes = Buffer.concat([this.bytes], 2 * (this.length + bytes + SLACK_BYTES));
    this.view = viewOf(this.bytes);
  }
}

/** A writer for each path. The caller must close them all. */
export function openWriters<Name extends string>(
  paths: Record<Name, string>,
  mayWriteBehind = true,
): Record<Name, ByteWriter> {
  const writers = Object.entries<string>(paths).map(
    ([name, path]) => [name, new ByteWriter(path, mayWriteBehind)] as const,
  );
  return Object.fromEntries(writers) as Record<Name, ByteWriter>;
}

/** Runs `work` with a writer for each path, and closes them all. */
export function withWriters<Name extends string, T>(
  paths: Record<Name, string>,
  work: (writers: Record<Name, ByteWriter>) => T,
  mayWriteBehind = true,
): T {
  const writers = openWriters(paths, mayWriteBehind);
  try {
    return work(writers);
  } finally {
    for (const writer of Object.values<ByteWriter>(writers)) writer.close();
  }
}

export const withWriter = <T>(path: string, work: (out: ByteWriter) => T): T =>
  withWriters({ out: path }, ({ out }) => work(out));
