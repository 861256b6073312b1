import { pipeline } from 'node:stream/promises';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import type pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { foldName } from '../../domain/text.js';
import { OPEN_OBJECT } from '../../formats/ascii.js';
import { LineCursor } from '../../formats/line-cursor.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import { TURN_CHECK_MAX_AGE_MS, type AllRecords, type LoadContext } from '../contracts/target.js';
import { CellReader } from './cells.js';
import { CopyEncoder } from './copy-encoder.js';
import type { TableColumn } from './match-columns.js';
import { typedSettings } from './open-table.js';
import { createTable } from './own-table.js';
import { copySql, keysOf } from './statements.js';
import { findTable, withKey, type Table } from './table.js';

const PIECE_BYTES = 256 << 10;
/** Each statement has a time limit, and the turn is checked between them. */
const PIECES_IN_COPY = 64;

/**
 * Creates the table, copies every record into it, and only then adds its primary key. An index is built several times
 * faster than it is grown. The caller holds a transaction, and rolls it back unless this resolves to `true`.
 */
export async function fillNewTable(
  client: pg.Client,
  given: string,
  settings: ReadSettings,
  context: LoadContext,
  records: AllRecords,
): Promise<boolean> {
  const { names, types } = context;
  const fields = withKey(names, settings);
  await createTable(client, given, fields, typedSettings(settings, types), { hasPrimaryKey: false });
  const table = await findTable(client, given, names, settings);
  if (!table?.isPlain || table.columns.length < fields.length) return false;
  const columns = asInRecords(table.columns, names);
  const encoder = new CopyEncoder(columns, new CellReader(columns, settings, context.isXml));
  if (!(await copyAll(client, { ...table, columns }, encoder, records, context))) return false;
  const keys = keysOf(table).map(({ name }) => name);
  await client.query(`ALTER TABLE ${table.name} ADD PRIMARY KEY (${keys.join(', ')})`);
  return true;
}

/** In the order of the records' fields, and with their spelling. `key` may spell a field in another letter case. */
function asInRecords(columns: TableColumn[], names: string[]): TableColumn[] {
  const places = new Map(names.map((name, place) => [name, place]));
  const spell = (field: string) =>
    places.has(field) ? field : names.find((name) => foldName(name) === foldName(field));
  return columns
    .map((column) => ({ ...column, field: spell(column.field) ?? column.field }))
    .sort((one, other) => (places.get(one.field) ?? 0) - (places.get(other.field) ?? 0));
}

async function copyAll(
  client: pg.Client,
  table: Table,
  encoder: CopyEncoder,
  { path, count }: AllRecords,
  context: LoadContext,
): Promise<boolean> {
  const cursor = new LineCursor(path);
  let [read, copied, isFit] = [0, 0, true];
  async function* pieces(): AsyncGenerator<Buffer> {
    for (let piece = 0; piece < PIECES_IN_COPY && isFit && read < count; piece++) {
      for (; encoder.length < PIECE_BYTES && isFit && read < count; read++)
        isFit = cursor.next() && cursor.bytes[cursor.start] === OPEN_OBJECT && encoder.add(cursor);
      if (isFit) yield await yieldToLoop(encoder.take());
    }
  }
  try {
    // Skips the line with the array's opening bracket.
    cursor.next();
    while (isFit && read < count) {
      await context.confirmTurn(TURN_CHECK_MAX_AGE_MS);
      const stream = client.query(copyFrom(copySql(table)));
      await pipeline(pieces(), stream);
      copied += stream.rowCount;
    }
  } finally {
    cursor.close();
  }
  return copied === count;
}
