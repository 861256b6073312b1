import * as ascii from '../ascii.js';
import * as jsonBytes from '../values/json-bytes.js';
import type { Layout } from './row-format.js';
import { RowWriter } from './row-writer.js';
import * as values from './value-writer.js';

const { APOSTROPHE, BACKSLASH, byteSet, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = ascii;
const { ENDS_SCALAR, skipFiller, skipValue, START_OF_NULL } = jsonBytes;
const { Refusal, requireBareCell, UNESCAPED } = values;
const STARTS_FORMULA = byteSet('=+-@\t\r');
const NUMBER_OR_PHONE = /^[+-][\d ().,/-]*(e[+-]?\d+)?%?$|^-Infinity$/i;

/** Writes messages as rows of the given columns. Other fields are left out. */
export class CsvWriter extends RowWriter {
  private readonly separator: Buffer;
  private readonly quotesAll: boolean;
  /** The bytes for which a cell has to be quoted afterwards. */
  private readonly needsQuotes: Uint8Array;
  /** The bytes at which a value ends, or needs more than copying. */
  private readonly stopsText: Uint8Array;
  private readonly stopsScalar: Uint8Array;
  /** Whether each column has a field of its own, which then has the column's number. */
  private readonly mayBeInOrder: boolean;

  constructor(layout: Layout, json: Buffer, out: Buffer) {
    super(layout, json, out);
    this.separator = Buffer.from(layout.separator);
    this.quotesAll = layout.quote === 'all';
    // Checks only the separator's first byte. A cell that ends with part of a long separator also needs quotes.
    const first = this.separator[0]!;
    this.needsQuotes = this.quotesAll ? byteSet('"') : byteSet('"\r\n').fill(1, first, first + 1);
    this.stopsText = this.needsQuotes.slice().fill(1, BACKSLASH, BACKSLASH + 1);
    this.stopsScalar = byteSet(`{[${layout.decimal === ',' ? '.' : ''}`).map(
      (stops, byte) => stops | ENDS_SCALAR[byte]! | this.needsQuotes[byte]!,
    );
    this.mayBeInOrder = this.isFlat && this.fieldOfColumn.every((field, column) => field === column);
  }

  protected write(start: number): number {
    const rowStart = this.length;
    let end = -1;
    try {
      if (this.mayBeInOrder) end = this.cellsInOrder(start);
    } catch (error) {
      // The field may come again, and only its last value counts.
      if (!(error instanceof Refusal)) throw error;
    }
    if (end < 0) {
      this.length = rowStart;
      end = this.cellsInAnyOrder(start);
    }
    // Readers skip a blank line.
    if (this.length === rowStart && this.layout.quote !== 'none') this.length += this.out.write('""', rowStart);
    this.newline();
    return end;
  }

  /** The quick way, in one pass. Returns -1 on meeting a field whose column is already written. */
  private cellsInOrder(start: number): number {
    const { json, fields, valueStarts } = this;
    const width = this.columns.length;
    for (let field = 0; field < valueStarts.length; field++) valueStarts[field] = 0;
    let column = -1;
    let at = skipFiller(json, start + 1);
    for (let field = fields.start; json[at] === QUOTE;) {
      field = fields.find(json, at, field);
      at = skipFiller(json, fields.end);
      if (field.number <= column) return -1;
      if (field.number < valueStarts.length) valueStarts[field.number] = at;
      if (field.number < width) {
        this.separators(field.number - Math.max(column, 0));
        this.column = column = field.number;
        at = skipFiller(json, this.cell(at));
      } else at = skipFiller(json, skipValue(json, at));
    }
    this.separators(width - 1 - Math.max(column, 0));
    return at + 1;
  }

  private cellsInAnyOrder(start: number): number {
    const end = this.findValues(start);
    for (let column = 0; column < this.columns.length; column++) {
      if (column > 0) this.separators(1);
      const at = this.valueIn(column);
      if (at !== 0) this.cell(at);
    }
    return end;
  }

  private separators(count: number): void {
    for (; count > 0; count--) this.bytes(this.separator);
  }

  /** Null gets no quotes even under `quote: all`, which tells it from empty text. */
  private cell(at: number): number {
    const { json, out, quotesAll } = this;
    const first = json[at]!;
    if (first === START_OF_NULL) return at + 'null'.length;
    if (this.dateFormats[this.column] !== undefined) return this.anyCell(at);

    // Most values can be copied as they stand.
    const isText = first === QUOTE;
    const stops = isText ? this.stopsText : this.stopsScalar;
    let from = isText ? at + 1 : at;
    let to = this.length;
    if (isText && STARTS_FORMULA[json[from]!] === 1) return this.anyCell(at);
    if (quotesAll) out[to++] = QUOTE;
    let byte = json[from]!;
    for (; stops[byte] === 0; byte = json[++from]!) out[to++] = byte;
    if (isText && byte !== QUOTE) return this.restOfText(at, from, to);
    if (!isText && ENDS_SCALAR[byte] === 0) return this.anyCell(at);
    if (quotesAll) out[to++] = QUOTE;
    this.length = to;
    return isText ? from + 1 : from;
  }

  /** Goes on with the text at `at`, of which all before `from` is copied. Prose is unescaped and quoted in one pass. */
  private restOfText(at: number, from: number, to: number): number {
    const { json, out, stopsText, needsQuotes, quotesAll, length: start } = this;
    // An escape at the start may begin a formula.
    if (from === at + 1 || this.layout.quote === 'none') return this.anyCell(at);
    if (!quotesAll) {
      out.copyWithin(start + 1, start, to++);
      out[start] = QUOTE;
    }
    let isQuoted = quotesAll ? 1 : 0;
    for (let byte = json[from]!; byte !== QUOTE;) {
      if (byte === BACKSLASH && (byte = UNESCAPED[json[++from]!]!) === 0) return this.anyCell(at);
      isQuoted |= needsQuotes[byte]!;
      if (byte === QUOTE) out[to++] = QUOTE;
      do out[to++] = byte;
      while (stopsText[(byte = json[++from]!)] === 0);
    }
    if (isQuoted === 1) out[to++] = QUOTE;
    else out.copyWithin(start, start + 1, to--);
    this.length = to;
    return from + 1;
  }

  private anyCell(at: number): number {
    const { out, needsQuotes, quotesAll } = this;
    if (quotesAll) out[this.length++] = QUOTE;
    const start = this.length;
    at = this.content(at);
    const end = this.length;
    let index = start;
    while (index < end && needsQuotes[out[index]!] === 0) index++;
    if (index < end && this.layout.quote === 'none')
      requireBareCell(out.toString('utf8', start, end), this.layout.separator);
    else if (index < end) {
      if (quotesAll) out.copyWithin(start - 1, start, this.length--);
      this.quote(quotesAll ? start - 1 : start);
    } else if (quotesAll) out[this.length++] = QUOTE;
    return at;
  }

  private content(at: number): number {
    const { out, length: start } = this;
    const first = this.json[at];
    const dateFormat = this.dateFormats[this.column];
    if (dateFormat !== undefined) return this.date(at, dateFormat);
    if (first === OPEN_OBJECT || first === OPEN_ARRAY)
      return this.layout.nested === 'map' ? this.goNotation(at) : this.compactJson(at);
    if (first === QUOTE) {
      at = this.text(at);
      if (this.length > start && STARTS_FORMULA[out[start]!] === 1) this.escapeFormula(start);
    } else {
      at = this.scalar(at);
      if (this.layout.decimal === ',') this.useComma(start);
    }
    return at;
  }

  private escapeFormula(start: number): void {
    const { out } = this;
    if (this.layout.formulas === 'keep' || NUMBER_OR_PHONE.test(out.toString('latin1', start, this.length))) return;
    out.copyWithin(start + 1, start, this.length++);
    out[start] = APOSTROPHE;
  }

  /** Quotes the cell in place: moves it right to make room, and then copies it back with its quotes doubled. */
  private quote(start: number): void {
    const { out, length: end } = this;
    const shift = end - start + 1;
    out.copyWithin(start + shift, start, end);
    let to = start;
    out[to++] = QUOTE;
    for (let from = start + shift; from < end + shift; from++)
      if ((out[to++] = out[from]!) === QUOTE) out[to++] = QUOTE;
    out[to++] = QUOTE;
    this.length = to;
  }
}
