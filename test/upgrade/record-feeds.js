// Records feeds that load PostgreSQL, in each state that a release can leave them in: `node test/upgrade/record-feeds.js`.
// Run it in a checkout of that release. It writes test/fixtures/<version>-feeds.json.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { Stack } from '#dist/test/support/stack.js';
import { dumpBucket, FIXTURE_ENV, FIXTURES, versionToRecord } from './fixture.js';

const [stack, postgres] = await Promise.all([Stack.start({ env: FIXTURE_ENV }), Postgres.start()]);
const into = (table, rest) =>
  TestFeed.declare(stack, table, {
    key: 'sku',
    load: { postgres: { connection_string: postgres.url, table } },
    ...rest,
  });

async function leaveFeedsInEveryState() {
  await postgres.query(`CREATE TABLE refused (sku text PRIMARY KEY, qty int CHECK (qty > 0));
    CREATE TABLE stopped (sku text, qty int)`);
  await (await into('steady', { columns: { qty: { type: 'number' } } })).add('sku,qty,In stock\nA,1,yes\nB,2,no\n');
  await (await into('refused')).add('sku,qty,note\nA,1,x\nB,0,x\n');
  await (await into('stopped')).add('sku,qty\nA,1\nB,2\n');
  const changes = await into('changes', { deletes: false });
  await changes.add('sku,qty\nA,1\nB,1\n', 'day_20270101.csv');
  await changes.add('sku,qty\nB,3\n', 'day_20270103.csv');
  const held = await into('held');
  for (const text of ['sku,qty\nA,1\n', 'sku,qty\nA,2\n', 'sku,qty\nA,3\n', 'sku,qty\n', '']) await held.add(text);
  // So that one feed's state is read from a snapshot, and the others' from entries.
  const journal = new FeedJournal(stack.services.store, 'held');
  await journal.refresh();
  await journal.writeSnapshot();
}

try {
  const worker = await stack.serve('worker');
  await leaveFeedsInEveryState();
  await worker.stop();
  const dump = execFileSync(postgres.program('pg_dump'), ['--inserts', '--no-owner', postgres.url], {
    encoding: 'utf8',
  });
  const tables = dump.replace(/^(--|\\|SET |SELECT ).*\n/gm, '').replace(/\n+/g, '\n');
  writeFileSync(join(FIXTURES, `${versionToRecord()}-feeds.json`), await dumpBucket(stack, { tables }), { flag: 'wx' });
} finally {
  await Promise.all([stack.stop(), postgres.stop()]);
}
