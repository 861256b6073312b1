import assert from 'node:assert/strict';
import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { FeedOutcome } from '../../adapters/feed/follow.js';
import { sqlText, withDuckDb } from '../../formats/duckdb.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, peakMemoryMb, seconds, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { Catalogue, CSV, FIELDS } from './products.js';

interface Versions {
  catalogue: Catalogue;
  first: string;
  second: string;
}

export async function withWorker(work: (stack: Stack, workerPid: number | undefined) => Promise<void>): Promise<void> {
  const stack = await Stack.start();
  try {
    await work(stack, (await stack.serve('worker')).child.pid);
  } finally {
    await stack.stop();
    await rm(stack.folder, { recursive: true });
  }
}

/** Times `quayside ingest`, and checks the changes that it reports. */
export async function timeIngest(
  stack: Stack,
  feed: string,
  path: string,
  expected: Catalogue['changes'],
): Promise<number> {
  let output = '';
  const elapsed = await seconds(async () => (output = await stack.output(['ingest', feed, path, '--json'])));
  const [{ created, updated, deleted, errors }] = (JSON.parse(output) as { outcomes: [FeedOutcome] }).outcomes;
  assert.deepEqual({ created, updated, deleted, errors }, { ...expected, errors: 0 });
  return elapsed;
}

function writeVersions(
  bench: Bench,
  folder: string,
  rows: number,
  isUpdated?: (position: number) => boolean,
): Versions {
  const catalogue = new Catalogue(bench, rows, isUpdated);
  const [first, second] = [
    catalogue.write(join(folder, 'first.csv'), 1, CSV),
    catalogue.write(join(folder, 'second.csv'), 2, CSV),
  ];
  return { catalogue, first, second };
}

async function timeSecondVersion(stack: Stack, feed: string, { catalogue, first, second }: Versions, settings = {}) {
  await TestFeed.declare(stack, feed, { key: 'sku', ...settings });
  await timeIngest(stack, feed, first, { created: catalogue.size, updated: 0, deleted: 0 });
  await execute('sync', []);
  return timeIngest(stack, feed, second, catalogue.changes);
}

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

async function timeMillerAndQsv(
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
function timeDuckDb(folder: string, { catalogue, first, second }: Versions): Promise<number> {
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

async function besidePeers(bench: Bench, stack: Stack, what: string, versions: Versions, settings = {}) {
  const ours = await bench.median((run) => timeSecondVersion(stack, `feed-${run}`, versions, settings));
  let note = '';
  const peers = await bench.median(async () => {
    await execute('sync', []);
    const timed = await timeMillerAndQsv(stack, versions);
    note = timed.note;
    return timed.total;
  });
  const rows = `${versions.catalogue.size.toLocaleString('en')} CSV rows`;
  bench.compare({
    what: `Second version of ${rows}, ${what}`,
    ours,
    peers: { 'Miller + qsv diff + rclone': peers },
    target: 2,
    note,
  });
  return ours;
}

export const csv = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const versions = writeVersions(bench, stack.folder, bench.scaled(2_000_000));
    bench.compare({
      ours: await besidePeers(bench, stack, '2% changed', versions),
      what: 'The same, beside the limit',
      peers: { 'bare DuckDB': await bench.median(() => timeDuckDb(stack.folder, versions)) },
      note: 'local files only, nothing stored',
    });
  });

export const typed = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const versions = writeVersions(bench, stack.folder, bench.scaled(2_000_000));
    const columns = { price: { type: 'number' }, qty: { type: 'number' }, updated: { type: 'date' } };
    await besidePeers(bench, stack, 'three columns typed (not by the peers)', versions, { columns });
  });

export const rewritten = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const versions = writeVersions(bench, stack.folder, bench.scaled(500_000), (position) => position % 10 > 0);
    await besidePeers(bench, stack, '90% changed', versions);
  });

export const tiny = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    await besidePeers(bench, stack, 'three changed', writeVersions(bench, stack.folder, 100));
  });

export const large = (bench: Bench): Promise<void> =>
  withWorker(async (stack, workerPid) => {
    const small = await timeSecondVersion(stack, 'small', writeVersions(bench, stack.folder, bench.scaled(2_000_000)));
    const versions = writeVersions(bench, stack.folder, bench.scaled(20_000_000));
    const ours = await timeSecondVersion(stack, 'large', versions);
    const rows = `${versions.catalogue.size.toLocaleString('en')} CSV rows`;
    bench.compare({ what: `Second version of ${rows}`, ours, peers: { 'ten times a tenth of it': 10 * small } });
    bench.compare({
      what: `The worker's peak memory over both versions of ${rows}`,
      unit: 'MB',
      ours: await peakMemoryMb(workerPid),
      peers: { limit: 1_000 },
      target: 1,
    });
  });
