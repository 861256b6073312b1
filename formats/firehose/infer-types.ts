import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { byteSet } from '../ascii.js';
import { nextMessage } from '../values/json-bytes.js';
import type { ColumnType } from './column-type.js';
import { plainNumber } from './decimals.js';
import { hasParquetType, MOST_PRECISION, PRECISION_IN_64_BITS } from './parquet-part.js';
import { layoutOf, type Layout, type RowFormat } from './row-format.js';
import { RowWriter } from './row-writer.js';
import { Pile, Spool } from './spool.js';
import type { Chunks } from './write-parts.js';

/** Rows with the same fields. `types` follows `columns`. */
export interface Table {
  columns: string[];
  types?: (ColumnType | undefined)[];
  chunks: Chunks;
}

const STARTS_NUMBER = byteSet('-0123456789');
const STARTS_BOOLEAN = byteSet('tf');

/** The fields whose type the format needs, and neither the input nor the schema gives. */
export function untypedFieldsOf(format: RowFormat, { columns, types }: Table): string[] {
  if (format.extension !== 'parquet') return [];
  const untyped = layoutOf(format, columns, types).columns.filter((one) => !one.date_format && !hasParquetType(one));
  return untyped.map(({ from }) => from);
}

/** Reads all rows once, to find a type that holds every value of each field. They wait in `scratchPath` meanwhile. */
export async function withInferredTypes<T>(
  format: RowFormat,
  table: Table,
  scratchPath: string,
  work: (table: Table) => Promise<T>,
): Promise<T> {
  const untyped = new Map(untypedFieldsOf(format, table).map((field) => [field, new Seen()]));
  const names = [...untyped.keys()];
  const layout = layoutOf({ ...format, schema: format.schema && names.map((name) => ({ name, from: name })) }, names);
  const [spool, pile] = [new Spool(scratchPath), new Pile()];
  try {
    for await (const json of table.chunks) {
      const surveyor = new Surveyor(layout, json, [...untyped.values()]);
      for (let at = nextMessage(json, 0); at < json.length;) at = nextMessage(json, surveyor.row(at));
      spool.add(pile, json);
      await spool.took(json.length, 1);
      await yieldToLoop();
    }
    // A nested field is not among the table's own columns.
    const columns = [...new Set([...table.columns, ...names])];
    const types = columns.map((field, index) => untyped.get(field)?.type(table.types?.[index]) ?? table.types?.[index]);
    return await work({ columns, types, chunks: spool.chunksOf(pile) });
  } finally {
    await spool.close();
  }
}

/** What the values of one field were. */
class Seen {
  hasBooleans = false;
  hasNumbers = false;
  hasOthers = false;
  exceeds64Bits = false;
  wholeDigits = 0;
  scale = 0;
  /** Ten to the power of all those digits. */
  unitsBelow = 0;

  addNumber(text: string): void {
    const plain = plainNumber(text);
    if (plain === undefined) return void (this.hasOthers = true);
    const point = plain.indexOf('.');
    const wholeDigits = (point < 0 ? plain.length : point) - Number(plain[0] === '-');
    this.hasNumbers = true;
    this.wholeDigits = Math.max(this.wholeDigits, wholeDigits);
    this.scale = Math.max(this.scale, point < 0 ? 0 : plain.length - point - 1);
    this.unitsBelow = 10 ** (this.wholeDigits + this.scale);
    if (point < 0 && wholeDigits > PRECISION_IN_64_BITS)
      this.exceeds64Bits ||= BigInt.asIntN(64, BigInt(plain)) !== BigInt(plain);
  }

  /** A decimal of unknown size stays a decimal, even if its values happen to be whole or null. */
  type(known: ColumnType | undefined): ColumnType {
    const { hasBooleans, hasNumbers, scale } = this;
    if (this.hasOthers || (hasBooleans && hasNumbers) || this.wholeDigits + scale > MOST_PRECISION)
      return { kind: 'text' };
    if (hasBooleans) return { kind: 'boolean' };
    if (known?.kind === 'decimal' || scale > 0 || this.exceeds64Bits)
      return { kind: 'decimal', precision: MOST_PRECISION, scale };
    return { kind: hasNumbers ? 'integer' : 'text' };
  }
}

/** Looks at the values, and writes nothing. */
class Surveyor extends RowWriter {
  constructor(
    layout: Layout,
    json: Buffer,
    private readonly seen: Seen[],
  ) {
    super(layout, json, Buffer.alloc(0));
  }

  protected write(start: number): number {
    const { json } = this;
    const end = this.findValues(start);
    for (let column = 0; column < this.seen.length; column++) {
      const [at, seen] = [this.valueIn(column), this.seen[column]!];
      if (at === 0 || seen.hasOthers) continue;
      if (STARTS_NUMBER[json[at]!] === 1) {
        // Most numbers are no longer than one before them.
        if (!(Math.abs(this.smallUnits(at, seen.scale)) < seen.unitsBelow)) seen.addNumber(this.textAt(at));
      } else if (STARTS_BOOLEAN[json[at]!] === 1) seen.hasBooleans = true;
      else seen.hasOthers = true;
    }
    return end;
  }
}
