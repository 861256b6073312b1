import { sumOf } from '../../domain/grouping.js';
import { mostGrowthOf, plainBytesOf, storedBytesOf, storedOf, type Piece } from './gzip-pieces.js';
import type { Block, PartFile } from './part-file.js';
import type { Column, Layout } from './row-format.js';
import { i32, i64, list, struct, text, yesOrNo, type Thrift } from './thrift.js';
import { requireWholeCharacters } from './value-writer.js';

/**
 * A Parquet file of flat, optional columns. Each block gives one page to each column, so the file's size is known before
 * a block is added. The numbers are those of the format's parquet.thrift.
 */

export const MOST_PRECISION = 38;
export const PRECISION_IN_64_BITS = 18;
const [BOOLEAN, INT32, INT64, DOUBLE, BYTES, FIXED_BYTES] = [0, 1, 2, 5, 6, 7];
const [UTF8, DECIMAL, DATE, MICROSECONDS, JSON_TEXT] = [0, 5, 6, 10, 19];
const [OPTIONAL, PLAIN, RUN_LENGTH, GZIP, DATA_PAGE] = [1, 0, 3, 2, 0];
const MAGIC = Buffer.from('PAR1');
const GROUP_BYTES = 32_000_000;
/** Upper limits on what the footer takes for the file, and beside its name for a column and for each of its chunks. */
const [FOOTER_BYTES, COLUMN_BYTES, CHUNK_BYTES] = [200, 40, 100];
/** For a page's header, levels and gzip frame, and for a value that grows once its column's type is inferred. */
const PAGE_BYTES = 100;

export interface StoredColumn {
  name: string;
  kind: 'text' | 'json' | 'binary' | 'boolean' | 'integer' | 'decimal' | 'float' | 'date' | 'timestamp' | 'instant';
  physical: number;
  /** The bytes of a value. It is 0 if each value starts with its length. */
  size: number;
  precision: number;
  scale: number;
}

/** Whether Parquet has a type for all of the column's values. */
export const hasParquetType = ({ type }: Pick<Column, 'type'>): boolean =>
  type !== undefined && (type.kind !== 'decimal' || (type.precision ?? Infinity) <= MOST_PRECISION);

/** Readers refuse a file with no columns. */
export const withAColumn = (layout: Layout): Layout =>
  layout.columns.length > 0 ? layout : { ...layout, columns: [{ name: '_', from: '_' }] };

/** A time of day is text, because a database's may be negative or longer than a day. */
export function storedColumnOf(column: Column): StoredColumn {
  const { name, date_format } = column;
  const type = date_format === undefined && hasParquetType(column) ? column.type! : ({ kind: 'text' } as const);
  const kind = type.kind === 'time' ? 'text' : type.kind;
  const { precision = 0, scale = 0 } = type.kind === 'decimal' ? type : {};
  const stored = (physical: number, size: number): StoredColumn => ({ name, kind, physical, size, precision, scale });
  if (kind === 'text' || kind === 'json' || kind === 'binary') return stored(BYTES, 0);
  if (kind === 'boolean') return stored(BOOLEAN, 1);
  if (kind === 'date') return stored(INT32, 4);
  if (precision > PRECISION_IN_64_BITS) return stored(FIXED_BYTES, 16);
  return stored(kind === 'float' ? DOUBLE : INT64, 8);
}

function schemaElementOf({ name, kind, physical, size, precision, scale }: StoredColumn): Thrift {
  const timestamp = (isUtc: boolean) => struct({ 8: struct({ 1: yesOrNo(isUtc), 2: struct({ 2: struct({}) }) }) });
  const annotations: Partial<Record<typeof kind, Record<number, Thrift>>> = {
    text: { 6: i32(UTF8) },
    json: { 6: i32(JSON_TEXT) },
    date: { 6: i32(DATE) },
    decimal: { 6: i32(DECIMAL), 7: i32(scale), 8: i32(precision) },
    timestamp: { 10: timestamp(false) },
    instant: { 6: i32(MICROSECONDS), 10: timestamp(true) },
  };
  const length: Record<number, Thrift> = physical === FIXED_BYTES ? { 2: i32(size) } : {};
  return struct({ 1: i32(physical), ...length, 3: i32(OPTIONAL), 4: text(name), ...annotations[kind] });
}

