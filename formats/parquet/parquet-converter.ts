import { stat } from 'node:fs/promises';
import { dirname } from 'node:path';
import { isFailure } from '../../domain/failures.js';
import { foldName, quoted, quotedList } from '../../domain/text.js';
import { runConverter } from '../converter.js';
import { withDuckDb } from '../duckdb.js';
import { LIMITS, unreadable } from '../limits.js';
import { columnsOfFile } from './file-columns.js';
import { readParquet } from './read-parquet.js';
import { faultOfType, type Field } from './table.js';

/**
 * The converter prints lines of JSON. The first lists the file's columns, and those that are bytes. Each other is a row.
 * Each name in a request is a column or a dotted path.
 */
export interface ParquetRequest {
  /** Scratch files are written beside it. */
  path: string;
  /** The file must have these. */
  required: string[];
  /** If it is given, no others are read. */
  only: string[] | undefined;
  /** The bytes in these are UTF-8. */
  texts: string[];
}

const namesOf = (columns: Field[]): string[] => columns.map(({ name }) => name);
const isIn = ({ name }: Field, path: string): boolean =>
  foldName(path) === foldName(name) || foldName(path).startsWith(`${foldName(name)}.`);

function columnsToRead(all: Field[], { required, only, texts }: ParquetRequest): Field[] {
  if (all.length > LIMITS.columns) throw unreadable(`it has more than ${LIMITS.columns} columns, which is the limit.`);
  const missing = required.filter((path) => !all.some((column) => isIn(column, path)));
  if (missing.length > 0)
    throw unreadable(
      `there is no column ${quotedList(missing)}. The columns are ${quotedList(namesOf(all))}. ` +
        'Check `key` and `columns`. A column that may be missing needs `required: false`.',
    );
  const kept = all.filter((column) => only?.some((path) => isIn(column, path)) ?? true);
  // Rows with no columns cannot be counted.
  return (kept.length > 0 ? kept : all.slice(0, 1)).map((column) => {
    const fault = faultOfType(column.type, 1, 0);
    if (fault)
      throw unreadable(
        `its column ${quoted(column.name)} has ${fault}, which Quayside cannot read. Leave it out with \`other_columns: drop\`.`,
      );
    return column.type === 'binary' && texts.some((path) => isIn(column, path))
      ? { ...column, type: 'string' }
      : column;
  });
}

function refuseDamaged(error: unknown): never {
  if (!isFailure(error, 'BadData')) throw error;
  const cause = (error as Error).message.replace(/\.$/, '');
  throw unreadable(`the Parquet file is damaged, cut short or encrypted (${cause}). Ask the partner to send it again.`);
}

await runConverter((request: ParquetRequest, print) =>
  withDuckDb({ folder: dirname(request.path) }, async (db) => {
    const { path } = request;
    const all = await columnsOfFile(db, path).catch(refuseDamaged);
    const table = { id: '', columns: columnsToRead(all, request), partitionColumns: [] };
    await print([`${JSON.stringify([all, table.columns.filter(({ type }) => type === 'binary')].map(namesOf))}\n`]);
    const file = { table, partitionValues: new Map(), size: (await stat(path)).size, path };
    await readParquet(db, [file])
      .then(([opened]) => print(opened!.rows()))
      .catch(refuseDamaged);
  }),
);
