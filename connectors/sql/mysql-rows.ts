import type { EventEmitter } from 'node:events';
import mysql, { type Connection, type FieldPacket } from 'mysql2';
import { QuaysideError } from '../../domain/failures.js';
import * as ascii from '../../formats/ascii.js';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import type { Column } from './database.js';
import type { JsonRows } from './json-rows.js';

/** The driver's prepared statement and its command, whose types leave these out. */
export interface Prepared {
  columns: FieldPacket[];
  execute(values: string[]): Execution;
}

interface Execution extends EventEmitter {
  buildParserFromFields(fields: FieldPacket[]): new () => { next(packet: Packet): void };
}

interface Packet {
  buffer: Buffer;
  offset: number;
  end: number;
}

interface Cell extends Column {
  wireType: number;
  isUnsigned: boolean;
  /** The width that ZEROFILL pads an integer to. */
  length: number;
  /** It is no column of the file, but the offset in seconds of the TIMESTAMP before it. */
  isOffset: boolean;
}

const { COLON, QUOTE } = ascii;
const { Types } = mysql;
const UNSIGNED_FLAG = 32;
const ZEROFILL_FLAG = 64;
const OFFSET = 'quayside_offset_';
const PLUS = 0x2b;
const UTC = '+00:00"';
const BINARY_CHARSET = 63;
const [DASH, DOT, ZERO, LETTER_T] = Buffer.from('-.0T') as unknown as [number, number, number, number];

const INTEGER_BYTES: Record<number, number> = {
  [Types.TINY]: 1,
  [Types.SHORT]: 2,
  [Types.YEAR]: 2,
  [Types.INT24]: 4,
  [Types.LONG]: 4,
  [Types.LONGLONG]: 8,
};

const KINDS: Record<number, ColumnType['kind']> = {
  [Types.FLOAT]: 'float',
  [Types.DOUBLE]: 'float',
  [Types.DATE]: 'date',
  [Types.TIME]: 'time',
  [Types.DATETIME]: 'timestamp',
  [Types.TIMESTAMP]: 'instant',
  [Types.JSON]: 'json',
  [Types.NULL]: 'text',
};

export const cellsOf = (fields: FieldPacket[]): Cell[] =>
  fields.map((field) => {
    const isUnsigned = (Number(field.flags) & UNSIGNED_FLAG) !== 0;
    const { name, columnType: wireType = 0, columnLength: length = 0 } = field;
    return { name, type: typeOf(field, isUnsigned), wireType, isUnsigned, length, isOffset: name.startsWith(OFFSET) };
  });

/**
 * A TIMESTAMP arrives as a local time, which stands for two instants in the hour that is repeated. So the server is asked
 * for each one's offset. A session in UTC is no way out, because it would change what the query means.
 */
export function withOffsets(query: string, cells: Cell[]): string {
  const items = cells.map(({ name, type }, at) => {
    const column = mysql.escapeId(name, true);
    const seconds = `timestampdiff(second, '1970-01-01', ${column}) - floor(unix_timestamp(${column}))`;
    return type.kind === 'instant' ? `${column}, cast(${seconds} as signed) as ${OFFSET}${at}` : column;
  });
  return `select ${items.join()} from (${query}) as quayside_rows`;
}

function typeOf(field: FieldPacket, isUnsigned: boolean): ColumnType {
  const { columnType: wireType = 0, columnLength: length = 0, decimals: scale, characterSet } = field;
  const isExact = (wireType in INTEGER_BYTES && wireType !== Types.YEAR) || wireType === Types.NEWDECIMAL;
  // The zeros are part of the value, as in an account's number, and a number would lose them.
  if (isExact && (Number(field.flags) & ZEROFILL_FLAG) !== 0) return { kind: 'text' };
  // These do not fit a signed integer of 64 bits.
  if ((wireType === Types.LONGLONG && isUnsigned) || (wireType === Types.BIT && length === 64))
    return { kind: 'decimal', precision: 20, scale: 0 };
  if (wireType in INTEGER_BYTES || wireType === Types.BIT) return { kind: 'integer' };
  if (wireType === Types.NEWDECIMAL || wireType === Types.DECIMAL)
    return { kind: 'decimal', precision: length - (scale > 0 ? 1 : 0) - (isUnsigned ? 0 : 1), scale };
  return { kind: KINDS[wireType] ?? (characterSet === BINARY_CHARSET ? 'binary' : 'text') };
}

