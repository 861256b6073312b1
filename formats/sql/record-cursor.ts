import { COMMA, OPEN_OBJECT, QUOTE, TAB } from '../ascii.js';
import { LIMITS, unreadable } from '../limits.js';
import type { LineCursor } from '../line-cursor.js';
import { Snippet, type ByteWriter } from '../records/byte-writer.js';
import { JsonParser } from '../tree/json-parser.js';
import { skipString, skipValue, textOf } from '../values/json-bytes.js';
import type { Value } from '../values/value.js';

/** Finds the fields of the records that a reader wrote, without making strings of them. A field is known by its number. */
export class RecordCursor {
  readonly names: string[] = [];
  /** The fields of the current record are the first `count` of these, in the record's order. */
  readonly order: number[] = [];
  count = 0;
  /** Where each field's value is in `lines.bytes`. */
  readonly starts: number[] = [];
  readonly ends: number[] = [];
  private readonly labels: Snippet[] = [];
  private readonly numbers = new Map<string, number>();

  constructor(
    readonly lines: LineCursor,
    names: string[],
  ) {
    for (const name of names) this.numberOf(name);
  }

  next(): boolean {
    const { lines } = this;
    while (lines.next()) if (lines.bytes[lines.start] === OPEN_OBJECT) return this.split();
    return false;
  }

  split(): true {
    const { bytes, start } = this.lines;
    let count = 0;
    for (let at = start + 1; bytes[at] === QUOTE; count++) {
      // Nearly always, a record has the same names as the one before it.
      let field = this.order[count];
      if (field === undefined || !this.isLabelAt(this.labels[field]!, at))
        this.order[count] = field = this.numberOf(textOf(bytes, at, skipString(bytes, at)));
      this.starts[field] = at += this.labels[field]!.length;
      this.ends[field] = at = skipValue(bytes, at);
      if (bytes[at] === COMMA) at++;
    }
    this.count = count;
    return true;
  }

  isText(field: number): boolean {
    return this.lines.bytes[this.starts[field]!] === QUOTE;
  }

  value(field: number): Value {
    return parseValue(this.lines.bytes.toString('utf8', this.starts[field], this.ends[field]));
  }

  /** What stands between the quotes of a text. */
  writeCell(field: number, out: ByteWriter): void {
    this.lines.copyTo(out, this.starts[field]! + 1, this.ends[field]! - 1);
  }

  private isLabelAt({ view, length }: Snippet, start: number): boolean {
    const { lines } = this;
    if (start + length > lines.end) return false;
    let at = 0;
    while (at + 4 < length && view.getInt32(at) === lines.view.getInt32(start + at)) at += 4;
    while (at < length && view.getUint8(at) === lines.bytes[start + at]) at++;
    return at === length;
  }

  private numberOf(name: string): number {
    if (!this.numbers.has(name)) {
      if (this.names.length === LIMITS.columns)
        throw unreadable(
          `its records have more than ${LIMITS.columns} different fields, which is the limit for \`sql\`.`,
        );
      this.numbers.set(name, this.names.push(name) - 1);
      this.labels.push(new Snippet(`${JSON.stringify(name)}:`));
      this.starts.push(0);
      this.ends.push(0);
    }
    return this.numbers.get(name)!;
  }
}

/** For JSON that we or DuckDB wrote. */
export const parseValue = (json: string): Value => new JsonParser(json).value(-LIMITS.nesting);

/** The number that ends at `end` in a line of an index, where numbers are in hexadecimal. */
export function indexNumber({ bytes }: LineCursor, end: number): number {
  let number = 0;
  for (let at = end - 1, unit = 1; bytes[at] !== X && bytes[at] !== TAB; at--, unit *= 16)
    number += unit * (bytes[at]! - (bytes[at]! > NINE ? A - 10 : ZERO));
  return number;
}

const [ZERO, NINE, A, X] = Buffer.from('09ax') as unknown as [number, number, number, number];

/** The record's line in the partner's file. */
export const lineIn = (index: LineCursor): number => indexNumber(index, index.bytes.lastIndexOf(TAB, index.end));
