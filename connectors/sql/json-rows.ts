import { isUtf8 } from 'node:buffer';
import { Readable } from 'node:stream';
import { QuaysideError } from '../../domain/failures.js';
import * as ascii from '../../formats/ascii.js';
import { ByteOutput } from '../../formats/firehose/byte-output.js';
import { plainNumber } from '../../formats/firehose/decimals.js';
import { MAX_FIELDS, MAX_JSON_REQUEST_BYTES, MAX_NESTING, MB } from '../../formats/firehose/limits.js';
import { ESCAPES, viewOf } from '../../formats/records/byte-writer.js';
import type { Column } from './database.js';

const { BACKSLASH, CLOSE_ARRAY, CLOSE_OBJECT, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE } = ascii;
export const LARGEST_ROW_BYTES = MAX_JSON_REQUEST_BYTES;
const CHUNK_BYTES = 2 * MB;
/** A control character becomes `\u0001`. */
const MOST_GROWTH = 6;
/** A number or a time may be longer as text than on the wire. */
const CELL_BYTES = 40;
/** A float with such an exponent is written out. `1e-30,` in an array then still fits `MOST_GROWTH`. */
const SMALL_EXPONENT = /e[+-]?([012]?\d|30)$/;

export function checkColumns(columns: Column[]): void {
  const names = columns.map(({ name }) => name);
  const twice = names.find((name, index) => names.indexOf(name) !== index);
  if (twice !== undefined)
    throw new QuaysideError('BadConfiguration', `The query has two columns named "${twice}". Rename one with AS.`);
  if (names.length === 0 || names.length > MAX_FIELDS)
    throw new QuaysideError('BadConfiguration', `The query must give 1 to ${MAX_FIELDS} columns.`);
}

/**
 * Turns the cells in a database's packets into lines of JSON, with no string in between. For each row, call `startRow`, then
 * `key` and one value for each column, and then `endRow`.
 */
export class JsonRows extends ByteOutput {
  /** Whole lines, each chunk in memory of its own. It ends only after `end`, or after `mostRows`. */
  readonly chunks = new Readable({ objectMode: true, highWaterMark: 2, read: () => this.source?.resume() });
  /** Paused while the reader is behind. */
  source: { pause(): unknown; resume(): unknown } | undefined;
  private count = 0;
  private column = 0;
  private view = viewOf(this.out);
  /** What comes before each value, padded to whole words, which are quicker to copy than bytes. */
  private readonly keys: { words: Int32Array; length: number }[];
  private readonly frameBytes: number;

  constructor(
    private readonly columns: Column[],
    private readonly mostRows = Infinity,
  ) {
    super(Buffer.alloc(0));
    this.keys = columns.map(({ name }, index) => {
      const key = Buffer.from(`${index === 0 ? '{' : ','}${JSON.stringify(name)}:`);
      const padded = Buffer.concat([key, Buffer.alloc(3)]);
      const words = Int32Array.from({ length: padded.length >> 2 }, (_, word) => padded.readInt32LE(4 * word));
      return { words, length: key.length };
    });
    this.frameBytes = this.keys.reduce((sum, key) => sum + key.length + CELL_BYTES, 0);
  }

  get isFull(): boolean {
    return this.count >= this.mostRows;
  }

  startRow(rowBytes: number, paddingBytes = 0): void {
    if (rowBytes > LARGEST_ROW_BYTES) throw this.tooLarge();
    const room = this.frameBytes + paddingBytes + rowBytes * MOST_GROWTH;
    if (this.length < CHUNK_BYTES && this.length + room <= this.out.length) return;
    this.flush();
    if (CHUNK_BYTES + room > this.out.length) this.out = Buffer.allocUnsafeSlow(2 * CHUNK_BYTES + room);
    this.view = viewOf(this.out);
  }

  key(column: number): void {
    const { words, length } = this.keys[(this.column = column)]!;
    const { view, length: start } = this;
    for (let word = 0; word < words.length; word++) view.setInt32(start + 4 * word, words[word]!, true);
    this.length = start + length;
  }

  endRow(): void {
    this.out[this.length++] = CLOSE_OBJECT;
    this.out[this.length++] = LF;
    if (++this.count === this.mostRows) this.end();
  }

  end(): void {
    this.flush();
    this.chunks.push(null);
  }

  /** Partners' parsers expect plain digits. */
  float(shortest: string): void {
    this.latin1(shortest.includes('e') && SMALL_EXPONENT.test(shortest) ? plainNumber(shortest)! : shortest);
  }

  text(from: Buffer, start: number, end: number): void {
    const { out } = this;
    let { length } = this;
    let bits = 0;
    out[length++] = QUOTE;
    for (let at = start; at < end; at++) {
      const byte = from[at]!;
      bits |= byte;
      if (byte >= SPACE && byte !== QUOTE && byte !== BACKSLASH) out[length++] = byte;
      else for (const escaped of ESCAPES[byte]!) out[length++] = escaped;
    }
    out[length++] = QUOTE;
    this.length = length;
    if (bits > 127) this.requireUtf8(from, start, end);
  }

  /** The database has checked the syntax. */
  json(from: Buffer, start: number, end: number): void {
    const { out } = this;
    this.requireUtf8(from, start, end);
    for (let at = start, depth = 0, isInText = false; at < end; at++) {
      const byte = from[at]!;
      if (isInText || byte > SPACE) out[this.length++] = byte;
      if (byte === QUOTE) isInText = !isInText;
      else if (byte === BACKSLASH) out[this.length++] = from[++at]!;
      else if (isInText) continue;
      else if (byte === CLOSE_ARRAY || byte === CLOSE_OBJECT) depth--;
      else if ((byte === OPEN_ARRAY || byte === OPEN_OBJECT) && ++depth >= MAX_NESTING)
        throw this.badValue(`has JSON with ${MAX_NESTING} levels or more`, 'Cast the column to text');
    }
  }

  binary(bytes: Buffer): void {
    this.length += this.out.write(`"${bytes.toString('base64')}"`, this.length, 'latin1');
  }

  badValue(fault: string, advice: string): QuaysideError {
    const { name } = this.columns[this.column]!;
    return new QuaysideError(
      'BadData',
      `Row ${this.count + 1} of the query ${fault} in the column "${name}". ${advice}.`,
    );
  }

  tooLarge(): QuaysideError {
    const limit = `${LARGEST_ROW_BYTES / MB} MB`;
    return new QuaysideError(
      'BadData',
      `Row ${this.count + 1} of the query has more than ${limit}. Select less of it.`,
    );
  }

  private requireUtf8(from: Buffer, start: number, end: number): void {
    if (!isUtf8(from.subarray(start, end)))
      throw this.badValue('has text that is not UTF-8', 'Convert it from its real encoding in the query');
  }

  private flush(): void {
    if (this.length === 0) return;
    const chunk = Buffer.allocUnsafeSlow(this.length);
    this.out.copy(chunk);
    this.length = 0;
    if (!this.chunks.push(chunk)) this.source?.pause();
  }
}