/** Takes the place of the driver's row parser, which would make a string of each cell, and round large numbers. */
export function tapRows(connection: Connection, execution: Execution, prepared: Cell[], rows: JsonRows): Promise<void> {
  return new Promise((resolve, reject) => {
    let hasFailed = false;
    function fail(error: unknown): void {
      hasFailed = true;
      reject(error);
    }
    execution.buildParserFromFields = (fields) => {
      // The server may choose other types once it has the parameters, and the rows follow those.
      const cells = cellsOf(fields);
      if (cells.length !== prepared.length || cells.some(({ name }, index) => name !== prepared[index]!.name))
        fail(new QuaysideError('NetworkError', "The query's columns changed while it started."));
      const padded = cells.filter(({ type, wireType }) => type.kind === 'text' && wireType in INTEGER_BYTES);
      const paddingBytes = padded.reduce((sum, { length }) => sum + length, 0);
      return class {
        next(packet: Packet): void {
          try {
            if (!hasFailed && !rows.isFull) writeRow(rows, cells, paddingBytes, packet);
          } catch (error) {
            fail(error);
          }
        }
      };
    };
    rows.source = connection;
    connection.once('error', fail);
    execution.on('error', fail).on('end', resolve);
  });
}

function writeRow(rows: JsonRows, cells: Cell[], paddingBytes: number, { buffer: data, offset, end }: Packet): void {
  rows.startRow(end - offset, paddingBytes);
  // A header byte, and then a bit for each NULL, from the third bit on.
  let at = offset + 1 + ((cells.length + 9) >> 3);
  for (let place = 0, column = 0; place < cells.length; place++) {
    const cell = cells[place]!;
    const isNull = data[offset + 1 + ((place + 2) >> 3)]! & (1 << ((place + 2) & 7));
    if (!cell.isOffset) rows.key(column++);
    if (!isNull) at = (cell.isOffset ? writeOffset : writeValue)(rows, cell, data, at);
    else if (!cell.isOffset) rows.latin1('null');
  }
  rows.endRow();
}

/** Takes the place of the `UTC` that was just written. */
function writeOffset(rows: JsonRows, { wireType }: Cell, data: Buffer, at: number): number {
  const minutes = data.readInt32LE(at) / 60;
  if (!Number.isInteger(minutes)) throw rows.badValue('has a time whose offset has seconds', 'Set timezone to UTC');
  rows.length -= UTC.length;
  writeDigits(rows, Math.floor(Math.abs(minutes) / 60), 2, minutes < 0 ? DASH : PLUS);
  writeDigits(rows, Math.abs(minutes) % 60, 2, COLON);
  rows.out[rows.length++] = QUOTE;
  return at + INTEGER_BYTES[wireType]!;
}

