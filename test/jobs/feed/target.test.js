import assert from 'node:assert/strict';
import pg from 'pg';
import { timestampOf } from '#dist/domain/layout.js';
import { afterPull } from '#dist/jobs/feed/after-pull.js';
import { followFeed } from '#dist/jobs/feed/follow.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { countsOf, useShop } from './helpers.js';

const stock = (qty) => `sku,qty\nA,${qty}\nB,1\nC,1\n`;
const rowsOf = (qty) => [`A,${qty}`, 'B,1', 'C,1'];

describe("a feed's target", () => {
  const shop = useShop();
  const sql = (statement) => shop.postgres.query(statement);

  /** What a pull that brings nothing new does. */
  async function runUnchanged({ name }) {
    await afterPull(shop.stack.services, { source: name, runAt: timestampOf(Date.now()) });
    await followFeed(shop.stack.services, name, () => true);
  }

  it('gets every record again when its table is dropped, emptied, or in a new database', async () => {
    const feed = await shop.feed('lost');
    await feed.add(stock(1));
    for (const [qty, statement] of [
      [2, 'DROP TABLE lost'],
      [3, 'TRUNCATE lost'],
    ]) {
      await sql(statement);
      await feed.add(stock(qty));
      assert.deepEqual([await shop.rows('lost'), await shop.kinds('lost')], [rowsOf(qty), []], statement);
    }

    await sql('CREATE DATABASE other');
    const other = new pg.Client(shop.postgres.url.replace(/postgres$/, 'other'));
    await shop.feed('lost', {}, { connection_string: shop.postgres.url.replace(/postgres$/, 'other') });
    await feed.add(stock(4));
    await other.connect();
    assert.equal((await other.query('TABLE lost').finally(() => other.end())).rowCount, 3);
  });

  it('is a problem as soon as the table is gone, and is mended by a run that brings no new file', async () => {
    const feed = await shop.feed('watched');
    await feed.add(stock(1));
    await sql('DROP TABLE watched');
    const { status, stdout } = await shop.stack.run(['status', '--check']);
    assert.deepEqual([status, /watched: Target lacks records/.test(stdout)], [1, true]);
    await runUnchanged(feed);
    assert.deepEqual([await shop.rows('watched'), await shop.kinds('watched')], [rowsOf(1), []]);
  });

  it("leaves it to a person when the user's own table is empty, and remembers that it was", async () => {
    await sql('CREATE TABLE drained (sku text PRIMARY KEY, qty int)');
    const feed = await shop.feed('drained');
    await feed.add(stock(1));
    await sql('TRUNCATE drained');
    const { status, stderr } = await feed.ingest(stock(2));
    assert.deepEqual([status, await shop.rows('drained')], [6, []]);
    assert.match(stderr, /TargetEmptied.*--reload.*when_emptied: ignore/);
    await sql("INSERT INTO drained VALUES ('B', 0)");
    assert.equal((await feed.run()).outcome.failure.type, 'TargetEmptied');
    await shop.stack.output(['replay', 'drained', '--reload']);
    assert.deepEqual([await shop.rows('drained'), await shop.kinds('drained')], [rowsOf(2), []]);

    for (const [choice, qty, rows] of [
      ['ignore', 3, ['A,3']],
      ['reload', 4, rowsOf(4)],
    ]) {
      await shop.feed('drained', {}, { when_emptied: choice });
      await sql('TRUNCATE drained');
      await feed.add(stock(qty));
      assert.deepEqual([await shop.rows('drained'), await shop.kinds('drained')], [rows, []], choice);
    }

    await shop.feed('drained', {}, { when_emptied: 'ignore' });
    await sql('DROP TABLE drained');
    assert.match((await shop.problems('drained')).target_behind, /Your table drained no longer exists/);
    assert.equal((await feed.add(stock(5))).outcome.failure.type, 'TargetEmptied');
  });

  it('notices a table that is dropped while a load is stopped', async () => {
    await sql('CREATE TABLE stopped (sku text PRIMARY KEY, qty int)');
    const feed = await shop.feed('stopped');
    await feed.add(stock(1));
    await sql('ALTER TABLE stopped DROP CONSTRAINT stopped_pkey');
    assert.equal((await feed.add(stock(2))).outcome.failure.type, 'LoadRefused');
    await sql('DROP TABLE stopped');
    await feed.run();
    assert.deepEqual(await shop.rows('stopped'), rowsOf(2));
  });

  it('refills a shared table for each of its feeds, and reports one that is shared unawares', async () => {
    const into = (name, shared) => shop.feed(name, {}, { table: 'common', shared });
    const [one, other] = [await into('one', true), await into('other', true)];
    await one.add('sku,qty\nA,1\n');
    await other.add('sku,qty\nB,1\n');
    await sql('DROP TABLE common');
    await one.add('sku,qty\nA,2\n');
    await other.run();
    assert.deepEqual(await shop.rows('common'), ['A,2', 'B,1']);
    await into('other');
    assert.match((await shop.problems('one')).table_shared, /other can overwrite and delete its rows/);
  });

  it('sends what it refused after `load` was removed and put back, and deletes what went meanwhile', async () => {
    await sql('CREATE TABLE back (sku text PRIMARY KEY, qty int)');
    const feed = await shop.feed('back');
    await feed.add('sku,qty\nX,1\nA,1\n');
    await sql('ALTER TABLE back DROP CONSTRAINT back_pkey');
    assert.equal((await feed.add(`${stock(1)}X,1\n`)).outcome.failure.type, 'LoadRefused');
    await shop.feed('back', { load: undefined });
    assert.equal((await feed.run()).outcome.created, 2);
    await feed.add(stock(1));
    await sql('ALTER TABLE back ADD PRIMARY KEY (sku)');
    await shop.feed('back');
    assert.deepEqual(await shop.kinds('back'), ['target_behind']);
    await feed.add(stock(1));
    assert.deepEqual([await shop.rows('back'), await shop.kinds('back')], [rowsOf(1), []]);
  });

  it('sends the first load too after `load` was removed and put back', async () => {
    await sql('CREATE TABLE first (sku text, qty int)');
    const feed = await shop.feed('first');
    assert.equal((await feed.add('sku,qty\nA,1\nB,1\n')).outcome.failure.type, 'LoadRefused');
    await shop.feed('first', { load: undefined });
    await feed.run();
    await sql('ALTER TABLE first ADD PRIMARY KEY (sku)');
    await shop.feed('first');
    await feed.ingest('sku,qty\nA,1\nB,1\n');
    assert.deepEqual(await shop.rows('first'), ['A,1', 'B,1']);
  });

  it('never gets a plan that was made for another key', async () => {
    await sql('CREATE TABLE keyed (sku text PRIMARY KEY, ean text, qty int)');
    const feed = await shop.feed('keyed');
    await feed.add('sku,ean,qty\nA,1,1\nB,2,1\n');
    await shop.feed('keyed', { key: 'ean' });
    assert.equal((await feed.add('sku,ean,qty\nC,1,1\nB,2,1\nD,2,5\n')).outcome.failure.type, 'LoadRefused');
    await shop.feed('keyed');
    const { outcome } = await feed.run();
    assert.deepEqual(await shop.rows('keyed'), ['B,2,1', 'C,1,1', 'D,2,5']);
    assert.deepEqual(countsOf(outcome), { created: 2, updated: 0, deleted: 1 });
    assert.deepEqual(countsOf((await feed.add('sku,ean,qty\nC,1,1\nB,2,1\nD,2,6\n')).outcome), {
      created: 0,
      updated: 1,
      deleted: 0,
    });
  });

  it('is put right when a load that was half sent is given up', async () => {
    const api = await RecordApi.start('sku');
    try {
      const load = { http: { ...api.settings, concurrency: 1 } };
      const feed = await shop.feed('half', { load });
      await feed.add('sku,ean\nA,1\nB,2\n');
      await shop.feed('half', { load, key: 'ean' });
      api.intercept = ({ id }) => (id === 'D' ? 403 : undefined);
      assert.equal((await feed.add('sku,ean\nA,1\nB,2\nC,3\nD,4\n')).outcome.failure.type, 'LoadRefused');
      assert.deepEqual([...api.records.keys()], ['A', 'B', 'C']);
      api.intercept = () => undefined;
      await shop.feed('half', { load, key: 'mistyped' });
      assert.equal((await feed.run()).outcome.failure.type, 'BadData');
      await shop.feed('half', { load });
      await feed.add('sku,ean\nA,1\nB,2\nD,4\n');
      assert.deepEqual([[...api.records.keys()], await shop.kinds('half')], [['A', 'B', 'D'], []]);
    } finally {
      await api.stop();
    }
  });

  it('counts the next version against the first, after a wrong table was mended', async () => {
    const feed = await shop.feed('mended', {}, { table: 'nowhere.mended' });
    assert.equal((await feed.add('sku,price\nA,1\nB,2\n')).outcome.failure.type, 'LoadRefused');
    await shop.feed('mended');
    assert.deepEqual(countsOf((await feed.run()).outcome), { created: 2, updated: 0, deleted: 0 });
    const { outcome, updated } = await feed.add('sku,price\nA,1\nB,3\n');
    assert.deepEqual([countsOf(outcome), updated[0].changed], [{ created: 0, updated: 1, deleted: 0 }, ['price']]);
  });

  it('names a field that the table has no column for, and fills a column that is added for it', async () => {
    await sql('CREATE TABLE homeless (sku text PRIMARY KEY, unit_price int)');
    const feed = await shop.feed('homeless');
    const { status, stdout } = await feed.ingest('sku,price\nA,1\nB,2\n');
    assert.deepEqual([status, /no column for "price"/.test(stdout)], [0, true]);
    await sql('ALTER TABLE homeless ADD price int');
    assert.deepEqual(await shop.kinds('homeless'), ['target_behind']);
    const { outcome } = await feed.add('sku,price\nA,1\nB,3\n');
    assert.deepEqual([outcome.left_out, await shop.rows('homeless', 'sku, price')], [undefined, ['A,1', 'B,3']]);
  });

  it('is told the present values of a field that is no longer ignored', async () => {
    const feed = await shop.feed('heeded', { ignore: 'qty' });
    await feed.add(stock(1));
    await feed.add(stock(2));
    await shop.feed('heeded');
    await feed.add(stock(2));
    assert.deepEqual(await shop.rows('heeded'), rowsOf(2));
  });

  it('has a lasting problem where a new key cannot name records that were loaded', async () => {
    await sql('CREATE TABLE stranded (sku text, ean text, UNIQUE (sku), UNIQUE (ean))');
    const feed = await shop.feed('stranded');
    await feed.add('sku,ean\nA,\nB,2\n');
    await shop.feed('stranded', { key: 'ean' });
    await feed.add('sku,ean\nB,2\n');
    await feed.add('sku,ean\nB,2\nC,3\n');
    assert.match((await shop.problems('stranded')).load_incomplete, /empty or repeated in 1 record/);
  });
});
