import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { TestFeed } from '../../test/support/feeds.js';
import { execute, peakMemoryMb, type Bench } from '../bench.js';
import { Catalogue, CSV } from './products.js';
import { timeIngest, withWorker } from './second-version.js';

const FEED = { key: 'sku', columns: { price: { type: 'number' } } };
const TYPICAL = "select *, price * 1.2 as gross from records where sku not like 'TEST%'";
const QUERIES = {
  'a filter and a derived column': TYPICAL,
  'chosen, renamed and nested columns':
    "select sku, name as title, {'net': price, 'gross': price * 1.2} as price from records",
};
const WATCH_EVERY_MS = 50;

const allNew = ({ size }: Catalogue) => ({ created: size, updated: 0, deleted: 0 });

export const query = (bench: Bench): Promise<void> =>
  withWorker(async (stack) => {
    const catalogue = new Catalogue(bench, bench.scaled(2_000_000));
    const first = catalogue.write(join(stack.folder, 'first.csv'), 1, CSV);
    const second = catalogue.write(join(stack.folder, 'second.csv'), 2, CSV);
    const feeds = [undefined, ...Object.values(QUERIES)].map((sql, at) => ({
      sql,
      name: `feed-${at}`,
      times: [] as number[],
    }));
    for (const { name, sql } of feeds) {
      await TestFeed.declare(stack, name, { ...FEED, sql });
      await timeIngest(stack, name, first, allNew(catalogue));
    }
    // The feeds take turns, so that a slow minute of the disk falls on all alike. Going back changes as many records.
    for (let run = 0; run < bench.runs; run++) {
      for (const { name, times } of feeds) {
        await execute('sync', []);
        times.push(await timeIngest(stack, name, run % 2 === 0 ? second : first, catalogue.changes));
      }
    }
    const medianOf = (feed: number) => bench.median(async (run) => feeds[feed]!.times[run]!);
    const plain = await medianOf(0);
    for (const [at, what] of Object.keys(QUERIES).entries()) {
      const ours = await medianOf(at + 1);
      bench.compare({
        what: `Second version of ${catalogue.size.toLocaleString('en')} CSV rows, with \`sql\`: ${what}`,
        ours,
        peers: { 'no `sql`, plus half': 1.5 * plain },
        target: 1,
        note: `adds ${Math.round(100 * (ours / plain - 1))}% to ${plain.toFixed(2)} s`,
      });
    }
  });

export const largeQuery = (bench: Bench): Promise<void> =>
  withWorker(async (stack, workerPid) => {
    const catalogue = new Catalogue(bench, bench.scaled(20_000_000));
    const path = catalogue.write(join(stack.folder, 'large.csv'), 1, CSV);
    await TestFeed.declare(stack, 'large', { ...FEED, sql: TYPICAL });
    let [ofQuery, together] = [0, 0];
    const watch = setInterval(() => {
      void childrenOf(workerPid).then(async (children) => {
        const [worker = 0, ...others] = await Promise.all([workerPid, ...children].map(residentMb));
        const sum = others.reduce((total, each) => total + each, 0);
        [ofQuery, together] = [Math.max(ofQuery, sum), Math.max(together, worker + sum)];
      });
    }, WATCH_EVERY_MS);
    const elapsed = await timeIngest(stack, 'large', path, allNew(catalogue)).finally(() => clearInterval(watch));
    bench.compare({
      what: `Peak memory of the worker and its query's process, for ${catalogue.size.toLocaleString('en')} CSV rows`,
      unit: 'MB',
      ours: Math.max(together, await peakMemoryMb(workerPid)),
      peers: { limit: 1_000 },
      target: 1,
      note: `the query's process alone ${Math.round(ofQuery)} MB; the ingest took ${elapsed.toFixed(1)} s`,
    });
  });

/** Empty for a process that has ended. */
const procFile = (pid: unknown, name: string) => readFile(`/proc/${String(pid)}/${name}`, 'utf8').catch(() => '');

const childrenOf = async (pid: number | undefined) => (await procFile(pid, `task/${pid}/children`)).match(/\d+/g) ?? [];

const residentMb = async (pid: unknown) =>
  (Number(/^VmRSS:\s+(\d+)/m.exec(await procFile(pid, 'status'))?.[1] ?? 0) * 1024) / 1e6;
