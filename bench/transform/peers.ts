import assert from 'node:assert/strict';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { sqlText, withDuckDb } from '../../formats/duckdb.js';
import type { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { FIELDS, type Versions } from './products.js';

/** Stores what a version leaves in the bucket: the file and its records, each in history and as latest, and the changes. */
export async function storeWithRclone(stack: Stack, files: Record<'raw' | 'json' | 'result', string>): Promise<void> {
  const rclone = await findPeer('rclone');
  const quickest = ['--no-check-dest', '--s3-disable-checksum', '--ignore-checksum', '--s3-upload-cutoff=5G'];
  const copy = (from: string, to: string) =>
    execute(rclone, ['copyto', '-q', ...quickest, from, to], { env: rcloneStoreEnv(stack) });
  await Promise.all(
    Object.entries(files).map(async ([stage, path]) => {
      await copy(path, `store:quayside/peer/${stage}/history`);
      if (stage !== 'result') await copy(`store:quayside/peer/${stage}/history`, `store:quayside/peer/${stage}/latest`);
    }),
  );
}

export async function timeMillerAndQsv(
  stack: Stack,
  { catalogue, first, second }: Versions,
): Promise<{ total: number; note: string }> {
  const [mlr, qsv] = await Promise.all([findPeer('mlr'), findPeer('qsv'), findPeer('rclone')]);
  const [json, result] = [join(stack.folder, 'miller.json'), join(stack.folder, 'qsv.csv')];
  const toJson = await seconds(() =>
    execute('sh', ['-c', '"$0" -S --icsv --ojson --no-jvstack cat "$1" > "$2"', mlr, second, json]),
  );
  const diff = await seconds(() => execute(qsv, ['diff', '--key', '0', first, second, '--output', result]));
  const stored = await seconds(() => storeWithRclone(stack, { raw: second, json, result }));
  const { created, updated, deleted } = catalogue.changes;
  assert.equal((await readFile(result, 'utf8')).trim().split('\n').length, 1 + created + 2 * updated + deleted);
  return {
    total: toJson + diff + stored,
    note: `Miller ${toJson.toFixed(1)} s, qsv ${diff.toFixed(1)} s, rclone ${stored.toFixed(1)} s`,
  };
}

/** No checks, no error rows, no state and no store: what the machine can do. */
export function timeDuckDb(folder: string, { catalogue, first, second }: Versions): Promise<number> {
  const read = (path: string) => `read_csv(${sqlText(path)}, all_varchar = true)`;
  const differs = FIELDS.map((field) => `before.${field} IS DISTINCT FROM after.${field}`).join(' OR ');
  return seconds(() =>
    withDuckDb({ folder, memoryMb: 4_000 }, async (db) => {
      await db.run(`COPY (FROM ${read(second)}) TO ${sqlText(join(folder, 'duckdb.json'))} (FORMAT json, ARRAY true)`);
      const copied = await db.runAndReadAll(
        `COPY (SELECT before, after FROM ${read(first)} AS before FULL JOIN ${read(second)} AS after ON before.sku = after.sku
         WHERE ${differs}) TO ${sqlText(join(folder, 'duckdb-changes.json'))} (FORMAT json, ARRAY true)`,
      );
      const { created, updated, deleted } = catalogue.changes;
      assert.equal(Number(copied.getRows()[0]?.[0]), created + updated + deleted);
    }),
  );
}
