import { deepEqual, ok } from 'node:assert/strict';
import { setTimeout as sleep } from 'node:timers/promises';
import { FeedJournal } from '../../jobs/feed/feed-journal.js';
import { seededRandom } from '../support/chaos.js';
import { SALES_FEED, salesIn, writeSales } from '../support/daily-sales.js';
import { TestFeed } from '../support/feeds.js';
import { startOpenSsh } from '../support/openssh.js';
import { Postgres } from '../support/postgres.js';
import { Stack } from '../support/stack.js';
import { until } from '../support/wait.js';

const DAYS = 365;
/** More than one transaction of a load. */
const BUSY_DAY_ROWS = 45_000;

/** Loads a year of daily files in one run, and then some corrections, while the worker is killed for `forMs`. */
export async function crashBackfill({ seed, forMs }: { seed: number; forMs: number }) {
  const random = seededRandom(seed);
  const [stack, postgres, partner] = await Promise.all([Stack.start(), Postgres.start(), startOpenSsh()]);
  try {
    const write = (day: number) =>
      writeSales(partner.folder, day, random() < 0.1 ? BUSY_DAY_ROWS : 1 + Math.floor(random() * 500), random);
    const files = Array.from({ length: DAYS }, (_, place) => write(place + 1));
    const load = { postgres: { connection_string: postgres.url, table: 'sales' } };
    const sftp = { ...partner.connection, directory: partner.directory };
    const feed = { ...SALES_FEED, resent: 'replace', max_deletions: '100%', load };
    await TestFeed.declare(stack, 'till', feed, {
      sftp,
      retry: { attempts: 100, base_delay: '50ms', max_delay: '1s' },
    });
    let worker = await stack.serve('worker');
    const kills = { all: 0, duringLoads: 0 };

    async function runWithKills(untilMs: number): Promise<void> {
      let isDone = false;
      const run = stack.output(['run', 'till']).finally(() => (isDone = true));
      run.catch(() => {});
      const journal = new FeedJournal(stack.services.store, 'till');
      const senderNow = async () => (await journal.refresh()).plan?.sender;
      for (let round = 0; Date.now() < untilMs; round++) {
        const killedSender = await senderNow();
        // Temporal takes some seconds to give the last worker's task to this one.
        const isSending = async () => ![undefined, killedSender].includes(await senderNow());
        if (round > 0) await until('a load is being sent', async () => isDone || isSending(), 180_000);
        await sleep(random() * (round % 3 === 0 ? 3_000 : 500));
        if (isDone) break;
        await worker.stop('SIGKILL');
        kills.all++;
        if (await senderNow()) kills.duringLoads++;
        worker = await stack.serve('worker');
      }
      await run;
      deepEqual(await salesIn(postgres), files);
    }

    await runWithKills(Date.now() + forMs * 0.7);
    for (let day = 1; day <= DAYS; day += 9) files[day - 1] = write(day);
    await runWithKills(Date.now() + forMs * 0.3);
    ok(kills.duringLoads > 0, 'No kill struck a load.');
    return { rows: files.reduce((sum, { rows }) => sum + rows, 0), kills };
  } finally {
    await Promise.all([stack.stop(), postgres.stop(), partner.stop()]);
  }
}
