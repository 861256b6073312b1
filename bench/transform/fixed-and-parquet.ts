import assert from 'node:assert/strict';
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { readFile, rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { text } from 'node:stream/consumers';
import { sqlText, withDuckDb } from '../../formats/duckdb.js';
import { CLI } from '../../test/support/quayside-process.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { findProgram } from '../../worker/local/programs.js';
import { peakMemoryMb, seconds, type Bench } from '../bench.js';
import { Catalogue, CSV, FIELDS, type Layout, type Product } from './products.js';
import { race } from './race.js';

const WIDTHS = { sku: 12, name: 28, category: 9, price: 8, qty: 4, updated: 11, city: 12 };

const lineOf = (product: Record<string, string>): string =>
  `${FIELDS.map((field) => product[field]!.padEnd(WIDTHS[field])).join('')}\n`;

/** Miller takes the names from a header line. */
const fixedWidth = (spell: (product: Product) => Product): Layout => ({
  start: lineOf(Object.fromEntries(FIELDS.map((field) => [field, field]))),
  row: (product) => lineOf(spell(product)),
  end: '',
});
const inCents = (product: Product): Product => ({ ...product, price: product.price.replace('.', '').padStart(7, '0') });
const withNumbers = (product: Product) => ({ ...product, price: Number(product.price), qty: Number(product.qty) });

/** Resolves to the options of `preview` for such a file. */
async function fixedOptions(folder: string, types: Record<string, object>, records?: string): Promise<string[]> {
  let end = 0;
  const columns = FIELDS.map((field) => [field, { at: `${end + 1}-${(end += WIDTHS[field])}`, ...types[field] }]);
  const feed = { format: 'fixed', header_row: 1, records, columns: Object.fromEntries(columns) as object };
  const config = join(folder, 'quayside.yaml');
  await writeFile(config, JSON.stringify({ sources: { partner: { feed } } }));
  return ['--config', config, '--feed', 'partner'];
}
const NUMBERS = { price: { type: 'number', scale: 2 }, qty: { type: 'number' } };

export async function fixed(bench: Bench): Promise<void> {
  const folder = scratchFolder('fixed');
  const catalogue = new Catalogue(bench, bench.scaled(1_000_000));
  const last = catalogue.product(catalogue.size - 1);
  // Miller counts bytes. Only the last column has accents, and it gets the rest of the line.
  const miller = `mlr --ipprint --fixed widths:${Object.values(WIDTHS).slice(0, -1).join()} --ojson --no-jvstack`;
  await race(bench, {
    what: 'fixed-width lines',
    path: catalogue.write(
      join(folder, 'a.txt'),
      1,
      fixedWidth((product) => product),
    ),
    count: catalogue.size,
    last,
    options: await fixedOptions(folder, {}),
    peers: { Miller: `${miller} -S cat "$0"` },
    target: 2,
  });
  await race(bench, {
    what: 'fixed-width lines, with a pattern and two numbers,',
    path: catalogue.write(join(folder, 'a.txt'), 1, fixedWidth(inCents)),
    count: catalogue.size,
    last: withNumbers(last),
    options: await fixedOptions(folder, NUMBERS, '^P'),
    peers: { Miller: `${miller} filter '$sku =~ "^P"' then put '$price = float($price) / 100' "$0"` },
    target: 2,
  });
  await rm(folder, { recursive: true });
}

async function writeParquet(catalogue: Catalogue, folder: string): Promise<string> {
  const [csv, path] = [catalogue.write(join(folder, 'a.csv'), 1, CSV), join(folder, 'a.parquet')];
  const rows = `FROM read_csv(${sqlText(csv)}, types = {price: 'DECIMAL(9,2)'})`;
  await withDuckDb({ folder, memoryMb: 2_000 }, (db) => db.run(`COPY (${rows}) TO ${sqlText(path)}`));
  await rm(csv);
  return path;
}

export async function parquet(bench: Bench): Promise<void> {
  const duckdb = await findProgram('duckdb', 'duckdb-cli=1.5.1');
  const folder = scratchFolder('parquet');
  const catalogue = new Catalogue(bench, bench.scaled(1_000_000));
  await race(bench, {
    what: 'Parquet rows',
    path: await writeParquet(catalogue, folder),
    count: catalogue.size,
    last: withNumbers(catalogue.product(catalogue.size - 1)),
    peers: { 'DuckDB, as the limit': `"${duckdb}" -c "COPY (FROM '$0') TO '/dev/stdout' (FORMAT json, ARRAY true)"` },
  });
  await rm(folder, { recursive: true });
}

export async function largeFiles(bench: Bench): Promise<void> {
  const folder = scratchFolder('large-files');
  const catalogue = new Catalogue(bench, bench.scaled(20_000_000));
  const lines = catalogue.write(join(folder, 'a.txt'), 1, fixedWidth(inCents));
  await comparePeak(bench, catalogue, 'fixed-width lines', [lines, ...(await fixedOptions(folder, NUMBERS, '^P'))]);
  await rm(lines);
  await comparePeak(bench, catalogue, 'Parquet rows', [await writeParquet(catalogue, folder)]);
  await rm(folder, { recursive: true });
}

/** Adds the peaks of `quayside preview` and of its converter. */
async function comparePeak(bench: Bench, { size }: Catalogue, what: string, args: string[]): Promise<void> {
  const child = spawn(process.execPath, [CLI, 'preview', ...args], { stdio: ['ignore', 'ignore', 'pipe'] });
  const peaks = new Map<number, number>();
  async function look(): Promise<void> {
    const children = await readFile(`/proc/${child.pid}/task/${child.pid}/children`, 'utf8');
    for (const pid of [child.pid!, ...children.split(' ').filter(Boolean).map(Number)])
      peaks.set(pid, (await peakMemoryMb(pid)) || (peaks.get(pid) ?? 0));
  }
  // A process may end between two reads.
  const looking = setInterval(() => void look().catch(() => {}), 50);
  const remarks = text(child.stderr);
  const elapsed = await seconds(() => once(child, 'close'));
  clearInterval(looking);
  assert.match(await remarks, new RegExp(`\n${size} records, 0 errors`));
  bench.compare({
    what: `Peak memory over ${size.toLocaleString('en')} ${what}`,
    unit: 'MB',
    ours: [...peaks.values()].reduce((sum, peak) => sum + peak),
    peers: { limit: 1_000 },
    target: 1,
    note: `${elapsed.toFixed(0)} s`,
  });
}
