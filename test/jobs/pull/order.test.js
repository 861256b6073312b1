import assert from 'node:assert/strict';
import fc from 'fast-check';
import { compareFiles, inVersionOrder } from '#dist/jobs/history/order.js';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { describeVersion, listVersions } from '#dist/jobs/history/versions.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles, TestSource } from './helpers.js';

describe('comparing files', () => {
  /** The first has the later modification time, so only a date in the names can make it the older. */
  const compareNames = (a, b, order) =>
    Math.sign(compareFiles({ name: a, modifiedMs: 2_000 }, { name: b, modifiedMs: 1_000 }, { order }));

  it('goes by the year-first date in names that are alike up to it', () => {
    for (const [older, newer] of [
      ['stock_20270101.csv', 'STOCK_20270102.CSV'],
      ['2026-12-31 stock.csv', '2027-01-01 stock.csv'],
      ['stock_2027-01-02T09:00:00Z.csv', 'stock_2027-01-02T10:00:00Z.csv'],
      ['stock_20270102.csv', 'stock_20270102_0600.csv'],
      ['stock20270102060000123.csv', 'stock20270102060000124.csv'],
      ['2027/01/02/stock.csv', '2027/01/03/stock.csv'],
      ['stock_20270101_corrected.csv', 'stock_20270102.csv'],
      ['stock_202612.csv', 'stock_202701.csv'],
      ['sales_20270101_20270107.csv', 'sales_20270108_20270114.csv'],
    ])
      assert.equal(compareNames(older, newer), -1, older);
  });

  it('goes by modification time otherwise', () => {
    for (const [newer, older] of [
      ['am_20270101.csv', 'pm_20270102.csv'],
      ['stock_01022027.csv', 'stock_31012027.csv'],
      ['stock_20270102_v2.csv', 'stock_20270102.csv'],
      ['order_120270101.csv', 'order_120270102.csv'],
    ])
      assert.equal(compareNames(newer, older), 1, newer);
  });

  it('tells nothing of one name, of equal or missing times, or under order: time', () => {
    const [a, b] = ['a', 'b'].map((name) => ({ name, modifiedMs: 1_000 }));
    assert.equal(compareFiles(a, { ...a, modifiedMs: 2_000 }), undefined);
    assert.equal(compareFiles(a, b), undefined);
    assert.equal(compareFiles(a, { name: 'b' }), undefined);
    assert.equal(compareFiles({ name: '20270101' }, { name: '20270102' }, { order: 'time' }), undefined);
    assert.equal(compareNames('a', 'b', 'name'), -1);
  });

  it("puts each series of a run's files in date order, whatever their times", () => {
    const file = fc.record({
      path: fc
        .tuple(fc.constantFrom('a', 'b'), fc.integer({ min: 10, max: 28 }))
        .map(([s, day]) => `${s}_202701${day}`),
      feed: fc.constant('f'),
      modifiedMs: fc.integer({ min: 1, max: 9 }),
    });
    fc.assert(
      fc.property(fc.uniqueArray(file, { selector: ({ path }) => path }), (files) => {
        const paths = inVersionOrder(files, new Map([['f', {}]])).map(({ path }) => path);
        for (const series of ['a', 'b']) {
          const inSeries = (path) => path.startsWith(series);
          assert.deepEqual(
            paths.filter(inSeries),
            files
              .map(({ path }) => path)
              .filter(inSeries)
              .toSorted(),
          );
        }
      }),
      { seed: 7 },
    );
  });
});

