import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import { sqlPath } from '../duckdb.js';
import type { RecordsRead } from '../read-records.js';
import type { RunTask } from '../tasks.js';
import type { Baseline } from './baseline.js';
import { countOf, loadIndex, readTsv } from './index-tables.js';

export interface CompareRequest {
  /** After `uniqueRecords`, on the same database. */
  read: RecordsRead;
  baseline: Baseline;
  settings: ReadSettings;
  /** The target is a new one, so every record is new to it. */
  sendsAll: boolean;
  folder: string;
}

export interface Comparison {
  deleted: number;
  /** Records that the version lacks, and that stay: their row is in error, or the version deletes nothing. */
  kept: number;
  /** Those of them that stay only because some row's key is unreadable. */
  spared: number;
}

/** Joins two indexes on their keys. Only the records whose fingerprints differ are ever read again. */
export async function compare(db: DuckDBConnection, run: RunTask, request: CompareRequest): Promise<Comparison> {
  const { read, settings, sendsAll } = request;
  const keepsAll = settings.deletes === false || read.unkeyed !== undefined;
  await loadBaseline(db, run, request);
  await db.run(`CREATE TABLE bad AS FROM ${readTsv(read.files.badKeys, { key: 'VARCHAR' })}`);
  await db.run(
    `CREATE TABLE differing AS
     SELECT coalesce(fresh.key, loaded.key) AS key, loaded.start AS before, fresh.start AS after, line,
            loaded.fingerprint
     FROM fresh FULL JOIN loaded ON fresh.key = loaded.key
     WHERE ${sendsAll} OR fresh.fingerprint IS DISTINCT FROM loaded.fingerprint`,
  );
  await db.run(
    `CREATE TABLE kept AS
     SELECT key, fingerprint FROM differing WHERE after IS NULL AND (${keepsAll} OR key IN (FROM bad))`,
  );
  const missing = await countOf(db, 'differing WHERE after IS NULL');
  const kept = await countOf(db, 'kept');
  const spared = settings.deletes === false ? 0 : await countOf(db, 'kept ANTI JOIN bad USING (key)');

  return { deleted: missing - kept, kept, spared };
}

async function loadBaseline(db: DuckDBConnection, run: RunTask, { baseline, settings, folder }: CompareRequest) {
  if (baseline.index.endsWith('.parquet'))
    await db.run(`CREATE VIEW loaded AS FROM read_parquet(${sqlPath(baseline.index)}, hive_partitioning = false)`);
  else {
    await loadIndex(db, 'rekeyed', baseline.index, Boolean(settings.key?.length));
    // A record that lacks the new key cannot be named to a target, and so is left alone.
    await db.run(
      `CREATE TABLE loaded AS SELECT DISTINCT ON (key) key, fingerprint, start FROM rekeyed
       WHERE trim(key, ' \x1f') <> '' ORDER BY key, start`,
    );
  }
  await db.run('CREATE TABLE refused (key VARCHAR, start BIGINT)');
  if (!baseline.refused) return;
  const to = join(folder, 'refused-keys.tsv');
  await run('listRefusedKeys', { refused: baseline.refused, to });
  await db.run(
    `INSERT INTO refused SELECT key, min(start) FROM ${readTsv(to, { key: 'VARCHAR', start: 'BIGINT' })} GROUP BY key`,
  );
}
