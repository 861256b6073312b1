import * as ascii from '../ascii.js';
import { LIMITS } from '../limits.js';
import type { LineCursor } from '../line-cursor.js';
import type { ByteWriter } from '../records/byte-writer.js';
import { ignoredUnder } from '../records/ignored.js';
import type { Entry, IndexCursor } from '../records/index-entry.js';
import { endOfItem } from '../records/json-array.js';
import { KEY_SEPARATOR, type Field, type RecordFile, type RecordWriter } from '../records/record-writer.js';
import { START_OF_NULL } from '../values/json-bytes.js';
import type { Kind, ResultColumn } from './run-query.js';
import type { InputField } from './write-input.js';

const { BACKSLASH, QUOTE, TAB } = ascii;
const [MINUS, POINT, ZERO, NINE] = [0x2d, 0x2e, 0x30, 0x39];

export type Cursors = Record<'rows' | 'lines', LineCursor> & { index: IndexCursor };

/**
 * The quick way for the most usual query, `SELECT *` with a few more columns. It copies a record and its key whole. A
 * fingerprint is a sum over the fields, so it only adds the new ones. The files are the same as `RecordWriter` would write.
 */
export class RecordExtender {
  /** For each added column, whether some record has a value in it. */
  readonly isFilled: boolean[] = [];
  /** Where each computed value starts and ends in the current row. */
  private readonly bounds: number[] = [];

  private constructor(
    private readonly added: { field: Field; isIgnored: boolean; isNumber: boolean }[],
    private readonly isKeyed: boolean,
    private readonly cursors: Cursors,
    private readonly files: Record<RecordFile, ByteWriter>,
    private readonly writer: RecordWriter,
  ) {}

  /** The records must have been indexed with the same `key` and `ignore`. */
  static for(
    { columns, fields, isKeyed }: { columns: ResultColumn[]; fields: InputField[]; isKeyed: boolean },
    cursors: Cursors,
    files: Record<RecordFile, ByteWriter>,
    writer: RecordWriter,
  ): RecordExtender | undefined {
    const isWhole = fields.every(({ name }, field) => {
      const column = columns[field];
      return column?.name === name && column.field === field && column.isFromStar;
    });
    const others = columns.slice(fields.length);
    const isPlain = (kind?: Kind) => kind === 'text' || kind === 'number' || kind === 'boolean';
    if (!isWhole || !others.every(({ name, kind }) => isPlain(kind) && !writer.field(name).isDate)) return undefined;
    const added = others.map(({ name, kind }) => ({
      field: writer.field(name),
      isIgnored: ignoredUnder(writer.ignored, name) === true,
      isNumber: kind === 'number',
    }));
    return new RecordExtender(added, isKeyed, cursors, files, writer);
  }

  /** Writes the current row, whose computed values follow `rowEnd`. Returns false if the row needs the slow way. */
  write(rowEnd: number, line: number): boolean {
    const { rows, lines, index } = this.cursors;
    const { records: out, index: indexOut } = this.files;
    const { added, bounds, writer } = this;
    const { fingerprint } = writer;
    const recordEnd = endOfItem(lines) - 1;
    if (this.isKeyed && !hasPlainKey(index)) return false;
    if (recordEnd === lines.start + 1 || !this.findValues(rowEnd)) return false;

    writer.begin();
    lines.copyTo(out, lines.start + 1, recordEnd);
    for (let column = 0; column < added.length; column++) {
      const { field, isIgnored } = added[column]!;
      const from = bounds[2 * column]!;
      const isText = rows.bytes[from] === QUOTE;
      this.isFilled[column] ||= rows.bytes[from] !== START_OF_NULL;
      out.snippet(field.label);
      const valueStart = out.length;
      rows.copyTo(out, from, bounds[2 * column + 1]! - (isText ? 1 : 0));
      if (!isIgnored) fingerprint.add(isText ? field.seed : ~field.seed, out, isText ? valueStart + 1 : valueStart);
      if (isText) out.byte(QUOTE);
    }
    index.copyKeyTo(indexOut);
    fingerprint.addDigest(index.high, index.low);
    writer.end(line);
    return true;
  }

  /** Returns whether DuckDB has spelled each value as we do, apart from zeros at the end of a number. */
  private findValues(rowEnd: number): boolean {
    const { bytes, end: lineEnd } = this.cursors.rows;
    for (let column = 0, at = rowEnd; column < this.added.length; column++) {
      const start = ++at;
      const isNumber = this.added[column]!.isNumber && bytes[start]! <= NINE;
      let point = lineEnd;
      for (; at < lineEnd && bytes[at] !== TAB; at++) {
        const byte = bytes[at]!;
        if (isNumber ? byte > NINE : byte === BACKSLASH) return false;
        if (isNumber && byte === POINT) point = at;
      }
      if (point === start || (point === start + 1 && bytes[start] === MINUS)) return false;
      let end = at;
      while (end > point && bytes[end - 1] === ZERO) end--;
      this.bounds[2 * column] = start;
      this.bounds[2 * column + 1] = end === point + 1 ? point : end;
    }
    return true;
  }
}

/** Whether the key is surely not blank, and not too long. */
function hasPlainKey({ bytes, keyStart: start, end }: Entry): boolean {
  for (let at = start, isFirst = true; at < end; isFirst = bytes[at++] === KEY_SEPARATOR)
    if (isFirst && (bytes[at]! <= QUOTE || bytes[at]! >= 0x7f || bytes[at] === BACKSLASH)) return false;
  return end > start && bytes[end - 1] !== KEY_SEPARATOR && end - start <= LIMITS.keyLength;
}
