import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import { allOf } from '../../domain/all-of.js';
import type { RunTask } from '../tasks.js';
import type { CompareRequest } from './compare.js';
import { countOf, readIndex, readTsv, toTsv, writeIndex } from './index-tables.js';
import { pickLines } from './pick-lines.js';

export interface ChangesWritten {
  count: number;
  /** `kept` and `index` describe what is loaded once the changes are. */
  files: Record<'changes' | 'kept' | 'index', string>;
}

/** Follows `compare`, on the same database. */
export async function writeChanges(
  db: DuckDBConnection,
  run: RunTask,
  request: CompareRequest,
): Promise<ChangesWritten> {
  const { read, baseline, settings, sendsAll, folder } = request;
  const pathOf = (name: string) => join(folder, name);
  const [starts, pairs, index] = [pathOf('starts.tsv'), pathOf('pairs.tsv'), pathOf('index.parquet')];
  const picked = { lines: pathOf('picked.jsonl'), places: pathOf('places.tsv') };
  const files = { changes: pathOf('changes.tsv'), kept: pathOf('kept.jsonl'), keptIndex: pathOf('kept.tsv') };

  const keepsNone = (await countOf(db, 'kept')) === 0;
  await db.run(`COPY (SELECT before FROM differing WHERE before IS NOT NULL ORDER BY before) ${toTsv(starts)}`);
  await allOf([
    pickLines(baseline?.records ?? [], starts, picked),
    keepsNone ? writeIndex(db, 'fresh', index) : Promise.resolve(),
  ]);
  // Deletions come first: they may free a unique value that a new record takes.
  await db.run(
    `COPY (
       SELECT key, place, after, refused.start, line, kept.fingerprint
       FROM differing LEFT JOIN ${readTsv(picked.places, { before: 'BIGINT', place: 'BIGINT' })} USING (before)
       LEFT JOIN kept USING (key) FULL JOIN refused USING (key)
       ORDER BY after NULLS FIRST, place, refused.start
     ) ${toTsv(pairs)}`,
  );
  const sources = { fresh: read.files.records, loaded: picked.lines, refused: baseline?.refused ?? '' };
  const count = await run('assembleChanges', { pairs, sources, ignore: settings.ignore, sendsAll, files });
  if (!keepsNone) await writeIndex(db, `(FROM fresh UNION ALL FROM ${readIndex(files.keptIndex)})`, index);
  return { count, files: { ...files, index } };
}
