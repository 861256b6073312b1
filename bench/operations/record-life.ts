import assert from 'node:assert/strict';
import { hash } from 'node:crypto';
import { mkdir, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { INTERNAL, rawKey, RESULT_KINDS, resultKey, timestampOf } from '../../domain/layout.js';
import { formatBytes } from '../../domain/text.js';
import { sqlText } from '../../formats/duckdb.js';
import type { RecordLife } from '../../jobs/past/record-reports.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { Catalogue } from '../transform/products.js';

const VERSIONS = 365;
const DAY_MS = 86_400_000;
/** Each day, one record in this many gets a new price. */
const CHANGE_EVERY = { '2%': 50, '20%': 5 };

export interface Year {
  feed: string;
  /** Holds the `json` objects, for DuckDB. */
  folder: string;
  sku: string;
  /** The times at which that record was created or changed. */
  times: string[];
}

/** A year of daily versions. DuckDB reads their `json` objects from the local disk, while Quayside asks the bucket. */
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
export async function writeYear(bench: Bench, stack: Stack, every: number): Promise<Year> {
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
    await Promise.all([
      writeFile(join(year.folder, `${at}.json`), asArray(lines)),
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
  const peers: Record<string, number> = {};
  const duckdb = await findPeer('duckdb');
  for (const [name, query] of Object.entries(queriesFor(year)))
    peers[name] = await bench.median(() =>
      seconds(async () => {
        const rows = JSON.parse(await execute(duckdb, ['-json', '-c', query])) as unknown[];
        assert.equal(rows.length, year.times.length);
      }),
    );
  const first = await bench.median(async () => {
    await store.remove((await index()).map(({ key }) => key));
    return search();
  });
  const what = `a record's life in ${VERSIONS} versions, ${share} of the records changed in each`;
  const note = `${year.times.length} changes; the index has ${formatBytes((await index()).reduce((sum, { size }) => sum + size, 0))}`;
  bench.compare({ what: `${what}: first search`, ours: first, peers });
  bench.compare({ what: `${what}: indexed`, ours: await bench.median(search), peers, target: 10, note });
}

/** Beside the usual query, two that know that each record has a line, and parse none. */
function queriesFor({ folder, sku }: Year): Record<string, string> {
  const files = sqlText(join(folder, '*.json'));
  const changesIn = (rows: string) =>
    `SELECT filename, lag(record) OVER (ORDER BY filename) AS before, record FROM (${rows})
     QUALIFY before IS DISTINCT FROM record`;
  const start = sqlText(`{"sku":"${sku}"`);
  return {
    'DuckDB read_json': changesIn(
      `SELECT filename, r AS record FROM read_json(${files}, format = 'array', records = false, filename = true,
         columns = { r: 'STRUCT(sku VARCHAR, price VARCHAR)' }) WHERE r.sku = ${sqlText(sku)}`,
    ),
    'DuckDB on lines': changesIn(
      `SELECT filename, record FROM read_csv(${files}, columns = { record: 'VARCHAR' }, delim = '\t', quote = '',
         escape = '', header = false, auto_detect = false, filename = true) WHERE starts_with(record, ${start})`,
    ),
    'DuckDB on whole files': changesIn(
      `SELECT filename, regexp_extract(content, ${sqlText(`"sku":"${sku}"[^\\n]*`)}) AS record FROM read_text(${files})`,
    ),
  };
}
