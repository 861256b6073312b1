import { Socket, type SocketConstructorOpts } from 'node:net';
import type { Duplex } from 'node:stream';
import pg from 'pg';
import * as ascii from '../../formats/ascii.js';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import type { Column } from './database.js';
import { LARGEST_ROW_BYTES, type JsonRows } from './json-rows.js';

export interface ArrayType {
  oid: number;
  item: number;
  delimiter: string;
}

interface Cell extends Column {
  kind: Kind;
  /** Set for an array. */
  items?: { kind: Kind; tokens: RegExp };
}

/** For `money`, the number of its decimals. */
type Kind = ColumnType['kind'] | number;

const { COLON, QUOTE } = ascii;
const TYPES = pg.types.builtins;
const MONEY: number = TYPES.MONEY;
/** Any other type is sent as its text. */
const KINDS: Record<number, Kind> = {
  [TYPES.BOOL]: 'boolean',
  [TYPES.INT2]: 'integer',
  [TYPES.INT4]: 'integer',
  [TYPES.INT8]: 'integer',
  [TYPES.OID]: 'integer',
  [TYPES.NUMERIC]: 'decimal',
  [TYPES.FLOAT4]: 'float',
  [TYPES.FLOAT8]: 'float',
  [TYPES.DATE]: 'date',
  [TYPES.TIME]: 'time',
  [TYPES.TIMESTAMP]: 'timestamp',
  [TYPES.TIMESTAMPTZ]: 'instant',
  [TYPES.BYTEA]: 'binary',
  [TYPES.JSON]: 'json',
  [TYPES.JSONB]: 'json',
};

const [DATA_ROW, DASH, NINE, LETTER_T, TRUE] = Buffer.from('D-9Tt') as unknown as [
  number,
  number,
  number,
  number,
  number,
];
/** A message's type and length. */
const HEADER_BYTES = 5;
const LETTER_E = 0x65;
const DATE_BYTES = 'yyyy-mm-dd'.length;

export const cellsOf = (fields: pg.FieldDef[], arrays: ArrayType[], moneyScale: number): Cell[] =>
  fields.map(({ name, dataTypeID, dataTypeModifier }) => {
    const kindOf = (oid: number): Kind => (oid === MONEY ? moneyScale : (KINDS[oid] ?? 'text'));
    const kind = kindOf(dataTypeID);
    const array = arrays.find(({ oid }) => oid === dataTypeID);
    if (!array) return { name, kind, type: typeOf(kind, dataTypeModifier), items: undefined };
    const delimiter = `\\u{${array.delimiter.codePointAt(0)!.toString(16)}}`;
    const tokens = new RegExp(String.raw`([{}])|(${delimiter})|"([^"\\]*(?:\\[^][^"\\]*)*)"|[^{}${delimiter}]+`, 'gu');
    return { name, kind, type: { kind: 'json' }, items: { kind: kindOf(array.item), tokens } };
  });

function typeOf(kind: Kind, modifier: number): ColumnType {
  if (typeof kind === 'number') return { kind: 'decimal', precision: 19, scale: kind };
  if (kind !== 'decimal') return { kind };
  const [precision, scale] = [(modifier - 4) >> 16, (modifier - 4) & 0xffff];
  return modifier >= 4 && scale <= precision ? { kind, precision, scale } : { kind };
}

const READ_BYTES = 1 << 20;
const tapped = new WeakSet<Duplex>();

/** Reads into one buffer. Node would allocate for each read, and the collections would cost more than the rows do. */
export function newSocket(): Socket {
  const buffer = Buffer.allocUnsafeSlow(READ_BYTES);
  function callback(length: number): boolean {
    const bytes = buffer.subarray(0, length);
    // The driver keeps the start of an unfinished message.
    socket.emit('data', tapped.has(socket) ? bytes : Buffer.from(bytes));
    return true;
  }
  const socket = new Socket({ onread: { buffer, callback } } as SocketConstructorOpts);
  return socket;
}

/**
 * Takes the rows out of what the server sends, and passes every other message on to the driver. The driver would make a
 * string of each cell, which is several times slower. COPY is no way out, because it takes no parameters.
 */
export function tapRows(socket: Duplex, cells: Cell[], rows: JsonRows, fail: (error: unknown) => void): void {
  const [driver] = socket.listeners('data') as [(bytes: Buffer) => void];
  /** The start of a message that has not all arrived. */
  let held: Buffer[] = [];
  let [heldBytes, neededBytes] = [0, 0];

  function takeWhole(data: Buffer, at: number): void {
    for (; !rows.isFull; at += neededBytes) {
      neededBytes = at + HEADER_BYTES > data.length ? HEADER_BYTES : 1 + int32At(data, at + 1);
      if (neededBytes > LARGEST_ROW_BYTES) throw rows.tooLarge();
      if (at + neededBytes > data.length) break;
      if (data[at] === DATA_ROW) writeRow(rows, cells, data, at, neededBytes);
      else driver(Buffer.from(data.subarray(at, at + neededBytes)));
    }
    heldBytes = rows.isFull ? 0 : data.length - at;
    held = heldBytes > 0 ? [Buffer.from(data.subarray(at))] : [];
  }

  function take(bytes: Buffer): void {
    let at = 0;
    while (heldBytes > 0) {
      const piece = Buffer.from(bytes.subarray(at, at + neededBytes - heldBytes));
      at += piece.length;
      held.push(piece);
      if ((heldBytes += piece.length) < neededBytes) return;
      takeWhole(Buffer.concat(held), 0);
    }
    takeWhole(bytes, at);
  }

  tapped.add(socket);
  rows.source = socket;
  socket.removeListener('data', driver).on('data', (bytes: Buffer) => {
    try {
      take(bytes);
    } catch (error) {
      socket.removeAllListeners('data').pause();
      fail(error);
    }
  });
}

