import * as ascii from './ascii.js';
import { LIMITS, unreadable } from './limits.js';
import type { Span } from './line-cursor.js';
import { isSameBytes, nextToEscape, Snippet, type ByteWriter } from './records/byte-writer.js';
import { JsonParser } from './tree/json-parser.js';
import { skipString, skipValue, textOf } from './values/json-bytes.js';
import { Literal, type Value } from './values/value.js';

const { BACKSLASH, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = ascii;
const [MINUS, ZERO, NINE] = [0x2d, 0x30, 0x39];
const SHORT_BYTES = 24;

/** Finds the fields of the records that a reader wrote, without making strings of them. A field is known by its number. */
export class RecordCursor {
  readonly names: string[] = [];
  /** The fields of the current record are the first `count` of these, in the record's order. */
  readonly order: number[] = [];
  count = 0;
  /** Where each field's value is in `lines.bytes`. */
  readonly starts: number[] = [];
  readonly ends: number[] = [];
  /** Counts the records, so that nothing has to be cleared between two. */
  private serial = 1;
  private readonly seenIn: number[] = [];
  private readonly labels: Snippet[] = [];
  private readonly numbers = new Map<string, number>();

  constructor(
    readonly lines: Span & { next(): boolean },
    names: string[],
    private readonly mostFields = LIMITS.columns,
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
    const serial = ++this.serial;
    let count = 0;
    for (let at = start + 1; bytes[at] === QUOTE; count++) {
      // Nearly always, a record has the same names as the one before it.
      let field = this.order[count];
      if (field === undefined || !this.isLabelAt(this.labels[field]!, at))
        this.order[count] = field = this.numberOf(textOf(bytes, at, skipString(bytes, at)));
      this.starts[field] = at += this.labels[field]!.length;
      this.ends[field] = at = bytes[at] === QUOTE ? endOfText(this.lines, at) : skipValue(bytes, at);
      this.seenIn[field] = serial;
      if (bytes[at] === COMMA) at++;
    }
    this.count = count;
    return true;
  }

  has(field: number): boolean {
    return this.seenIn[field] === this.serial;
  }

  /** Whether the field is a number or a text that is surely not blank, and not too long for a key. */
  isPlainKey(field: number): boolean {
    if (!this.has(field) || this.ends[field]! - this.starts[field]! > LIMITS.keyLength) return false;
    if (!this.isText(field)) return this.lines.bytes[this.starts[field]!]! <= NINE;
    const first = this.lines.bytes[this.starts[field]! + 1]!;
    return first > QUOTE && first < 0x7f && first !== BACKSLASH;
  }

  isNested(field: number): boolean {
    const first = this.lines.bytes[this.starts[field]!];
    return first === OPEN_OBJECT || first === OPEN_ARRAY;
  }

  isText(field: number): boolean {
    return this.lines.bytes[this.starts[field]!] === QUOTE;
  }

  value(field: number): Value {
    return valueIn(this.lines.bytes, this.starts[field]!, this.ends[field]!);
  }

  /** What stands between the quotes of a text, or the whole of any other value. */
  writeCell(field: number, out: ByteWriter): void {
    const quote = this.isText(field) ? 1 : 0;
    out.copy(this.lines.view, this.starts[field]! + quote, this.ends[field]! - quote);
  }

  private isLabelAt({ view, length }: Snippet, start: number): boolean {
    const { lines } = this;
    return start + length <= lines.end && isSameBytes(view, 0, length, lines.view, start);
  }

  private numberOf(name: string): number {
    if (!this.numbers.has(name)) {
      if (this.names.length === this.mostFields)
        throw unreadable(
          `its records have more than ${LIMITS.columns} different fields, which is the limit for \`sql\`.`,
        );
      this.numbers.set(name, this.names.push(name) - 1);
      this.labels.push(new Snippet(`${JSON.stringify(name)}:`));
      this.starts.push(0);
      this.ends.push(0);
      this.seenIn.push(0);
    }
    return this.numbers.get(name)!;
  }
}

/** As `skipString`, but four bytes at a time. */
function endOfText({ bytes, view }: Span, start: number): number {
  let at = nextToEscape(view, start + 1);
  while (bytes[at] === BACKSLASH) at = nextToEscape(view, at + 2);
  return at + 1;
}

/** For JSON that we or DuckDB wrote. */
export function valueIn(bytes: Buffer, start: number, end: number): Value {
  const first = bytes[bytes[start] === MINUS ? start + 1 : start]!;
  if (first < ZERO || first > NINE) return new JsonParser(bytes.toString('utf8', start, end)).value(-LIMITS.nesting);
  if (end - start > SHORT_BYTES) return new Literal(bytes.toString('latin1', start, end));
  // For a few characters, this is quicker than a call into Node.
  let text = '';
  for (let at = start; at < end; at++) text += String.fromCharCode(bytes[at]!);
  return new Literal(text);
}
