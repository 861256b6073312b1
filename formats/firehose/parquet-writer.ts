import { gzipSync } from 'node:zlib';
import { QUOTE } from '../ascii.js';
import { viewOf } from '../records/byte-writer.js';
import { readNumber } from '../values/numbers.js';
import type { Piece } from './gzip-pieces.js';
import { pageOf, storedColumnOf, withAColumn, type StoredColumn } from './parquet-part.js';
import type { Layout } from './row-format.js';
import { RowWriter } from './row-writer.js';
import { varint } from './thrift.js';
import { Refusal } from './value-writer.js';

const LENGTH_BYTES = 4;
const COMPRESSION_LEVEL = 1;
const EXAMPLES = { date: '2027-01-02', timestamp: '2027-01-02T10:00:00', instant: '2027-01-02T10:00:00Z' };
const NUMBER = /^-?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;

/**
 * Writes a row as a byte for each column that says whether it has a value, and then that value as Parquet stores it. A
 * block's rows are turned into columns once the block is complete.
 */
export class ParquetWriter extends RowWriter {
  private readonly stored = this.columns.map(storedColumnOf);
  private readonly unitsBelow = Float64Array.from(this.stored, ({ kind, precision }) =>
    kind === 'integer' ? Infinity : 10 ** precision,
  );
  private readonly valueBytes = new Float64Array(this.columns.length);
  private readonly view = viewOf(this.out);

  constructor(layout: Layout, json: Buffer, out: Buffer) {
    super(withAColumn(layout), json, out);
  }

  override clear(): void {
    super.clear();
    this.valueBytes.fill(0);
  }

  override pieces(rows: number): Piece[] {
    const { out, view, stored } = this;
    const bitBytes = Math.ceil(rows / 8);
    const run = varint(2 * bitBytes + 1);
    const levelsAt = LENGTH_BYTES + run.length;
    const valuesAt = levelsAt + bitBytes;
    const pages = stored.map((_, column) => Buffer.alloc(valuesAt + this.valueBytes[column]!));
    const views = pages.map(viewOf);
    const ends = new Int32Array(stored.length).fill(valuesAt);
    for (let row = 0, at = 0; row < rows; row++)
      for (let column = 0; column < pages.length; column++) {
        if (out[at++] === 0) continue;
        const page = pages[column]!;
        const end = at + (stored[column]!.size || LENGTH_BYTES + view.getUint32(at, true));
        let to = ends[column]!;
        page[levelsAt + (row >> 3)]! |= 1 << (row & 7);
        for (const words = views[column]!; at + 4 <= end; at += 4, to += 4)
          words.setInt32(to, view.getInt32(at, true), true);
        while (at < end) page[to++] = out[at++]!;
        ends[column] = to;
      }
    return pages.map((page, column) => {
      page.writeUInt32LE(run.length + bitBytes);
      page.set(run, LENGTH_BYTES);
      const plain = stored[column]!.kind === 'boolean' ? packedFrom(page, valuesAt) : page;
      return pageOf(rows, plain.length, gzipSync(plain, { level: COMPRESSION_LEVEL }));
    });
  }

  protected write(start: number): number {
    const { json, out, stored } = this;
    const end = this.findValues(start);
    for (let column = 0; column < stored.length; column++) {
      const at = this.valueIn(column);
      const isNull = at === 0 || (stored[column]!.size > 0 && json[at] === QUOTE && json[at + 1] === QUOTE);
      out[this.length++] = isNull ? 0 : 1;
      if (isNull) continue;
      const valueStart = this.length;
      this.value(at, stored[column]!);
      this.valueBytes[column]! += this.length - valueStart;
    }
    return end;
  }

  private value(at: number, column: StoredColumn): void {
    const { kind, size } = column;
    const { view, length: start } = this;
    if (size === 0) return this.byteArray(at, kind);
    if (kind === 'integer' || kind === 'decimal') this.exactNumber(at, column);
    else if (kind === 'float') view.setFloat64(start, this.float(at), true);
    else if (kind === 'boolean') this.out[start] = this.boolean(at);
    else this.time(at, kind as keyof typeof EXAMPLES);
    this.length = start + size;
  }

