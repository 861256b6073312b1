import * as ascii from '../ascii.js';
import * as jsonBytes from '../values/json-bytes.js';
import { DecimalSum } from '../values/numbers.js';
import { decimalsOfSum, figuresOf, summedNamesOf, sumText } from './control-text.js';
import { DateFormat } from './date-format.js';
import { MOST_DIGITS, plainNumber, scaledDigits } from './decimals.js';
import { Encoder, UnknownCharacter } from './encoder.js';
import { FieldIndex } from './field-index.js';
import { pieceOf, type Piece } from './gzip-pieces.js';
import { Moment } from './moment.js';
import type { Column, Layout } from './row-format.js';
import { Refusal, ValueWriter } from './value-writer.js';

const { COMMA, CR, LF, MINUS, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = ascii;
const { findMember, skipFiller, skipValue, START_OF_NULL, textOf } = jsonBytes;
const [POINT, ZERO, LETTER_E, TO_SMALL] = [0x2e, 0x30, 0x65, 0x20];
const SMALL_DIGITS = 15;
const POWERS_OF_TEN = Array.from({ length: SMALL_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

const withOtherMark = (text: string): string => text.replace(/[.,]/, (found) => (found === ',' ? '.' : ','));

interface Summed {
  column: Column;
  field: number;
  /** The narrowest that a control line gives it. */
  width: number;
  /** The decimals that the sum is always written with. */
  decimals: number;
  sum: DecimalSum;
}

/** A column whose value lies within the top-level field `root`. */
interface Nested {
  field: number;
  root: number;
  steps: Buffer[];
}

/** Writes messages as rows into `out`, from `length` on. Each format has a subclass. */
export abstract class RowWriter extends ValueWriter {
  /** What stands between two rows. */
  readonly joiner: Buffer = Buffer.alloc(0);
  protected readonly columns: Column[];
  protected readonly fields: FieldIndex;
  /** For each field of a column or a sum, where its value starts in the current message, or 0. */
  protected readonly valueStarts: Int32Array;
  protected readonly fieldOfColumn: Int32Array;
  protected readonly dateFormats: (DateFormat | undefined)[];
  protected readonly summed: Summed[];
  protected readonly moment = new Moment();
  /** The column that is being written. */
  protected column = 0;
  /** Whether each column is a top-level field. */
  protected readonly isFlat: boolean;
  private readonly nested: Nested[] = [];
  private readonly constants: { field: number; at: number }[] = [];
  private readonly encoder: Encoder | undefined;

  constructor(
    protected readonly layout: Layout,
    json: Buffer,
    out: Buffer,
  ) {
    // The constants stand after the messages, so that they are written like any other value.
    const tokens = layout.columns.flatMap(({ value }) =>
      value === undefined ? [] : Buffer.from(JSON.stringify(value)),
    );
    super(
      tokens.length > 0 ? Buffer.concat([json, ...tokens]) : json,
      out,
      layout.extension === 'csv' && layout.encoding === undefined,
    );
    const { columns, timezone } = layout;
    const summedColumns = summedNamesOf(layout).map(
      (name) => columns.find((column) => column.name === name) ?? { name, from: name },
    );
    this.columns = columns;
    this.fields = new FieldIndex();
    this.fieldOfColumn = Int32Array.from(columns, ({ from, value }) =>
      value === undefined ? this.fields.named(from).number : this.fields.reserve(),
    );
    let at = json.length;
    for (const [column, { value, steps: [root, ...steps] = [] }] of columns.entries()) {
      const field = this.fieldOfColumn[column]!;
      if (root !== undefined)
        this.nested.push({
          field,
          root: this.fields.named(root).number,
          steps: steps.map((step) => Buffer.from(step)),
        });
      if (value === undefined) continue;
      this.constants.push({ field, at });
      at += tokens[this.constants.length - 1]!.length;
    }
    this.isFlat = this.nested.length + this.constants.length === 0;
    this.summed = summedColumns.map((column) => ({
      column,
      field: this.fields.named(column.from).number,
      width: Math.min(...figuresOf(layout).map(({ field, width }) => (field === column.name && width) || Infinity)),
      decimals: decimalsOfSum(column),
      sum: new DecimalSum(),
    }));
    this.valueStarts = new Int32Array(this.fields.size);
    this.dateFormats = columns.map(({ date_format }) =>
      date_format === undefined ? undefined : new DateFormat(date_format, timezone),
    );
    this.encoder = Encoder.of(layout.encoding);
  }

  /** Takes where a message starts, and returns where it ends. Throws a `Refusal` that names the column. */
  row(start: number): number {
    const rowStart = this.length;
    try {
      const end = this.write(start);
      if (this.encoder) this.length = this.encoder.encode(this.out, rowStart, this.length);
      for (let index = 0; index < this.summed.length; index++) this.addTo(this.summed[index]!);
      return end;
    } catch (error) {
      if (error instanceof UnknownCharacter) this.column = this.columnWith(error.character);
      if (error instanceof Refusal) error.column ??= this.columns[this.column]?.name;
      throw error;
    }
  }

  /** Forgets the rows that were written. */
  clear(): void {
    this.length = 0;
    for (const summed of this.summed) summed.sum = new DecimalSum();
  }

  get sums(): string[] {
    return this.summed.map(({ sum }) => sum.withAllDecimals);
  }

  /** The rows that were written, as their file stores them. */
  pieces(_rows: number): Piece[] {
    return [pieceOf(this.out.subarray(0, this.length), this.layout.gzip)];
  }

  /** Writes the row, and leaves `valueStarts` set. */
  protected abstract write(start: number): number;

  /** Sets `valueStarts`, and returns where the message ends. */
  protected findValues(start: number): number {
    const { json, fields, valueStarts } = this;
    for (let field = 0; field < valueStarts.length; field++) valueStarts[field] = 0;
    let at = skipFiller(json, start + 1);
    for (let field = fields.start; json[at] === QUOTE;) {
      field = fields.find(json, at, field);
      at = skipFiller(json, fields.end);
      if (field.number < valueStarts.length) valueStarts[field.number] = at;
      at = skipFiller(json, skipValue(json, at));
    }
    if (!this.isFlat) this.findOtherValues();
    return at + 1;
  }

  private findOtherValues(): void {
    const { json, valueStarts } = this;
    for (const { field, at } of this.constants) valueStarts[field] = at;
    for (const { field, root, steps } of this.nested) {
      if (valueStarts[field] !== 0) continue;
      let at = valueStarts[root]!;
      for (let step = 0; step < steps.length && at !== 0; step++) at = findMember(json, at, steps[step]!);
      valueStarts[field] = at;
    }
  }

  /** Turns to a column. Returns where its value starts, or 0 if that is missing or null. */
  protected valueIn(column: number): number {
    const at = this.valueStarts[this.fieldOfColumn[(this.column = column)]!]!;
    return this.json[at] === START_OF_NULL ? 0 : at;
  }

  /** Text without its quotes, and anything else as JSON. */
  protected anyValue(at: number): number {
    const first = this.json[at];
    if (first === QUOTE) return this.text(at);
    return first === OPEN_OBJECT || first === OPEN_ARRAY ? this.compactJson(at) : this.scalar(at);
  }

  /** As `anyValue`, or in the column's date format. */
  protected asText(at: number): void {
    const dateFormat = this.dateFormats[this.column];
    if (dateFormat === undefined) this.anyValue(at);
    else this.date(at, dateFormat);
  }

  /** What a string says, or a number or a word as it was sent. */
  protected textAt(at: number): string {
    const { json } = this;
    const end = skipValue(json, at);
    return json[at] === QUOTE ? textOf(json, at, end) : json.toString('latin1', at, end);
  }

  /** Sets `moment`, or returns false. */
  protected readMoment(at: number): boolean {
    const start = this.length;
    this.anyValue(at);
    const end = this.length;
    this.length = start;
    return this.moment.read(this.out, start, end);
  }

  /** The quick way to a number times ten to the `scale`. It is NaN unless that is whole and has at most 15 digits. */
  protected smallUnits(at: number, scale: number): number {
    const { json } = this;
    const isNegative = json[at] === MINUS;
    const start = isNegative ? ++at : at;
    let units = 0;
    let point = -1;
    for (let byte = json[at]!; (byte - ZERO) >>> 0 < 10 || byte === POINT; byte = json[++at]!)
      if (byte === POINT) point = at;
      else units = units * 10 + byte - ZERO;
    const zeros = point < 0 ? scale : scale - (at - point - 1);
    if (at === start || zeros < 0 || at - start + zeros > SMALL_DIGITS || (json[at]! | TO_SMALL) === LETTER_E)
      return NaN;
    return (isNegative ? -units : units) * POWERS_OF_TEN[zeros]!;
  }

  /** Empty text stays empty. */
  protected date(at: number, format: DateFormat): number {
    const start = this.length;
    const end = this.anyValue(at);
    if (this.length === start) return end;
    this.length = this.moment.read(this.out, start, this.length) ? format.write(this.moment, this.out, start) : -1;
    if (this.length < 0) throw new Refusal('is not a date such as 2027-01-02 or 2027-01-02T10:00:00Z');
    return end;
  }

  /** Gives the number that was written from `start` on a decimal comma. */
  protected useComma(start: number): void {
    const { out, length } = this;
    for (let at = start; at < length; at++) if (out[at] === POINT) out[at] = COMMA;
  }

  protected newline(): void {
    if (this.layout.newline === 'crlf') this.out[this.length++] = CR;
    this.out[this.length++] = LF;
  }

  /** A number, or text that spells one with this decimal mark, as a plain number. Empty text is none. */
  protected numberAt(at: number, mark = '.'): string | undefined {
    let text = this.textAt(at);
    if (text === '') return undefined;
    if (this.json[at] === QUOTE && mark === ',') text = withOtherMark(text);
    const plain = plainNumber(text);
    if (plain !== undefined) return plain;
    throw new Refusal(
      plainNumber(withOtherMark(text)) === undefined
        ? `is not a number such as -12${mark}5, of at most ${MOST_DIGITS} digits`
        : `is text with a decimal ${mark === ',' ? 'point' : 'comma'}. Expected a number without quotes, such as 12.50, or text such as "12${mark}50"`,
    );
  }

  protected scaled(plain: string, scale: number): string {
    const digits = scaledDigits(plain, scale);
    if (digits === undefined)
      throw new Refusal(scale === 0 ? 'is not a whole number' : `has more than ${scale} decimals`);
    return digits;
  }

  private addTo({ column, field, width, decimals, sum }: Summed): void {
    const at = this.valueStarts[field]!;
    if (at === 0 || this.json[at] === START_OF_NULL) return;
    const small = this.smallUnits(at, sum.scale);
    // A sign, a zero, a decimal mark and the decimals may join the digits.
    const room = width - 3 - Math.max(sum.scale, decimals);
    if (room > 0 && Math.abs(small) < POWERS_OF_TEN[Math.min(room, SMALL_DIGITS)]!) return sum.addUnits(small);
    try {
      const plain = this.numberAt(at, column.scale === undefined ? this.layout.decimal : '.');
      if (plain === undefined) return;
      if (plain.length + 1 + decimals > width && sumText(this.layout, column.name, plain).length > width)
        throw new Refusal(`is longer than the ${width} characters that its sum may have`);
      sum.add(plain);
    } catch (error) {
      if (error instanceof Refusal) error.column = column.name;
      throw error;
    }
  }

  /** A whole row is encoded at once, so the column of a bad character is looked for afterwards. */
  private columnWith(character: string): number {
    const has = (at: number) => {
      const token = this.json.toString('utf8', at, skipValue(this.json, at));
      return token.includes(character) || JSON.stringify(JSON.parse(token)).includes(character);
    };
    return this.columns.findIndex((_, column) => this.valueIn(column) !== 0 && has(this.valueIn(column)));
  }
}
