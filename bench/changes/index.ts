import assert from 'node:assert/strict';
import { readFile, rm } from 'node:fs/promises';
import { extname, join } from 'node:path';
import { Quayside } from '../../client/library/quayside.js';
import { jsonKey, rawKey } from '../../domain/layout.js';
import { sqlText } from '../../formats/duckdb.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench, type Cases } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { Catalogue, CSV, FIELDS } from '../transform/products.js';
import { timeIngest } from '../transform/second-version.js';

const FEED = 'products';
const PAGE = 50;
const REQUESTS = 41;

interface Rig {
  stack: Stack;
  client: Quayside;
  /** The two versions. */
  times: [string, string];
}

async function withVersions(catalogue: Catalogue, settings: object, work: (rig: Rig) => Promise<void>): Promise<void> {
  const stack = await Stack.start();
  try {
    const client = new Quayside({ url: (await stack.serve()).url, token: stack.env.QUAYSIDE_TOKEN });
    const feed = await TestFeed.declare(stack, FEED, { key: 'sku', ...settings });
    const write = (version: 1 | 2) => catalogue.write(join(stack.folder, 'products.csv'), version, CSV);
    await timeIngest(stack, FEED, write(1), { created: catalogue.size, updated: 0, deleted: 0 });
    await feed.add(await readFile(write(2)));
    const times = (await client.history(FEED)).map(({ at }) => at) as Rig['times'];
    await execute('sync', []);
    await work({ stack, client, times });
  } finally {
    await stack.stop();
    await rm(stack.folder, { recursive: true });
  }
}

async function medianMs(request: (number: number) => Promise<unknown>): Promise<number> {
  const times: number[] = [];
  for (let number = 0; number < REQUESTS; number++) times.push(1_000 * (await seconds(() => request(number))));
  return times.sort((a, b) => a - b)[REQUESTS >> 1]!;
}

function pages(bench: Bench): Promise<void> {
  const catalogue = new Catalogue(bench, bench.scaled(1_000_000));
  const { size } = catalogue;
  return withVersions(catalogue, {}, async ({ client, times: [at] }) => {
    async function open(offset: number): Promise<void> {
      const { entries, total } = (await client.changes(FEED, at, { kind: 'created', offset })).created;
      assert.deepEqual([entries[0], entries.length, total], [catalogue.product(offset), PAGE, size]);
    }
    await medianMs(() => open(0));
    const peers = { 'the first page': await medianMs(() => open(0)) };
    const offsets = {
      'The middle': () => size >> 1,
      'The last': () => size - PAGE,
      Any: () => bench.integer(0, size - PAGE),
    };
    for (const [which, offset] of Object.entries(offsets)) {
      const what = `${which} page of ${size.toLocaleString('en')} changes`;
      bench.compare({ what, unit: 'ms', ours: await medianMs(() => open(offset())), peers, target: 0.5 });
    }
    const last = catalogue.product(size - 1);
    const search = async () =>
      assert.deepEqual((await client.changes(FEED, at, { search: last.sku.toLowerCase() })).created.entries, [last]);
    bench.compare({ what: 'A search of them all', ours: await bench.median(() => seconds(search)), peers: {} });
  });
}

/** The peers also start from the bucket. */
async function fetchBoth({ stack, times }: Rig, keyOf: (at: string) => string): Promise<string[]> {
  const rclone = await findPeer('rclone');
  const fetch = async (at: string, side: number) => {
    const path = join(stack.folder, `side-${side}${extname(keyOf(at))}`);
    const from = `store:quayside/${keyOf(at)}`;
    await execute(rclone, ['copyto', '-q', '--no-check-dest', '--ignore-checksum', from, path], {
      env: rcloneStoreEnv(stack),
    });
    return path;
  };
  return Promise.all(times.map(fetch));
}

async function timePeers(bench: Bench, rig: Rig, { created, updated, deleted }: Catalogue['changes']) {
  const [duckdb, qsv] = await Promise.all([findPeer('duckdb'), findPeer('qsv'), findPeer('rclone')]);
  const linesOf = (output: string) => output.trim().split('\n').length;
  async function byDuckDb(): Promise<void> {
    const columns = FIELDS.map((field) => `${field}: 'VARCHAR'`).join();
    const [before, after] = (await fetchBoth(rig, (at) => jsonKey(FEED, at))).map(
      (path) => `read_json(${sqlText(path)}, format = 'array', columns = {${columns}})`,
    );
    const query = `SELECT before, after FROM ${before} AS before FULL JOIN ${after} AS after ON before.sku = after.sku
      WHERE before IS DISTINCT FROM after`;
    assert.equal(linesOf(await execute(duckdb, ['-jsonlines', '-c', query])), created + updated + deleted);
  }
  async function byQsv(): Promise<void> {
    const files = await fetchBoth(rig, (at) => rawKey(FEED, at, '.csv'));
    assert.equal(linesOf(await execute(qsv, ['diff', '--key', '0', ...files])), 1 + created + 2 * updated + deleted);
  }
  return {
    'rclone + DuckDB on the json objects': await bench.median(() => seconds(byDuckDb)),
    'rclone + qsv diff on the CSV files': await bench.median(() => seconds(byQsv)),
  };
}

const diffOf = (rows: number) => (bench: Bench) => {
  const catalogue = new Catalogue(bench, Math.max(100, bench.scaled(rows)));
  const { changes } = catalogue;
  // The second version is held.
  return withVersions(catalogue, { max_deletions: 0 }, async (rig) => {
    const {
      stack,
      client,
      times: [from, to],
    } = rig;
    const peers = await timePeers(bench, rig, changes);
    const what = `${catalogue.size.toLocaleString('en')} rows, 2% changed`;
    for (const [which, args] of [
      ['a held version', []],
      ['two versions', ['--from', from, '--to', to]],
    ] as const) {
      const run = async () => {
        const found = JSON.parse(await stack.output(['diff', FEED, '--json', ...args])) as Record<string, unknown[]>;
        assert.deepEqual(
          Object.values(found).map(({ length }) => length),
          Object.values(changes),
        );
      };
      bench.compare({ what: `diff --json of ${which}, ${what}`, ours: await bench.median(() => seconds(run)), peers });
    }
    const open = () => client.diff(FEED, { from, to, kind: 'updated', offset: changes.updated - 1 });
    const peer = { 'the first page, which computes it': 1_000 * (await seconds(open)) };
    bench.compare({ what: 'A further page of that diff', unit: 'ms', ours: await medianMs(open), peers: peer });
  });
};

export const cases: Cases = { pages, 'small-diff': diffOf(100), 'large-diff': diffOf(1_000_000) };
