import { join } from 'node:path';
import type { DuckDBConnection } from '@duckdb/node-api';
import { allOf } from '../../domain/concurrency.js';
import { ignoredFields } from '../read-settings.js';
import type { RunTask } from '../tasks.js';
import type { Assembled } from './assemble-changes.js';
import type { CompareRequest } from './compare.js';
import { countOf, toTsv, writeIndex } from './index-tables.js';

interface ChangesWritten extends Assembled {
  /** `kept` and `index` describe what is loaded once the changes are. */
  files: Record<'changes' | 'kept' | 'index', string>;
}

/** Follows `compare`, on the same database. */
export async function writeChanges(
  db: DuckDBConnection,
  run: RunTask,
  request: CompareRequest,
): Promise<ChangesWritten> {
  const { read, baseline, settings, resend, setBy, doubted, folder } = request;
  const pathOf = (name: string) => join(folder, name);
  const [pairs, index] = [pathOf('pairs.tsv'), pathOf('index.parquet')];
  const files = { changes: pathOf('changes.tsv'), kept: pathOf('kept.jsonl'), keptIndex: pathOf('kept.tsv') };

  // Deletions come first: they may free a unique value that a new record takes.
  await db.run(
    `COPY (
       SELECT key, before, after, refused.start, doubted.start, line, kept.fingerprint, kept.set_by
       FROM differing LEFT JOIN kept USING (key) FULL JOIN refused USING (key) FULL JOIN doubted USING (key)
       ORDER BY after NULLS FIRST, before, refused.start, doubted.start
     ) ${toTsv(pairs)}`,
  );
  const keepsNone = (await countOf(db, 'kept')) === 0;
  const sources = {
    fresh: read.files.records,
    loaded: baseline.records,
    refused: baseline.refused ?? '',
    doubted: doubted?.records ?? '',
  };
  const isXml = read.detected.format === 'xml';
  const assembled = run('assembleChanges', { pairs, sources, ignore: ignoredFields(settings), isXml, resend, files });
  const indexed = keepsNone
    ? writeIndex(db, index, setBy)
    : assembled.then(() => writeIndex(db, index, setBy, files.keptIndex));
  await allOf([assembled, indexed]);
  return { ...(await assembled), files: { ...files, index } };
}