const int32At = (data: Buffer, at: number): number =>
  (data[at]! << 24) | (data[at + 1]! << 16) | (data[at + 2]! << 8) | data[at + 3]!;

function writeRow(rows: JsonRows, cells: Cell[], data: Buffer, start: number, bytes: number): void {
  rows.startRow(bytes);
  for (let column = 0, at = start + HEADER_BYTES + 2; column < cells.length; column++) {
    const { kind, items } = cells[column]!;
    const length = int32At(data, at);
    at += 4;
    rows.key(column);
    if (length < 0) rows.latin1('null');
    else if (items) writeArray(rows, items, data.toString('latin1', at, (at += length)));
    else writeValue(rows, kind, data, at, (at += length));
  }
  rows.endRow();
}

function writeValue(rows: JsonRows, kind: Kind, data: Buffer, start: number, end: number): void {
  if (typeof kind === 'number') return rows.latin1(amountOf(data.toString('utf8', start, end), kind));
  switch (kind) {
    case 'text':
      return rows.text(data, start, end);
    case 'integer':
    case 'decimal':
    case 'float':
      // NaN and the infinities end in a letter.
      if (data[end - 1]! > NINE) return rows.text(data, start, end);
      // An exponent that is written out has a sign and two digits.
      return kind === 'float' && end - start > 4 && data[end - 4] === LETTER_E
        ? rows.float(data.toString('latin1', start, end))
        : rows.bytes(data, start, end);
    case 'boolean':
      return rows.latin1(data[start] === TRUE ? 'true' : 'false');
    case 'date':
    case 'timestamp':
    case 'instant':
      return writeTime(rows, kind, data, start, end);
    case 'time':
      if (data[start] === 0x32 && data[start + 1] === 0x34) throw rows.badValue('has 24:00', 'Cast the column to text');
      return rows.text(data, start, end);
    case 'binary':
      return rows.binary(Buffer.from(data.toString('latin1', start + '\\x'.length, end), 'hex'));
    case 'json':
      return rows.json(data, start, end);
  }
}

/** The locale decides the symbol, the marks and the form of a negative amount, but every decimal is always there. */
function amountOf(money: string, scale: number): string {
  const digits = money.replaceAll(/\D/g, '');
  const point = digits.length - scale;
  return `${/[-−(]/.test(money) ? '-' : ''}${digits.slice(0, point)}${scale > 0 ? '.' : ''}${digits.slice(point)}`;
}

function writeTime(rows: JsonRows, kind: Kind, data: Buffer, start: number, end: number): void {
  if (data[start + 4] !== DASH || data[end - 1]! > NINE)
    throw rows.badValue('has infinity, or a year outside 1 to 9999,', 'Cast the column to text, or use NULLIF');
  const { out } = rows;
  const hasMinutes = kind === 'instant' && data[end - 3] === COLON;
  if (hasMinutes && data[end - 6] === COLON) return rows.latin1(`"${inUtc(data.toString('latin1', start, end))}"`);
  out[rows.length++] = QUOTE;
  const first = rows.length;
  rows.bytes(data, start, end);
  if (kind !== 'date') out[first + DATE_BYTES] = LETTER_T;
  if (kind === 'instant' && !hasMinutes) rows.latin1(':00');
  out[rows.length++] = QUOTE;
}

/** Before standard time, offsets had seconds, which ISO 8601 cannot write. */
function inUtc(text: string): string {
  const [, local, fraction, sign, offset] = /^(.{19})(.*)([+-])(.{8})$/.exec(text)!;
  const utcMs = Date.parse(`${local!.replace(' ', 'T')}Z`) - Number(`${sign}1`) * Date.parse(`1970-01-01T${offset}Z`);
  return `${new Date(utcMs).toISOString().slice(0, 19)}${fraction}Z`;
}

/** `literal` has one character for each byte. Bounds such as `[0:1]=` before it are left out. */
function writeArray(rows: JsonRows, { kind, tokens }: NonNullable<Cell['items']>, literal: string): void {
  for (const [token, brace, delimiter, quoted] of literal.slice(literal.indexOf('{')).matchAll(tokens)) {
    if (brace) rows.latin1(brace === '{' ? '[' : ']');
    else if (delimiter) rows.latin1(',');
    else if (token === 'NULL') rows.latin1('null');
    else {
      const item = Buffer.from(quoted?.replaceAll(/\\([^])/g, '$1') ?? token, 'latin1');
      writeValue(rows, kind, item, 0, item.length);
    }
  }
}
