import assert from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import type { FeedOutcome } from '../../jobs/feed/follow.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { execute, peakMemoryMb, seconds, type Bench } from '../bench.js';
import { timeDuckDb, timeMillerAndQsv } from './peers.js';
import { Catalogue, CSV, type Versions } from './products.js';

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
