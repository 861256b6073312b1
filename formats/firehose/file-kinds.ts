import { sumOf } from '../../domain/grouping.js';
import { fieldsOf } from '../values/json-bytes.js';
import { CsvWriter } from './csv-writer.js';
import { MOST_DIGITS } from './decimals.js';
import { FixedWriter } from './fixed-writer.js';
import { JsonLinesWriter, JsonWriter } from './json-writers.js';
import { ParquetPart } from './parquet-part.js';
import { ParquetWriter } from './parquet-writer.js';
import type { FileKind, PartFile } from './part-file.js';
import { mostCopiesIn, type Layout, type RowFormat, type Stamp } from './row-format.js';
import type { RowWriter } from './row-writer.js';
import { SheetWriter } from './sheet-writer.js';
import { TextPart } from './text-part.js';
import { MOST_GROWTH } from './value-writer.js';
import { WorkbookPart } from './workbook-part.js';

const openText: FileKind['open'] = (layout, names, stamp) => new TextPart(layout, names, stamp);

const KINDS: Record<RowFormat['extension'], FileKind> = {
  csv: { Writer: CsvWriter, open: openText, hasHeader: ({ header }) => header ?? true },
  json: { Writer: JsonWriter, open: openText, hasHeader: () => false },
  jsonl: { Writer: JsonLinesWriter, open: openText, hasHeader: () => false },
  xlsx: {
    Writer: SheetWriter,
    open: (layout, names) => new WorkbookPart(layout, names),
    hasHeader: ({ header }) => header ?? true,
  },
  parquet: { Writer: ParquetWriter, open: (layout) => new ParquetPart(layout), hasHeader: () => false },
  fixed: { Writer: FixedWriter, open: openText, hasHeader: ({ header }) => header ?? false },
};

/** For a separator, quotes, a date, a number that is written out, or a workbook's tags. */
const MOST_CELL_BYTES = MOST_DIGITS + 60;
/** No real file has a longer preamble. */
const LONGEST_STAMP: Stamp = { part: 999_999_999, seq: Number.MAX_SAFE_INTEGER, dateMs: 0 };

export const rowWriter = (layout: Layout, json: Buffer, out: Buffer): RowWriter =>
  new KINDS[layout.extension].Writer(layout, json, out);

/** Throws a `Refusal` for a column's name that the header cannot hold. */
export function openPart(layout: Layout, stamp = LONGEST_STAMP): PartFile {
  const kind = KINDS[layout.extension];
  return kind.open(layout, kind.hasHeader(layout) ? headerOf(layout) : Buffer.alloc(0), stamp);
}

function headerOf(layout: Layout): Buffer {
  const columns = layout.columns.map(({ name, width, align }) => ({ name, from: name, width, align }));
  const names = columns.map(({ name }) => JSON.stringify(name));
  const message = Buffer.from(`{${names.map((name) => `${name}:${name}`).join()}}`);
  const { out, length } = writeOne({ ...layout, columns, preamble: undefined, trailer: undefined }, message);
  return out.subarray(0, length);
}

/** Writing a message needs at most `perByte` for each of its bytes, and `besides`. */
export function roomOf({ columns, schema, encoding }: Layout): { perByte: number; besides: number } {
  const copies = mostCopiesIn(schema);
  const cells = sumOf(
    columns,
    ({ name, value, width = 0 }) => MOST_CELL_BYTES + width + MOST_GROWTH * (name.length + (value?.length ?? 0)),
  );
  const encoded = encoding === undefined ? 1 : 3;
  return { perByte: MOST_GROWTH * copies * encoded, besides: (cells + MOST_CELL_BYTES) * encoded };
}

export function roomForRow(layout: Layout, messageBytes: number): number {
  const { perByte, besides } = roomOf(layout);
  return messageBytes * perByte + besides;
}

export function writeOne(layout: Layout, message: Buffer): RowWriter {
  const writer = rowWriter(layout, message, Buffer.allocUnsafe(roomForRow(layout, message.length)));
  writer.row(0);
  return writer;
}

/** The layout of the smallest file that holds the message: without the columns that it lacks, unless they are fixed. */
export function narrowedTo(layout: Layout, message: Buffer): Layout {
  if (layout.schema) return layout;
  const byField = new Map(layout.columns.map((column) => [column.from, column]));
  return { ...layout, columns: fieldsOf(message).flatMap((field) => byField.get(field) ?? []) };
}