describe("the order of a feed's files", () => {
  let stack, server, store;
  const qty = (count) => `sku,qty\nA1,${count}\n`;
  const stockSource = (sftp = {}, feed = {}) =>
    TestSource.create(stack, server, sftp, { feed: { match: 'stock*', key: 'sku', ...feed } });
  const latestOf = async ({ name }) => String(await store.get(`raw/${name}/latest.csv`));

  before(async () => {
    stack = await Stack.start();
    ({ store } = stack.services);
    await stack.serve('worker');
  });
  beforeEach(async () => (server = await startFaultServer()));
  afterEach(() => server.stop());
  after(() => stack.stop());

  for (const sftp of [{}, { incremental: true }, { after: 'delete' }]) {
    it(`takes known bytes that are uploaded again after another file, with ${JSON.stringify(sftp)}`, async () => {
      const source = await stockSource(sftp);
      for (const [name, count, age] of [
        ['stock_am.csv', 10, 3000],
        ['stock_pm.csv', 0, 2000],
        ['stock_am.csv', 10, 1000],
      ]) {
        putFiles(server.folder, { [name]: qty(count) }, age);
        assert.equal((await source.pull()).versions, 1);
      }
      await stack.output(['run', source.name]);
      assert.deepEqual(await source.versionsOf(), [qty(10), qty(0), qty(10)]);
      assert.deepEqual(JSON.parse(await stack.output(['get', source.name])), [{ sku: 'A1', qty: '10' }]);
    });
  }

  it('keeps a late or corrected older file out of latest, and adds nothing when it is touched', async () => {
    const source = await stockSource();
    putFiles(server.folder, { 'stock_20270102.csv': qty(2) }, 4000);
    await source.pull();
    for (const [count, age, versions] of [
      [1, 3000, 1],
      [11, 2000, 1],
      [11, 1000, 0],
    ]) {
      putFiles(server.folder, { 'stock_20270101.csv': qty(count) }, age);
      assert.equal((await source.pull()).versions, versions);
      assert.equal(await latestOf(source), qty(2));
    }
  });

  it('records a backfill in date order', async () => {
    const source = await stockSource();
    for (const day of [1, 2, 3]) putFiles(server.folder, { [`stock_2027010${day}.csv`]: qty(day) }, 1000 * day);
    await stack.output(['run', source.name]);
    assert.deepEqual(await source.versionsOf(), [qty(1), qty(2), qty(3)]);
  });

  describe('and their times', () => {
    const get = (source, at) => stack.output(['get', source.name, '--stage', 'raw', '--at', at]);
    const timesOf = async ({ name }) => (await listVersions(store, name)).map(({ at }) => Date.parse(at));
    function putDays(first, last) {
      for (let day = first; day <= last; day++) putFiles(server.folder, { [`stock_202701${day}.csv`]: qty(day) });
    }

    it("end at the run's start, and a retried run still counts them", async () => {
      const source = await stockSource();
      putDays(10, 29);
      server.faults.before = ({ type, path }) => {
        if (type !== 'read' || !path.includes('25')) return;
        delete server.faults.before;
        putFiles(server.folder, { [path]: qty(25) }, 1800);
      };
      const { startedMs, versions, attempts } = await source.pull();
      assert.deepEqual({ versions, attempts }, { versions: 20, attempts: 2 });
      assert.deepEqual(
        await timesOf(source),
        Array.from({ length: 20 }, (_, index) => startedMs - (startedMs % 1000) - (19 - index) * 1000),
      );
    });

    it('tell a moment on the clock from the time of a version, where they had no room', async () => {
      const source = await stockSource();
      const moment = () => new Date().toISOString().replace('.000', '.001');
      putDays(10, 10);
      await source.pull();
      const between = moment();
      putDays(11, 31);
      await source.pull();
      const afterwards = moment();
      const times = await timesOf(source);
      assert.ok(times.at(-1) > Date.parse(afterwards));
      assert.equal(await get(source, 'now'), qty(31));
      assert.equal(await get(source, afterwards), qty(31));
      assert.equal(await get(source, between), qty(10));
      assert.equal(await get(source, new Date(times[5]).toISOString()), qty(15));
    });

    it('do not show at a moment what came later, though its time lies before', async () => {
      const source = await stockSource();
      const before = new Date(Date.now() - 1_000).toISOString().replace('.000', '.001');
      putDays(10, 19);
      await source.pull();
      assert.ok((await timesOf(source))[0] < Date.parse(before));
      assert.match((await stack.run(['get', source.name, '--stage', 'raw', '--at', before])).stderr, /no raw version/);
    });

    it('give a late file by its own time only', async () => {
      const source = await stockSource();
      for (const day of [12, 11]) {
        putDays(day, day);
        await stack.run(['run', source.name]);
      }
      assert.equal(await get(source, 'now'), qty(12));
      assert.deepEqual(JSON.parse(await stack.output(['get', source.name, '--at', '2099-01-01']))[0].qty, '12');
      assert.equal(await get(source, (await listVersions(store, source.name))[1].at), qty(11));
    });
  });

  it('counts a time in the future as now', async () => {
    const source = await stockSource({ ready: { steady_for: '1ms' } });
    putFiles(server.folder, { 'stock_a.csv': qty(1) }, -86_400);
    await source.pull();
    putFiles(server.folder, { 'stock_b.csv': qty(2) }, 0);
    await source.pull();
    assert.equal(await latestOf(source), qty(2));
  });

  it('loads files as they come under order: time, unless an earlier release stored that', async () => {
    const { vault } = stack.services;
    const source = await stockSource({}, { order: 'time' });
    for (const day of [2, 1]) {
      putFiles(server.folder, { [`stock_2027010${day}.csv`]: qty(day) }, 1000 * day);
      await source.pull();
    }
    assert.equal(await latestOf(source), qty(1));
    await vault.put(`sources/${source.name}`, await getSource(vault, source.name));
    assert.equal((await getSource(vault, source.name)).feed.order, undefined);
  });

  it('gives a replay the time and the version of the file first received', async () => {
    const [feed, modifiedMs] = ['replays', Date.UTC(2026, 0, 1)];
    const history = await RawHistory.open(store, { name: feed, feed: {} });
    const file = { feed, name: 'a.csv', size: 1, sha256: 'a' };
    const lastKey = async () => (await listVersions(store, feed)).at(-1).key;
    const first = await history.record({ ...file, modifiedMs, content: Buffer.from('a') });
    const second = await history.record({ ...file, content: { replayOf: await lastKey() } });
    const { at } = await history.record({ ...file, isLate: true, content: { replayOf: await lastKey() } });
    assert.deepEqual(await describeVersion(store, feed, await lastKey()), { ...first, at, replayOf: first.at });
    assert.equal(first.modifiedMs, modifiedMs);
    assert.equal(history.journal.feeds.get(feed).latest.at, second.at);
  });
});
