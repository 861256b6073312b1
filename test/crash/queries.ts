import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { fireFaults, seededRandom, type FaultMenu } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { hasMariaDb, MariaDb } from '../support/mariadb.js';
import { Postgres } from '../support/postgres.js';
import { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';
import { exportedPaths, exportOf, insertUntil, PERIOD_MS, verifyExport, type Shop } from './orders.js';

const DAY_MS = 86_400_000;
/** The clocks go back by only this much, so that the repeated times are over before the test is. */
const SHIFT = { text: '0:00:05', ms: 5_000 };

/** POSIX time zones whose clocks go forward, or back, at one moment. Their other change is half a year away. */
function zonesChangingAt(timeMs: number) {
  const dayOf = (localMs: number) => Math.floor((localMs - Date.UTC(new Date(localMs).getUTCFullYear())) / DAY_MS);
  const rule = (localMs: number) => `${dayOf(localMs)}/${new Date(localMs).toISOString().slice(11, 19)}`;
  // PostgreSQL refuses a zone whose offset on 1 January is not a whole minute.
  const zone = (forwardMs: number, backMs: number) =>
    dayOf(forwardMs) < dayOf(backMs)
      ? `STD0DST-${SHIFT.text},${rule(forwardMs)},${rule(backMs + SHIFT.ms)}`
      : `STD${SHIFT.text}DST0,${rule(forwardMs - SHIFT.ms)},${rule(backMs)}`;
  const farMs = timeMs + 180 * DAY_MS;
  return { spring: zone(timeMs, farMs), autumn: zone(farMs, timeMs) };
}

/**
 * Scheduled queries export a table while long transactions add rows to it, the clocks go forward or back, and
 * the workers, Temporal and the databases are killed. Throws unless each row is in one file, and `{seq}` counts 1, 2, 3.
 */
export async function crashQueries({ seed, forMs }: { seed: number; forMs: number }) {
  const env = { QUAYSIDE_DELIVERY_DELAY: '100ms', QUAYSIDE_SWEEP_EVERY: '5s' };
  const [stack, partner, postgres, mariadb] = await Promise.all([
    Stack.start({ env }),
    startFaultServer(),
    Postgres.start(),
    hasMariaDb ? MariaDb.start() : undefined,
  ]);
  const writing = new AbortController();
  try {
    const workers = await Promise.all([stack.serve('worker'), stack.serve('worker')]);
    const changeMs = Date.now() + 4 * PERIOD_MS + forMs / 2;
    await postgres.query('create table orders (id int, zoned timestamptz default now())');
    // Each zone has a column in its local time, and a user whose sessions are in it.
    for (const [name, zone] of Object.entries(zonesChangingAt(changeMs)))
      await postgres.query(`alter table orders add ${name} timestamp default (now() at time zone '${zone}');
        create role ${name} superuser login password '${postgres.password}'; alter role ${name} set timezone = '${zone}'`);
    await mariadb?.query('create table orders (id int, created datetime default now())');
    const urlAs = (user: string) => postgres.url.replace('//quayside:', `//${user}:`);
    const exports: { name: string; shop: Shop; url: string }[] = [
      { name: 'zoned', shop: postgres, url: urlAs('autumn') },
      { name: 'autumn', shop: postgres, url: urlAs('autumn') },
      { name: 'spring', shop: postgres, url: urlAs('spring') },
      ...(mariadb ? [{ name: 'created', shop: mariadb, url: mariadb.url }] : []),
    ];
    const firehoses = exports.map(({ name, url }) => [name, { ...exportOf(name, url), sftp: partner.connection }]);
    writeFileSync(join(stack.folder, 'quayside.yaml'), JSON.stringify({ firehoses: Object.fromEntries(firehoses) }));
    // The rows begin first: on a busy machine, `apply` can end after the clocks have changed.
    const shops = [...new Set(exports.map(({ shop }) => shop))];
    const traffic = Promise.all(shops.map((shop) => insertUntil(writing.signal, shop, seededRandom(-seed))));
    await stack.output(['apply']);
    await until(
      'each export has begun',
      () => exports.every(({ name }) => exportedPaths(partner.folder, name).length > 0),
      120_000,
    );

    const restart = async (place: number) => void (workers[place] = await stack.serve('worker'));
    const faults: FaultMenu = {
      'kill postgres': () => postgres.kill().then(() => postgres.resume()),
      ...(mariadb && { 'kill mariadb': () => mariadb.kill().then(() => mariadb.resume()) }),
      ...(forMs > 0 && {
        'kill a worker': () => workers[0].stop('SIGKILL').then(() => restart(0)),
        'kill temporal': () => stack.killServer('temporal').then(() => stack.startServer('temporal')),
      }),
      async 'kill the workers and temporal for three periods'() {
        await Promise.all([...workers.map((worker) => worker.stop('SIGKILL')), stack.killServer('temporal')]);
        await sleep(3 * PERIOD_MS);
        await stack.startServer('temporal');
        await Promise.all([restart(0), restart(1)]);
      },
    };
    const fired = await fireFaults(faults, seededRandom(seed), { forMs, longestPauseMs: 2 * PERIOD_MS });
    await sleep(Math.max(0, changeMs + 2 * SHIFT.ms - Date.now()));
    writing.abort();
    const spanning = await traffic;

    const counts: Record<string, { rows: number; files: number }> = {};
    for (const { name, shop } of exports) counts[name] = await verifyExport(shop, partner.folder, name);
    const [offsets] = await postgres.query<{ spring: number; autumn: number }>(
      `select count(distinct spring - (zoned at time zone 'UTC'))::int as spring,
        count(distinct autumn - (zoned at time zone 'UTC'))::int as autumn from orders`,
    );
    return { fired, spanning, offsets, exports: counts };
  } finally {
    writing.abort();
    await Promise.all([stack.stop(), partner.stop(), postgres.stop(), mariadb?.stop()]);
  }
}