/** Returns where the value ends. */
function writeValue(rows: JsonRows, { type, wireType, isUnsigned, length }: Cell, data: Buffer, at: number): number {
  const width = INTEGER_BYTES[wireType];
  if (width !== undefined && type.kind === 'text') {
    const value = width === 8 ? data.readBigUInt64LE(at) : data.readUIntLE(at, width);
    rows.latin1(`"${String(value).padStart(length, '0')}"`);
    return at + width;
  }
  if (width !== undefined) {
    const isSmall = width === 8 && data.readInt32LE(at + 4) === 0;
    if (width === 8 && !isSmall) rows.latin1(String(isUnsigned ? data.readBigUInt64LE(at) : data.readBigInt64LE(at)));
    else if (isSmall || isUnsigned) writeInteger(rows, data.readUIntLE(at, Math.min(width, 4)));
    else writeInteger(rows, data.readIntLE(at, width));
    return at + width;
  }
  if (type.kind === 'float') {
    rows.float(wireType === Types.FLOAT ? shortestSingle(data.readFloatLE(at)) : String(data.readDoubleLE(at)));
    return at + (wireType === Types.FLOAT ? 4 : 8);
  }
  // A length of 251 or more follows its first byte, in 2, 3 or 8 bytes.
  const first = data[at++]!;
  const lengthBytes = first < 251 ? 0 : first === 252 ? 2 : first === 253 ? 3 : 8;
  const start = at + lengthBytes;
  const end = start + (lengthBytes === 0 ? first : data.readUIntLE(at, Math.min(lengthBytes, 6)));
  if (type.kind === 'text') rows.text(data, start, end);
  else if (wireType === Types.BIT) rows.latin1(String(BigInt(`0x0${data.toString('hex', start, end)}`)));
  else if (type.kind === 'decimal') rows.bytes(data, start, end);
  else if (type.kind === 'json') rows.json(data, start, end);
  else if (type.kind === 'binary') rows.binary(data.subarray(start, end));
  else writeTime(rows, type.kind, data, start, end);
  return end;
}

function writeInteger(rows: JsonRows, value: number): void {
  if (value < 0) rows.out[rows.length++] = DASH;
  const size = Math.abs(value);
  let digits = 1;
  for (let limit = 10; size >= limit; limit *= 10) digits++;
  writeDigits(rows, size, digits);
}

function writeDigits(rows: JsonRows, value: number, digits: number, before?: number): void {
  const { out } = rows;
  if (before !== undefined) out[rows.length++] = before;
  for (let at = (rows.length += digits) - 1; digits-- > 0; value = (value / 10) >>> 0) out[at--] = ZERO + (value % 10);
}

/** 0.1 as a FLOAT is 0.10000000149011612 as a double. */
function shortestSingle(value: number): string {
  for (let digits = 6; ; digits++) {
    const rounded = Number(value.toPrecision(digits));
    if (Math.fround(rounded) === value) return String(rounded);
  }
}

/** The server leaves out the fields at the end that are zero. */
function writeTime(rows: JsonRows, kind: ColumnType['kind'], data: Buffer, start: number, end: number): void {
  rows.out[rows.length++] = QUOTE;
  if (kind === 'time') {
    if (end > start && data.readUIntLE(start, 5) !== 0)
      throw rows.badValue('has a time outside 00:00 to 23:59', 'Cast the column to CHAR');
    writeClock(rows, data, start + 5, end);
  } else {
    const year = end > start ? data.readUInt16LE(start) : 0;
    const [month, day] = [data[start + 2]!, data[start + 3]!];
    const isInMonth = day <= 28 || new Date(Date.UTC(year, month - 1, day)).getUTCDate() === day;
    if (year === 0 || month === 0 || day === 0 || !isInMonth)
      throw rows.badValue('has a zero or impossible date', 'Cast the column to CHAR, or make such dates NULL');
    writeDigits(rows, year, 4);
    writeDigits(rows, month, 2, DASH);
    writeDigits(rows, day, 2, DASH);
    if (kind !== 'date') writeClock(rows, data, start + 4, end, LETTER_T);
  }
  if (kind === 'instant') rows.latin1(UTC);
  else rows.out[rows.length++] = QUOTE;
}

function writeClock(rows: JsonRows, data: Buffer, at: number, end: number, before?: number): void {
  for (let field = 0; field < 3; field++)
    writeDigits(rows, at < end ? data[at + field]! : 0, 2, field ? COLON : before);
  const microseconds = at + 3 < end ? data.readUInt32LE(at + 3) : 0;
  if (microseconds === 0) return;
  writeDigits(rows, microseconds, 6, DOT);
  while (rows.out[rows.length - 1] === ZERO) rows.length--;
}
