import { APOSTROPHE, byteSet, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE } from '../ascii.js';
import { skipFiller, skipValue, START_OF_NULL } from '../values/json-bytes.js';
import { FieldIndex } from './field-index.js';
import { ValueWriter } from './value-writer.js';

export interface CsvStyle {
  separator: string;
  nested: 'map' | 'json';
  formulas: 'escape' | 'keep';
}

const STARTS_FORMULA = byteSet('=+-@\t\r');
const NUMBER_OR_PHONE = /^[+-][\d ().,/-]*(e[+-]?\d+)?%?$|^-Infinity$/i;

/** Writes messages as rows of the given columns. Other fields are left out. */
export class CsvWriter extends ValueWriter {
  private readonly fields: FieldIndex;
  private readonly separator: Buffer;
  private readonly needsQuotes: Uint8Array;
  private readonly valueStarts: Int32Array;

  constructor(
    json: Buffer,
    out: Buffer,
    private readonly columns: string[],
    private readonly style: CsvStyle,
  ) {
    super(json, out);
    this.fields = new FieldIndex(columns);
    this.separator = Buffer.from(style.separator);
    // Checks only the separator's first byte. A cell that ends with part of a long separator also needs quotes.
    this.needsQuotes = byteSet('"\r\n').fill(1, this.separator[0], this.separator[0]! + 1);
    this.valueStarts = new Int32Array(columns.length);
  }

  /** Takes where a message starts, and returns where it ends. */
  row(start: number): number {
    const rowStart = this.length;
    let end = this.cellsInOrder(start);
    if (end < 0) {
      this.length = rowStart;
      end = this.cellsInAnyOrder(start);
    }
    // Readers skip a blank line.
    if (this.length === rowStart) this.length += this.out.write('""', rowStart);
    this.out[this.length++] = LF;
    return end;
  }

  /** The quick way, in one pass. Returns -1 on meeting a field whose column is already written. */
  private cellsInOrder(start: number): number {
    const { json, fields } = this;
    const width = this.columns.length;
    let column = -1;
    let at = skipFiller(json, start + 1);
    for (let field = fields.start; json[at] === QUOTE;) {
      field = fields.find(json, at, field);
      at = skipFiller(json, fields.end);
      if (field.number <= column) return -1;
      if (field.number < width) {
        this.separators(field.number - Math.max(column, 0));
        column = field.number;
        at = skipFiller(json, this.cell(at));
      } else at = skipFiller(json, skipValue(json, at));
    }
    this.separators(width - 1 - Math.max(column, 0));
    return at + 1;
  }

  private cellsInAnyOrder(start: number): number {
    const { json, fields, valueStarts } = this;
    valueStarts.fill(0);
    let at = skipFiller(json, start + 1);
    for (let field = fields.start; json[at] === QUOTE;) {
      field = fields.find(json, at, field);
      at = skipFiller(json, fields.end);
      if (field.number < valueStarts.length) valueStarts[field.number] = at;
      at = skipFiller(json, skipValue(json, at));
    }
    for (let column = 0; column < valueStarts.length; column++) {
      if (column > 0) this.separators(1);
      if (valueStarts[column] !== 0) this.cell(valueStarts[column]!);
    }
    return at + 1;
  }

  private separators(count: number): void {
    for (; count > 0; count--) this.bytes(this.separator);
  }

  private cell(at: number): number {
    const { out, needsQuotes, length: start } = this;
    const first = this.json[at];
    if (first === START_OF_NULL) return at + 'null'.length;
    if (first === QUOTE) {
      at = this.text(at);
      if (this.length > start && STARTS_FORMULA[out[start]!] === 1) this.escapeFormula(start);
    } else if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) at = this.scalar(at);
    else at = this.style.nested === 'map' ? this.goNotation(at) : this.compactJson(at);

    for (let index = start, end = this.length; index < end; index++) {
      if (needsQuotes[out[index]!] === 0) continue;
      this.quote(start);
      break;
    }
    return at;
  }

  private escapeFormula(start: number): void {
    const { out } = this;
    if (this.style.formulas === 'keep' || NUMBER_OR_PHONE.test(out.toString('latin1', start, this.length))) return;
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
