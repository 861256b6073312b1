import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { historyPrefix, INTERNAL, jsonKey, rawKey, RESULT_KINDS, resultKey, timestampOf } from '../../domain/layout.js';
import { formatBytes } from '../../domain/text.js';
import { sqlText } from '../../formats/duckdb.js';
import type { RecordLife } from '../../jobs/past/record-reports.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { Catalogue } from '../transform/products.js';

const VERSIONS = 365;
const DAY_MS = 86_400_000;
/** Each day, one record in this many gets a new price. */
const CHANGE_EVERY = { '2%': 50, '20%': 5 };

export interface Year {
  feed: string;
  /** Holds a copy of the `json` objects. */
  folder: string;
  sku: string;
  /** The times at which that record was created or changed. */
  times: string[];
}

/** A year of daily versions. DuckDB reads their `json` objects from the bucket, and also from a local copy. */
export async function recordLife(bench: Bench): Promise<void> {
  const stack = await Stack.start({ servers: ['minio'] });
  try {
    for (const [share, every] of Object.entries(CHANGE_EVERY)) {
      const year = await writeYear(bench, stack, every);
      await race(bench, stack, year, share);
      await rm(year.folder, { recursive: true });
    }
  } finally {
    await stack.stop();
  }
}

/** Writes the objects that a feed would, without the comparisons. The raw files are left empty, as neither side reads them. */
async function writeYear(bench: Bench, stack: Stack, every: number): Promise<Year> {
  const { name: feed } = await TestFeed.declare(stack, `one-in-${every}`, { key: 'sku' });
  const { store } = stack.services;
  const catalogue = new Catalogue(bench, bench.scaled(100_000));
  const products = Array.from({ length: catalogue.size }, (_, position) => catalogue.product(position));
  const lines = products.map((product) => JSON.stringify(product));
  const wanted = bench.integer(0, catalogue.size - 1);
  const year: Year = { feed, folder: join(stack.folder, feed), sku: products[wanted]!.sku, times: [] };
  await mkdir(year.folder);
  const asArray = (items: string[]) => (items.length > 0 ? `[\n${items.join(',\n')}\n]\n` : '[]\n');
  const startMs = Date.now() - VERSIONS * DAY_MS;
  for (let day = 0; day < VERSIONS; day++) {
    const at = timestampOf(startMs + day * DAY_MS);
    const updated: string[] = [];
    for (let position = day % every; day > 0 && position < lines.length; position += every) {
      const [before, product] = [lines[position], products[position]!];
      lines[position] = JSON.stringify({ ...product, price: (Number(product.price) + day / 100).toFixed(2) });
      updated.push(`{"before":${before},"after":${lines[position]},"changed":["price"]}`);
    }
    if (day === 0 || wanted % every === day % every) year.times.push(at);
    const results = { created: day === 0 ? lines : [], updated, deleted: [], error: [] };
    const records = Buffer.from(asArray(lines));
    await Promise.all([
      writeFile(join(year.folder, `${at}.json`), records),
      store.put(jsonKey(feed, at), records),
      store.put(rawKey(feed, at, '.csv'), '', { name: 'products.csv', version: at, sha256: hash('sha256', '') }),
      ...RESULT_KINDS.map((kind) => store.put(resultKey(feed, at, kind), asArray(results[kind]))),
    ]);
  }
  return year;
}

export async function race(bench: Bench, stack: Stack, year: Year, share: string): Promise<void> {
  const { store } = stack.services;
  const index = () => store.listAll(`${INTERNAL}record-index/${year.feed}/`);
  const search = () =>
    seconds(async () => {
      const output = await stack.output(['history', year.feed, '--key', `sku=${year.sku}`, '--json']);
      assert.deepEqual(
        (JSON.parse(output) as RecordLife).changes.map(({ at }) => at),
        year.times,
      );
    });
  const [duckdb, rclone] = await Promise.all([findPeer('duckdb'), findPeer('rclone')]);
  const time = (program: string, args: string[]) =>
    bench.median(() =>
      seconds(async () => {
        const rows = JSON.parse(await execute(program, args, { env: rcloneStoreEnv(stack) })) as unknown[];
        assert.equal(rows.length, year.times.length);
      }),
    );
  const files = sqlText(join(year.folder, '*.json'));
  const onDisk = {
    'DuckDB read_json': await time(duckdb, ['-json', '-c', asJson(files, year.sku)]),
    'DuckDB on lines': await time(duckdb, ['-json', '-c', changesIn(linesWith(files, year.sku))]),
  };
  // The DuckDB of conda-forge has no signed extension for S3. A pipe has no file names, so this finds only the values.
  const objects = `store:${store.settings.bucket}/${historyPrefix('json', year.feed)}`;
  const values = `SELECT DISTINCT record FROM (${linesWith("'/dev/stdin'", year.sku)})`;
  const pipe = ['-c', '"$0" cat "$1" | "$2" -json -c "$3"', rclone, objects, duckdb, values];
  const inBucket = { 'rclone into DuckDB': await time('sh', pipe) };
  const first = await bench.median(async () => {
    await store.remove((await index()).map(({ key }) => key));
    return search();
  });
  const what = `a record's life in ${VERSIONS} versions, ${share} of the records changed in each`;
  const note = `${year.times.length} changes; the index has ${formatBytes((await index()).reduce((sum, { size }) => sum + size, 0))}`;
  const ours = await bench.median(search);
  bench.compare({ what: `${what}: first search`, ours: first, peers: inBucket });
  bench.compare({ what: `${what}: indexed`, ours, peers: inBucket, target: 10, note });
  bench.compare({ what: `${what}: indexed, beside a local copy`, ours, peers: onDisk });
}

const changesIn = (rows: string): string =>
  `SELECT filename, lag(record) OVER (ORDER BY filename) AS before, record FROM (${rows})
   QUALIFY before IS DISTINCT FROM record`;

const asJson = (files: string, sku: string): string =>
  changesIn(
    `SELECT filename, r AS record FROM read_json(${files}, format = 'array', records = false, filename = true,
       columns = { r: 'STRUCT(sku VARCHAR, price VARCHAR)' }) WHERE r.sku = ${sqlText(sku)}`,
  );

/** It knows that each record has a line that starts with the key, and parses none. */
const linesWith = (files: string, sku: string): string =>
  `SELECT filename, record FROM read_csv(${files}, columns = { record: 'VARCHAR' }, delim = '\t', quote = '', escape = '',
     header = false, auto_detect = false, filename = true) WHERE starts_with(record, ${sqlText(`{"sku":"${sku}"`)})`;
