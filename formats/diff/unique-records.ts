import type { DuckDBConnection } from '@duckdb/node-api';
import type { RecordsRead } from '../read-records.js';
import type { RunTask } from '../tasks.js';
import { listRepeats, loadIndex } from './index-tables.js';

/** Of records with one key, leaves the first. Their index is then in `db`, as `fresh`. */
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