  private byteArray(at: number, kind: StoredColumn['kind']): void {
    const start = (this.length += LENGTH_BYTES);
    if (kind === 'binary') this.length += this.out.write(this.textAt(at), start, 'base64');
    else if (kind === 'json') this.compactJson(at);
    else this.asText(at);
    this.view.setUint32(start - LENGTH_BYTES, this.length - start, true);
  }

  private exactNumber(at: number, { kind, size, precision, scale }: StoredColumn): void {
    const { view, length: start } = this;
    const small = this.smallUnits(at, scale);
    if (Math.abs(small) < this.unitsBelow[this.column]!) return this.smallInteger(small, size);
    const digits = this.scaled(this.numberAt(at)!, scale);
    const units = BigInt(digits);
    if (kind === 'integer' && BigInt.asIntN(64, units) !== units) throw new Refusal('does not fit in 64 bits');
    if (kind === 'decimal' && digits.replace('-', '').length > precision)
      throw new Refusal(`has more than ${precision - scale} digits before the decimal mark`);
    if (size === 8) return view.setBigInt64(start, units, true);
    view.setBigInt64(start, units >> 64n);
    view.setBigInt64(start + 8, units);
  }

  /** A wide decimal is the one value that Parquet stores with its highest byte first. */
  private smallInteger(units: number, size: number): void {
    const { view, length: start } = this;
    const high = Math.floor(units / 2 ** 32);
    if (size === 8) {
      view.setInt32(start, units, true);
      view.setInt32(start + 4, high, true);
    } else {
      view.setInt32(start, high >> 31);
      view.setInt32(start + 4, high >> 31);
      view.setInt32(start + 8, high);
      view.setInt32(start + 12, units);
    }
  }

  private float(at: number): number {
    const text = this.textAt(at);
    const number = Number(text);
    if (text === 'NaN' || text === 'Infinity' || text === '-Infinity') return number;
    if (!NUMBER.test(text)) throw new Refusal('is not a number');
    if (!isExactly(number, text)) throw new Refusal('has digits that a float would lose');
    return number;
  }

  private boolean(at: number): number {
    const index = ['false', 'true'].indexOf(this.textAt(at));
    if (index < 0) throw new Refusal('is neither true nor false');
    return index;
  }

  private time(at: number, kind: keyof typeof EXAMPLES): void {
    const { moment, view, length: start } = this;
    const isRead = this.readMoment(at) && moment.hasDate && moment.hasTime === (kind !== 'date');
    if (!isRead || (moment.offset !== undefined) !== (kind === 'instant'))
      throw new Refusal(`is not of the type ${kind}, such as ${EXAMPLES[kind]}`);
    if (kind === 'date') return view.setInt32(start, moment.days, true);
    if (moment.nanos % 1000 !== 0) throw new Refusal('is more precise than a microsecond');
    const micros = moment.epochSeconds * 1e6 + moment.nanos / 1000;
    if (Math.abs(micros) < 2 ** 52) return this.smallInteger(micros, 8);
    if (Math.abs(micros) >= 2 ** 63) throw new Refusal('is in a year that Parquet cannot hold');
    view.setBigInt64(start, BigInt(moment.epochSeconds) * 1_000_000n + BigInt(moment.nanos / 1000), true);
  }
}

/** Whether the double gives the text's digits back, when it is printed with as many. */
function isExactly(number: number, text: string): boolean {
  if ((text.length <= 15 && !/e/i.test(text)) || String(number) === text) return true;
  const digits = text.replace(/e.*|[-.]/gi, '').replace(/^0+|0+$/g, '').length;
  if (digits === 0 || digits > 17 || !Number.isFinite(number)) return digits === 0;
  return [String(number), number.toPrecision(digits)].some((shown) => readNumber(shown, '.') === readNumber(text, '.'));
}

/** Turns the page's values, a byte each, into bits. */
function packedFrom(page: Buffer, start: number): Buffer {
  for (let index = 0; start + index < page.length; index++) {
    const bit = page[start + index]!;
    page[start + index] = 0;
    page[start + (index >> 3)]! |= bit << (index & 7);
  }
  return page.subarray(0, start + Math.ceil((page.length - start) / 8));
}
