import { fieldsOf, skipValue } from '../values/json-bytes.js';
import { CsvWriter, type CsvStyle } from './csv-writer.js';
import { MOST_GROWTH } from './value-writer.js';

/** How rows are written. It holds no secret, and can be sent to a thread. */
export interface RowFormat extends CsvStyle {
  extension: 'csv' | 'json';
  gzip: boolean;
  /** The columns, if the settings list them. */
  fixedColumns: string[] | undefined;
  /** The size limit of one file, before encryption. */
  limitBytes: number;
}

/** A file is its head, then its rows with the joiner between them, then its tail. */
export interface Frame {
  head: Buffer;
  joiner: Buffer;
  tail: Buffer;
}

/** Writes into `out`, from `length` on. */
export interface RowWriter {
  length: number;
  /** Takes where a message starts, and returns where it ends. */
  row(start: number): number;
}

const NOTHING = Buffer.alloc(0);
const JSON_FRAME: Frame = { head: Buffer.from('[\n'), joiner: Buffer.from(',\n'), tail: Buffer.from('\n]\n') };

export const joinerOf = (format: RowFormat): Buffer => (format.extension === 'json' ? JSON_FRAME.joiner : NOTHING);

export function frameOf(format: RowFormat, columns: string[]): Frame {
  if (format.extension === 'json') return JSON_FRAME;
  const names = columns.map((name) => JSON.stringify(name));
  const header = Buffer.from(`{${names.map((name) => `${name}:${name}`).join()}}`);
  return { head: rowOf(format, columns, header), joiner: NOTHING, tail: NOTHING };
}

export function rowWriter(format: RowFormat, columns: string[], json: Buffer, out: Buffer): RowWriter {
  if (format.extension === 'csv') return new CsvWriter(json, out, columns, format);
  return {
    length: 0,
    row(start) {
      const end = skipValue(json, start);
      this.length += json.copy(out, this.length, start, end);
      return end;
    },
  };
}

/** The most that writing one row may need, given a message of at most `messageBytes`. */
export const roomForRow = (format: RowFormat, columnCount: number, messageBytes: number): number =>
  messageBytes * MOST_GROWTH + (columnCount + 1) * (Buffer.byteLength(format.separator) + 4);

/** The most content that is sure to fit in a file: gzip makes what does not compress a little longer. */
export const contentLimitOf = ({ gzip, limitBytes }: RowFormat): number =>
  gzip ? Math.floor(limitBytes * 0.999) - 200 : limitBytes;

/** The smallest file that holds the message: without those of `columns` that it lacks, unless they are fixed. */
export function fileOfOne(format: RowFormat, message: Buffer, columns?: string[]): Buffer {
  const wanted = columns && new Set(columns);
  const own = format.fixedColumns ?? fieldsOf(message).filter((name) => wanted?.has(name) ?? true);
  const { head, tail } = frameOf(format, own);
  return Buffer.concat([head, rowOf(format, own, message), tail]);
}

function rowOf(format: RowFormat, columns: string[], message: Buffer): Buffer {
  const out = Buffer.allocUnsafe(roomForRow(format, columns.length, message.length));
  const writer = rowWriter(format, columns, message, out);
  writer.row(0);
  return out.subarray(0, writer.length);
}
