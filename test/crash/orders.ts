import { deepEqual } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { filesIn, visiblePathsIn } from '../support/firehose-api.js';
import { until } from '../support/wait.js';

// A table `orders` that long transactions fill, and firehoses that export its ids by one of its columns of times.

export const PERIOD_MS = 3_000;
const SETTLE_MS = 1_000;
/** A transaction that stays open for this long is open when its window's query is due. */
const SPANNING_MS = PERIOD_MS + SETTLE_MS;

export interface Shop {
  connect(): Promise<{ query(statement: string): Promise<unknown>; end(): Promise<void> }>;
  query<Row extends object>(statement: string): Promise<Row[]>;
}

/** A firehose's declaration, without its place. Its files go into a folder that is named after the column. */
export function exportOf(column: string, url: string, periodMs = PERIOD_MS) {
  const query = `select id from orders where ${column} >= :from and ${column} < :to`;
  return {
    input: { sql: { connection_string: url, query, settle: `${SETTLE_MS}ms` }, schedule: { every: `${periodMs}ms` } },
    file: { path: `${column}/{seq:6}.csv`, trailer: 'END {count} {seq}' },
  };
}

export const exportedPaths = (folder: string, column: string): string[] =>
  visiblePathsIn(folder).filter((path) => path.startsWith(`${column}/`));

/** Call it once the writers have ended. Throws unless each row is in one file, and `{seq}` counts 1, 2, 3. */
export async function verifyExport(shop: Shop, folder: string, column: string) {
  const ids = (await shop.query<{ id: number }>('select id from orders')).map(({ id }) => id);
  // Runs are in order, so nothing more can come once this row has.
  const last = -ids.length - 1;
  await shop.query(`insert into orders (id) values (${last})`);
  const files = () => Object.entries(filesIn(folder, exportedPaths(folder, column)));
  const hasEnded = () => files().some(([, text]) => text.includes(`\n${last}\n`));
  await until(`${column} has sent its last row`, hasEnded, 180_000);
  return checkFiles(column, files(), [...ids, last]);
}

function checkFiles(name: string, files: [string, string][], ids: number[]) {
  const times = new Map(ids.map((id) => [id, 0]));
  for (const [place, [path, text]] of files.entries()) {
    const [header, ...rows] = text.trimEnd().split('\n');
    const trailer = rows.pop();
    const expected = {
      path: `${name}/${String(place + 1).padStart(6, '0')}.csv`,
      trailer: `END ${rows.length} ${place + 1}`,
    };
    deepEqual({ path, header, trailer }, { ...expected, header: 'id' });
    // A row that was never committed has no count yet.
    for (const id of rows.map(Number)) times.set(id, (times.get(id) ?? NaN) + 1);
  }
  deepEqual({ name, notOnce: [...times].filter(([, count]) => count !== 1) }, { name, notOnce: [] });
  return { rows: ids.length, files: files.length };
}

/** One writer commits at once, and two keep their transactions open. Resolves to how many of those spanned a run. */
export async function insertUntil(stop: AbortSignal, shop: Shop, random: () => number): Promise<number> {
  let [id, spanning] = [0, 0];
  async function write(leastMs: number, moreMs: number): Promise<void> {
    const session = await shop.connect();
    try {
      while (!stop.aborted) {
        const openMs = leastMs + random() * moreMs;
        await session.query('begin');
        await session.query(`insert into orders (id) values (${++id})`);
        await sleep(openMs);
        await session.query(random() < 0.1 ? 'rollback' : 'commit');
        if (openMs > SPANNING_MS) spanning++;
      }
    } finally {
      await session.end();
    }
  }
  await Promise.all(
    (
      [
        [0, 100],
        [0, SPANNING_MS],
        [SPANNING_MS, PERIOD_MS],
      ] as const
    ).map(async ([leastMs, moreMs]) => {
      while (!stop.aborted) await write(leastMs, moreMs).catch(() => sleep(200));
    }),
  );
  return spanning;
}
