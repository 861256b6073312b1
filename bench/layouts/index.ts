import assert from 'node:assert/strict';
import { appendFile, readdir, readFile, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { sumOf } from '../../domain/grouping.js';
import { formatBytes } from '../../domain/text.js';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import { rowFormatOf } from '../../jobs/firehose/packing.js';
import { fileSchema } from '../../jobs/firehose/schema.js';
import { read } from '../../test/support/read-file.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { execute, findPeer, seconds, type Bench, type Cases } from '../bench.js';
import type { Request } from './write-file.js';

const PROGRAM = fileURLToPath(new URL('write-file.js', import.meta.url));
const CITIES = ['Roma', 'Forlì', 'Lyon', 'München', 'Reggio nell’Emilia', 'Porto', 'Aix-en-Provence', 'Gent'];
const TYPES: Record<string, ColumnType> = {
  id: { kind: 'integer' },
  customer: { kind: 'text' },
  city: { kind: 'text' },
  quantity: { kind: 'integer' },
  total: { kind: 'decimal', precision: 12, scale: 2 },
  at: { kind: 'instant' },
};
const COLUMNS = Object.keys(TYPES);
const BATCH = 50_000;

/** Resolves to the sum of `quantity`. */
async function writeOrders(bench: Bench, path: string, count: number): Promise<number> {
  let sum = 0;
  for (let first = 0; first < count; first += BATCH) {
    const noise = bench.bytes(12 * BATCH);
    const lines = Array.from({ length: Math.min(BATCH, count - first) }, (_, row) => {
      const [a, b, c] = [0, 4, 8].map((at) => noise.readUInt32LE(12 * row + at)) as [number, number, number];
      const at = new Date(Date.UTC(2027, 0) + (first + row) * 7_000).toISOString().replace('.000', '');
      sum += c % 50;
      return `{"id":${first + row},"customer":"C-${a.toString(36)}","city":"${CITIES[b % 8]}","quantity":${c % 50},"total":${((b % 500_000) / 100).toFixed(2)},"at":"${at}"}\n`;
    });
    await appendFile(path, lines.join(''));
  }
  return sum;
}

interface Contest {
  what: string;
  count: number;
  file: object;
  isUntyped?: boolean;
  /** A shell command that reads `$0` and writes `$1`. Without one, the peer is SheetJS. */
  peer: { name: string; script?: string };
  /** The `quantity` of all rows in the file, added up. */
  sumIn(path: string): Promise<number>;
}

const race =
  ({ what, count: fullCount, file, isUntyped, peer, ...contest }: Contest): Cases[string] =>
  async (bench) => {
    const folder = scratchFolder('layouts');
    const [path, out, count] = [join(folder, 'orders.jsonl'), join(folder, 'out'), bench.scaled(fullCount)];
    const expected = await writeOrders(bench, path, count);
    const env = { MLR: await findPeer('mlr'), DUCKDB: await findPeer('duckdb') };
    const notes: string[] = [];
    async function time(run: () => Promise<string>): Promise<number> {
      let note = '';
      const median = await bench.median(async () => {
        let memory = '';
        const elapsed = await seconds(async () => (memory = (await run()).trim()));
        const parts = (await readdir(folder))
          .filter((name) => name.startsWith('out.'))
          .map((name) => join(folder, name));
        const sizes = await Promise.all(parts.map((part) => stat(part)));
        assert.equal(sumOf(await Promise.all(parts.map((part) => contest.sumIn(part))), Number), expected);
        await Promise.all(parts.map((part) => rm(part)));
        note = formatBytes(sumOf(sizes, ({ size }) => size)) + (memory && ` with ${memory} MB of memory`);
        return elapsed;
      });
      notes.push(note);
      return median;
    }
    const program = (request: Partial<Request>) =>
      execute(process.execPath, [PROGRAM, JSON.stringify({ path, out, columns: COLUMNS, ...request })]);
    const format = rowFormatOf({ ...fileSchema.parse({ path: 'out', ...file }), period: '1d' });
    const ours = await time(() => program({ format, types: isUntyped ? undefined : Object.values(TYPES) }));
    const theirs = await time(() =>
      peer.script ? execute('sh', ['-c', peer.script, path, `${out}.1`], { env }) : program({}),
    );
    await rm(folder, { recursive: true });
    const note = `Writes ${notes[0]}; the peer ${notes[1]}`;
    bench.compare({ what: `${count.toLocaleString('en')} rows ${what}`, ours, peers: { [peer.name]: theirs }, note });
  };

/** The pattern captures the quantity of a row. */
const sumInText = (pattern: RegExp) => async (path: string) => {
  let sum = 0;
  for (const [, quantity] of (await readFile(path, 'latin1')).matchAll(pattern)) sum += Number(quantity);
  return sum;
};

const parquet = {
  count: 2_000_000,
  file: { extension: 'parquet' },
  sumIn: async (path: string) =>
    Number(
      await execute(await findPeer('duckdb'), [
        '-csv',
        '-noheader',
        '-c',
        `SELECT sum(quantity) FROM read_parquet('${path}')`,
      ]),
    ),
};
const duckDb = (options: string) => ({
  name: 'DuckDB',
  script: `"$DUCKDB" -c "COPY (FROM read_ndjson('$0'${options})) TO '$1' (FORMAT parquet)"`,
});
const miller = (args: string) => ({ name: 'Miller', script: `"$MLR" --ijsonl ${args} "$0" > "$1"` });
const millerAndIconv = (args: string) => ({
  name: 'Miller and iconv',
  script: `"$MLR" --ijsonl ${args} "$0" | iconv -f utf-8 -t windows-1252 > "$1"`,
});
const entries = (settings: Record<string, object>) => COLUMNS.map((name) => ({ name, ...settings[name] }));

export const cases: Cases = {
  csv: race({
    what: 'as the default CSV',
    count: 1_000_000,
    file: {},
    peer: miller(`--ocsv --ofs ';' cat`),
    sumIn: sumInText(/;(\d+);\d+\.\d\d;/g),
  }),
  'partner-csv': race({
    what: "as a partner's CSV: Windows-1252, quotes, decimal commas, local times and a sum",
    count: 1_000_000,
    file: {
      encoding: 'windows-1252',
      newline: 'crlf',
      quote: 'all',
      decimal: ',',
      timezone: 'Europe/Rome',
      schema: entries({ at: { date_format: 'DD/MM/YYYY HH:mm' } }),
      trailer: 'END;{count};{sum:total}',
    },
    peer: millerAndIconv(
      `--ocsv --ofs ';' --quote-all put '@sum += $total; $total = ssub(string($total), ".", ",");
       $at = strftime_local(gmt2sec($at), "%d/%m/%Y %H:%M", "Europe/Rome"); end { print "END;" . NR . ";" . @sum }'`,
    ),
    sumIn: sumInText(/;"(\d+)";"\d+,\d\d";/g),
  }),
  fixed: race({
    what: 'of fixed width',
    count: 1_000_000,
    file: {
      extension: 'fixed',
      encoding: 'windows-1252',
      schema: entries({
        id: { width: 10, pad: '0' },
        customer: { width: 10 },
        city: { width: 20 },
        quantity: { width: 4, pad: '0' },
        total: { width: 10, pad: '0', scale: 2 },
        at: { width: 8, date_format: 'YYYYMMDD' },
      }),
    },
    peer: millerAndIconv(
      `--onidx put -q 'print fmtnum($id, "%010d") . rightpad($customer, 10, " ") . rightpad($city, 20, " ") .
       fmtnum($quantity, "%04d") . fmtnum(int(round($total * 100)), "%010d") . gssub($at[1:10], "-", "")'`,
    ),
    sumIn: sumInText(/(\d{4})\d{18}\n/g),
  }),
  jsonl: race({
    what: 'as JSON Lines',
    count: 1_000_000,
    file: { extension: 'jsonl' },
    peer: miller('--ojsonl cat'),
    sumIn: sumInText(/"quantity": ?(\d+)/g),
  }),
  parquet: race({
    ...parquet,
    what: 'as Parquet, with given types',
    peer: duckDb(
      `, columns = {id: 'BIGINT', customer: 'VARCHAR', city: 'VARCHAR', quantity: 'BIGINT', total: 'DECIMAL(12,2)', 'at': 'TIMESTAMPTZ'}`,
    ),
  }),
  'parquet-inferred': race({ ...parquet, what: 'as Parquet, with inferred types', isUntyped: true, peer: duckDb('') }),
  xlsx: race({
    what: 'as a workbook',
    count: 200_000,
    file: { extension: 'xlsx' },
    peer: { name: 'SheetJS' },
    async sumIn(path) {
      const { records } = await read(await readFile(path), {}, 'orders.xlsx');
      return sumOf(records as { quantity: number }[], ({ quantity }) => Number(quantity));
    },
  }),
};