/** `compressed` is the gzip of the page's levels and values. */
export function pageOf(rows: number, plainBytes: number, compressed: Uint8Array): Piece {
  const values = struct({ 1: i32(rows), 2: i32(PLAIN), 3: i32(RUN_LENGTH), 4: i32(RUN_LENGTH) });
  const header = struct({ 1: i32(DATA_PAGE), 2: i32(plainBytes), 3: i32(compressed.length), 5: values }).bytes;
  const stored = new Uint8Array(header.length + compressed.length);
  stored.set(header);
  stored.set(compressed, header.length);
  return { stored, plainBytes: header.length + plainBytes, checksum: 0 };
}

export class ParquetPart implements PartFile {
  readonly mostFrameBytes: number;
  private readonly columns: StoredColumn[];
  private readonly groupFooterBytes: number;
  private readonly groups: Block[][] = [];
  private groupBytes = Infinity;
  private size: number;

  constructor(layout: Layout) {
    this.columns = withAColumn(layout).columns.map(storedColumnOf);
    for (const { name } of this.columns) requireWholeCharacters(name, name);
    const [count, names] = [this.columns.length, sumOf(this.columns, ({ name }) => Buffer.byteLength(name))];
    this.size = FOOTER_BYTES + count * COLUMN_BYTES + names;
    this.groupFooterBytes = (count + 1) * CHUNK_BYTES + names;
    this.mostFrameBytes = this.size + this.groupFooterBytes + count * PAGE_BYTES + mostGrowthOf(layout.limitBytes);
  }

  sizeWith({ pieces }: Block): number {
    return this.size + storedBytesOf(pieces) + (this.groupBytes > GROUP_BYTES ? this.groupFooterBytes : 0);
  }

  add(block: Block): void {
    this.size = this.sizeWith(block);
    if (this.groupBytes > GROUP_BYTES) {
      this.groups.push([]);
      this.groupBytes = 0;
    }
    this.groups.at(-1)!.push(block);
    this.groupBytes += plainBytesOf(block.pieces);
  }

  finish(): Uint8Array[] {
    const content: Uint8Array[][] = [[MAGIC]];
    let offset = MAGIC.length;
    const groups = this.groups.map((blocks) => {
      const chunks = this.columns.map(({ name, physical }, column) => {
        const pages = blocks.map(({ pieces }) => pieces[column]!);
        const start = offset;
        content.push(storedOf(pages));
        offset += storedBytesOf(pages);
        const facts = struct({
          1: i32(physical),
          2: list([i32(PLAIN), i32(RUN_LENGTH)]),
          3: list([text(name)]),
          4: i32(GZIP),
          5: i64(rowsOf(blocks)),
          6: i64(plainBytesOf(pages)),
          7: i64(offset - start),
          9: i64(start),
        });
        return struct({ 2: i64(0), 3: facts });
      });
      return struct({
        1: list(chunks),
        2: i64(sumOf(blocks, ({ pieces }) => plainBytesOf(pieces))),
        3: i64(rowsOf(blocks)),
      });
    });
    const schema = [struct({ 4: text('schema'), 5: i32(this.columns.length) }), ...this.columns.map(schemaElementOf)];
    const rows = rowsOf(this.groups.flat());
    const { bytes } = struct({ 1: i32(1), 2: list(schema), 3: i64(rows), 4: list(groups), 6: text('quayside') });
    const length = Buffer.alloc(4);
    length.writeUInt32LE(bytes.length);
    return [...content.flat(), Buffer.concat([bytes, length, MAGIC])];
  }
}

const rowsOf = (blocks: Block[]): number => sumOf(blocks, ({ rows }) => rows);
