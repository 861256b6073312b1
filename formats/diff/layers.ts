import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import { sqlPath } from '../duckdb.js';
import type { RunTask } from '../tasks.js';
import type { Baseline } from './baseline.js';
import { countOf, readParquet, readTsv, storedIndex, toParquet, toTsv } from './index-tables.js';

// A layer is a former baseline that is never written again. If several layers have a key, the newest one counts.

/** The first and the last of some keys, in an order that suits counters. */
export type KeyRange = [first: string, last: string];

export interface LayerFiles {
  index: string;
  /** Fetches the layer's records, which are removed after use. */
  records: () => Promise<string>;
}

interface MergeRequest {
  baseline: Baseline;
  /** Newest first. */
  layers: LayerFiles[];
  /** Whether to take all the records, or only those whose key is in `fresh`. */
  from: Record<'baseline' | 'layers', 'all' | 'fresh'>;
  folder: string;
}

/** It is stored, so it cannot be DuckDB's own `hash`, which may change. A false match only costs a download. */
const KEY_HASH = "('0x' || left(md5(key), 12))::BIGINT";
const SORT_KEY = "left(lpad(strlen(key)::VARCHAR, 6, '0') || key, 64)";

/** Resolves to nothing if there are no rows. */
export async function keyRangeOf(db: DuckDBConnection, rows: string): Promise<KeyRange | undefined> {
  const [[first, last] = []] = (
    await db.runAndReadAll(`SELECT min(${SORT_KEY}), max(${SORT_KEY}) FROM ${rows}`)
  ).getRows();
  return typeof first === 'string' && typeof last === 'string' ? [first, last] : undefined;
}

const isBefore = (one: string, other: string): boolean => Buffer.compare(Buffer.from(one), Buffer.from(other)) < 0;
export const overlap = (one: KeyRange, other: KeyRange): boolean =>
  !isBefore(one[1], other[0]) && !isBefore(other[1], one[0]);

/** How many of the baseline's records the version, which is `fresh`, has no key for. */
export const countUntouched = (db: DuckDBConnection, baseline: Baseline): Promise<number> =>
  countOf(db, `${readParquet(baseline.index)} ANTI JOIN fresh USING (key)`);

/** Writes a layer's index, and the hashes of its keys. Sorted, a hash takes about four bytes. */
export async function writeLayer(db: DuckDBConnection, baseline: Baseline, number: number, folder: string) {
  const [index, hashes] = [join(folder, 'layer-index.parquet'), join(folder, 'layer-hashes.parquet')];
  const rows = storedIndex(baseline);
  await db.run(`COPY (FROM ${rows}) ${toParquet(index)}`);
  await db.run(`COPY (SELECT ${KEY_HASH} AS hash, ${number} AS layer FROM ${rows} ORDER BY hash) ${toParquet(hashes)}`);
  return { index, hashes, range: (await keyRangeOf(db, rows))! };
}

/** The numbers of the layers that may have a key of `fresh`, given their files of hashes. */
export async function layersWithFreshKeys(db: DuckDBConnection, hashes: string[]): Promise<number[]> {
  if (hashes.length === 0) return [];
  await db.run(`CREATE TABLE fresh_hashes AS SELECT ${KEY_HASH} AS hash FROM fresh`);
  const found = await db.runAndReadAll(
    `SELECT DISTINCT layer FROM read_parquet([${hashes.map(sqlPath).join()}], hive_partitioning = false)
     SEMI JOIN fresh_hashes USING (hash)`,
  );
  return found.getRows().flat().map(Number);
}

/** Makes one baseline of a baseline and the layers under it. The layers' records are added to its file of records. */
export async function mergeLayers(
  db: DuckDBConnection,
  run: RunTask,
  { baseline, layers, from, folder }: MergeRequest,
): Promise<{ baseline: Baseline; count: number }> {
  const chosen = (rows: string, which: 'all' | 'fresh') =>
    which === 'all' ? rows : `${rows} SEMI JOIN fresh USING (key)`;
  await db.run(`CREATE TABLE merged AS FROM ${chosen(storedIndex(baseline), from.baseline)}`);
  if (layers.length > 0) {
    const paths = `[${layers.map(({ index }) => sqlPath(index)).join()}]`;
    const rows = `(SELECT *, file_index AS age FROM read_parquet(${paths}, hive_partitioning = false))`;
    await db.run(
      `CREATE TABLE picked AS FROM ${chosen(rows, from.layers)} ANTI JOIN merged USING (key)
       QUALIFY row_number() OVER (PARTITION BY key ORDER BY age) = 1 ORDER BY age, start`,
    );
  }
  const [list, moved] = [join(folder, 'picked.tsv'), join(folder, 'moved.tsv')];
  // Oldest first, so that a reload sends the records in the order in which they came.
  for (const [age, layer] of [...layers.entries()].toReversed()) {
    const picked = `picked WHERE age = ${age}`;
    if ((await countOf(db, picked)) === 0) continue;
    await db.run(`COPY (SELECT key, fingerprint, set_by, start FROM ${picked} ORDER BY start) ${toTsv(list)}`);
    const records = await layer.records();
    await run('copyRecords', { from: records, list, to: baseline.records, moved });
    const columns = { key: 'VARCHAR', fingerprint: 'UBIGINT', set_by: 'UINTEGER', start: 'BIGINT' };
    await Promise.all([db.run(`INSERT INTO merged BY NAME FROM ${readTsv(moved, columns)}`), rm(records)]);
  }
  const [index, count] = [join(folder, 'merged.parquet'), await countOf(db, 'merged')];
  await db.run(`COPY merged ${toParquet(index)}; DROP TABLE merged; DROP TABLE IF EXISTS picked`);
  return { baseline: { ...baseline, index, ranks: baseline.ranks && index }, count };
}
