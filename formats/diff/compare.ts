import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import type { RecordsRead } from '../read-records.js';
import type { ReadSettings } from '../read-settings.js';
import type { RunTask } from '../tasks.js';
import type { Baseline } from './baseline.js';
import type { Resend } from './change.js';
import { countOf, countUnnamed, HAS_KEY, loadIndex, readParquet, readTsv, storedIndex, toTsv } from './index-tables.js';

export interface CompareRequest {
  /** After `uniqueRecords`, on the same database. */
  read: Pick<RecordsRead, 'files' | 'unkeyed' | 'detected'>;
  /** After `openBaseline`. */
  baseline: Baseline;
  /** Records that the target may or may not hold, after `rekey`. Each is sent, or deleted if the feed lacks it. */
  doubted?: Baseline;
  settings: ReadSettings;
  /** A record that the version lacks is kept. */
  keepsAll: boolean;
  resend: Resend | undefined;
  /** As for `writeIndex`. */
  setBy?: number;
  folder: string;
}

export interface Comparison {
  deleted: number;
  /** Records that the version lacks, but that are not deleted: their row is bad, or the version deletes nothing. */
  kept: number;
  /** Those of them that stay only because some row's key is unreadable. */
  spared: number;
}

/** Puts a baseline into `db`, as `loaded` and `refused`. Resolves to how many of its records a new key cannot name. */
export async function openBaseline(
  db: DuckDBConnection,
  run: RunTask,
  { baseline, settings, folder }: Pick<CompareRequest, 'baseline' | 'settings' | 'folder'>,
): Promise<number> {
  await db.run('CREATE TABLE refused (key VARCHAR, start BIGINT)');
  if (baseline.refused) {
    const to = join(folder, 'refused-keys.tsv');
    await run('listRefusedKeys', { refused: baseline.refused, to });
    await db.run(
      `INSERT INTO refused SELECT key, min(start) FROM ${readTsv(to, { key: 'VARCHAR', start: 'BIGINT' })} GROUP BY key`,
    );
  }
  if (!baseline.index.endsWith('.parquet')) return loadRekeyed(db, 'loaded', baseline, settings);
  await db.run(`CREATE VIEW loaded AS FROM ${storedIndex(baseline)}`);
  return 0;
}

/** A record that lacks the key, or repeats it, cannot be named to a target. Resolves to the number of those. */
async function loadRekeyed(db: DuckDBConnection, table: string, { index, ranks }: Baseline, settings: ReadSettings) {
  await loadIndex(db, 'rekeyed', index, Boolean(settings.key?.length));
  const setBy = ranks
    ? `LEFT JOIN (SELECT row_number() OVER (ORDER BY start) AS line, set_by FROM ${readParquet(ranks)}) USING (line)`
    : ', (SELECT 0 AS set_by)';
  const rows = `key, fingerprint, start, coalesce(set_by, 0) AS set_by FROM rekeyed ${setBy}`;
  const unnamed = await countUnnamed(db, 'rekeyed');
  const named = unnamed > 0 ? `DISTINCT ON (key) ${rows} WHERE ${HAS_KEY} ORDER BY key, start` : rows;
  await db.run(`CREATE TABLE ${table} AS SELECT ${named}; DROP TABLE rekeyed`);
  return unnamed;
}

/** Drops from the version each record that was last set by one of the files in `numbers`. Resolves to their count. */
export async function dropSetBy(
  db: DuckDBConnection,
  run: RunTask,
  { files }: CompareRequest['read'],
  numbers: number[],
): Promise<number> {
  if (numbers.length === 0) return 0;
  const outdated = `fresh SEMI JOIN (FROM loaded WHERE set_by IN (${numbers.join()})) USING (key)`;
  const count = await countOf(db, outdated);
  if (count === 0) return 0;
  const list = `${files.index}.outdated`;
  await db.run(`COPY (SELECT start FROM ${outdated} ORDER BY start) ${toTsv(list)}`);
  await run('dropRecords', { files, list });
  await loadIndex(db, 'fresh', files.index, true);
  return count;
}

/** What this line holds. For an unchanged record, the result is its number in the baseline, from 1. */
export async function recordOn(
  db: DuckDBConnection,
  line: number,
  hasBaseline: boolean,
): Promise<'none' | 'changed' | number> {
  const row = `(FROM fresh WHERE line = ${line})`;
  if ((await countOf(db, row)) === 0) return 'none';
  if (!hasBaseline) return 'changed';
  const start = `SELECT max(start) FROM loaded SEMI JOIN ${row} USING (key, fingerprint)`;
  return (await countOf(db, `loaded WHERE start <= (${start})`)) || 'changed';
}

/** Joins two indexes on their keys. Only the records whose fingerprints differ are ever read again. */
export async function compare(db: DuckDBConnection, request: CompareRequest): Promise<Comparison> {
  const { read, settings, doubted, keepsAll, resend } = request;
  if (doubted) await loadRekeyed(db, 'doubted', doubted, settings);
  else await db.run('CREATE TABLE doubted (key VARCHAR, start BIGINT)');
  if (doubted && settings.deletes === false)
    await db.run('DELETE FROM doubted WHERE key NOT IN (SELECT key FROM loaded)');
  await db.run(`CREATE TABLE bad AS FROM ${readTsv(read.files.badKeys, { key: 'VARCHAR' })}`);
  await db.run(
    `CREATE TABLE differing AS
     SELECT coalesce(fresh.key, loaded.key) AS key, loaded.start AS before, fresh.start AS after, line,
            loaded.fingerprint, set_by
     FROM fresh FULL JOIN loaded ON fresh.key = loaded.key
     WHERE ${Boolean(resend)} OR fresh.fingerprint IS DISTINCT FROM loaded.fingerprint
       ${doubted ? 'OR fresh.key IN (SELECT key FROM doubted)' : ''}`,
  );
  await db.run(
    `CREATE TABLE kept AS SELECT key, fingerprint, set_by FROM differing
     WHERE after IS NULL AND (${keepsAll || read.unkeyed !== undefined} OR key IN (FROM bad))`,
  );
  const missing = await countOf(db, 'differing WHERE after IS NULL');
  const kept = await countOf(db, 'kept');
  const spared = keepsAll ? 0 : await countOf(db, 'kept ANTI JOIN bad USING (key)');

  return { deleted: missing - kept, kept, spared };
}

/** Whether `fresh` starts or ends with the records of `loaded`, in their order. */
export async function extendsLoaded(db: DuckDBConnection): Promise<boolean> {
  const [earlier, all] = [await countOf(db, 'loaded'), await countOf(db, 'fresh')];
  const numbered = (table: string, skipped: number) =>
    `(SELECT fingerprint, row_number() OVER (ORDER BY start) - ${skipped} AS place FROM ${table})`;
  const isAfter = async (skipped: number) =>
    (await countOf(
      db,
      `${numbered('loaded', 0)} SEMI JOIN ${numbered('fresh', skipped)} USING (place, fingerprint)`,
    )) === earlier;
  return all >= earlier && ((await isAfter(0)) || isAfter(all - earlier));
}
