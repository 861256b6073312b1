import type { DuckDBConnection } from '@duckdb/node-api';
import { sqlPath, sqlText } from '../duckdb.js';
import type { RecordsRead } from '../read-records.js';
import type { RunTask } from '../tasks.js';
import type { Baseline } from './baseline.js';

export const HAS_KEY = "(ascii(key) > 32 OR trim(key, ' \x1f') <> '')";

/** Keeps only the first record for each key. The index is then in `db`, as the table `fresh`. */
export async function uniqueRecords(
  db: DuckDBConnection,
  run: RunTask,
  read: RecordsRead,
  isKeyed: boolean,
): Promise<RecordsRead> {
  const { files } = read;
  const repeats = `${files.index}.repeats`;
  await loadIndex(db, 'fresh', files.index, isKeyed);
  const count = isKeyed ? await listRepeats(db, repeats) : 0;
  if (count === 0) return read;
  await run('dropRecords', { files, list: repeats });
  await loadIndex(db, 'fresh', files.index, isKeyed);
  return { ...read, records: read.records - count, errors: read.errors + count };
}

/** Our own tab-separated files. No name or value of a partner's is ever part of a statement here, only of its data. */
export const readTsv = (path: string, columns: Record<string, string>): string =>
  `read_csv(${sqlPath(path)}, auto_detect = false, header = false, delim = '\t', quote = '', escape = '',
    nullstr = '\x01', new_line = '\\n', hive_partitioning = false, buffer_size = 4000000, max_line_size = 2000000,
    columns = {${Object.entries(columns)
      .map(([name, type]) => `${name}: '${type}'`)
      .join(', ')}})`;

export const toTsv = (path: string): string =>
  `TO ${sqlText(path)} (FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '')`;

export const readParquet = (path: string): string => `read_parquet(${sqlPath(path)}, hive_partitioning = false)`;

/** Compressing an index would cost time and save little. */
export const toParquet = (path: string): string =>
  `TO ${sqlText(path)} (FORMAT parquet, PARQUET_VERSION v2, DICTIONARY_SIZE_LIMIT 0, COMPRESSION uncompressed)`;

/** The rows of an index that `writeIndex` wrote. */
export const storedIndex = ({ index, ranks }: Baseline): string =>
  `(SELECT key, fingerprint, start, ${ranks ? 'set_by' : '0::UINTEGER'} AS set_by FROM ${readParquet(index)})`;

/** An index as a reader writes it. `start` is where the record's bytes do. */
const readIndex = (path: string): string =>
  readTsv(path, { key: 'VARCHAR', fingerprint: 'UBIGINT', line: 'UINTEGER', start: 'BIGINT' });

/** In a feed without a key, the fingerprint is the key. Equal records are numbered in the order of the file. */
export async function loadIndex(db: DuckDBConnection, table: string, path: string, isKeyed: boolean): Promise<void> {
  const key = isKeyed
    ? 'key'
    : "hex(fingerprint) || '#' || row_number() OVER (PARTITION BY fingerprint ORDER BY start)";
  await db.run(`CREATE OR REPLACE TABLE ${table} AS SELECT * REPLACE (${key} AS key) FROM ${readIndex(path)}`);
}

export async function prefixKeys(db: DuckDBConnection, table: string, prefix: string): Promise<void> {
  await db.run(`UPDATE ${table} SET key = $1 || key`, [prefix]);
}

/** Writes the `keys` of `listAsCreated` for `fresh`. */
export async function writeKeys(
  db: DuckDBConnection,
  path: string,
  prefix = '',
  line: 'line' | 'NULL' = 'line',
): Promise<void> {
  await db.run(`COPY (SELECT $1 || key, ${line} FROM fresh ORDER BY start) ${toTsv(path)}`, [prefix]);
}

/** Writes start, line and first line of each record of `fresh` whose key an earlier one has. Resolves to their count. */
export async function listRepeats(db: DuckDBConnection, path: string): Promise<number> {
  // Hashes are several times faster to tell apart than keys, and usually all differ.
  if ((await numberFrom(db, 'count(*) - count(DISTINCT hash(key)) FROM fresh')) === 0) return 0;
  const copied = await db.run(
    `COPY (
       SELECT start, line, min(line) OVER same FROM fresh WHERE hash(key) IN (SELECT hash(key) FROM fresh GROUP BY ALL HAVING count(*) > 1)
       WINDOW same AS (PARTITION BY key) QUALIFY start > min(start) OVER same ORDER BY start
     ) ${toTsv(path)}`,
  );
  return Number((await copied.getRows())[0]?.[0]);
}

/**
 * Stores the index of `fresh` and of the kept records, for the next comparison. With `setBy`, which numbers the fresh
 * records' file, it also tells which file set each record.
 */
export async function writeIndex(db: DuckDBConnection, path: string, setBy?: number, kept?: string): Promise<void> {
  const columns = { key: 'VARCHAR', fingerprint: 'UBIGINT', set_by: 'UINTEGER', start: 'BIGINT' };
  const rows = `SELECT key, fingerprint, ${setBy ?? 0}::UINTEGER AS set_by, start FROM fresh
    ${kept ? `UNION ALL FROM ${readTsv(kept, columns)}` : ''}`;
  await db.run(`COPY (SELECT key, fingerprint, start${setBy ? ', set_by' : ''} FROM (${rows})) ${toParquet(path)}`);
}

/** How many records of an index lack their key, or repeat an earlier one's. */
export async function countUnnamed(db: DuckDBConnection, table: string): Promise<number> {
  const beyond = (value: string) =>
    numberFrom(db, `count(*) - count(DISTINCT ${value}) FILTER (${HAS_KEY}) FROM ${table}`);
  return (await beyond('hash(key)')) && beyond('key');
}

export const countOf = (db: DuckDBConnection, rows: string): Promise<number> => numberFrom(db, `count(*) FROM ${rows}`);

async function numberFrom(db: DuckDBConnection, selection: string): Promise<number> {
  return Number((await db.runAndReadAll(`SELECT ${selection}`)).getRows()[0]?.[0]);
}
