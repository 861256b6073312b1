import { dirname } from 'node:path';
import { sqlPath, toTsv, withDuckDb } from '../duckdb.js';
import type { RunTask } from '../tasks.js';

/** Release 0.1.0 stored an index as Parquet. Resolves to the path of the same index in today's form. */
export async function convertParquetIndex(run: RunTask, path: string, signal: AbortSignal): Promise<string> {
  const [list, index] = [`${path}.tsv`, `${path}.converted`];
  await withDuckDb({ folder: dirname(path), signal }, (db) =>
    db.run(
      `COPY (
         SELECT key, fingerprint >> 32, fingerprint & 4294967295, start
         FROM read_parquet(${sqlPath(path)}, hive_partitioning = false) ORDER BY start
       ) ${toTsv(list)}`,
    ),
  );
  await run('indexOfList', { list, index });
  return index;
}
