import assert from 'node:assert/strict';
import { feedPrefix } from '#dist/jobs/feed/feed-journal.js';
import { mends, orderedFileOf } from '#dist/jobs/feed/gaps.js';
import { feedStatus } from '#dist/jobs/feed/status.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { seededRandom } from '#dist/test/support/chaos.js';
import { useShop } from './helpers.js';

const UNREADABLE = 'sku,qty\nB,"2\n';

describe('a feed whose files carry only changes', () => {
  const shop = useShop();
  const feedOf = (name, settings) => shop.feed(name, { deletes: false, ...settings });

  it('fails for a lost row until a corrected file comes or it is dismissed, whatever comes later', async () => {
    const feed = await feedOf('purchases');
    const day = (number, second) => `sku,qty\n${number}a,1\n${second},1\n${number}c,1\n`;
    assert.equal((await feed.ingest(day(1, '1a'), 'day1.csv')).status, 6);
    await feed.add(day(2, '2a'), 'day2.csv');
    assert.equal((await feed.ingest(day(3, '3b'), 'day3.csv')).status, 0);
    assert.match((await shop.problems('purchases')).load_incomplete, /day2.csv.*1 of 3 rows is bad.*"day1.csv"/);

    await feed.add(day(2, '2b'), 'day2.csv');
    assert.match((await shop.problems('purchases')).load_incomplete, /^PartlyLoaded: day1.csv(?!.*day2)/);
    await shop.stack.output(['dismiss', 'purchases']);
    assert.deepEqual([await shop.rows('purchases', 'count(*)'), await shop.kinds('purchases')], [['8'], []]);
  });

  it('takes an empty file as no changes, and a totals row as no lost row', async () => {
    const feed = await feedOf('quiet');
    for (const text of ['sku,qty\nA,1\nTotal,1\n', '', 'sku,qty\n', 'sku,qty\nB,2\n'])
      assert.equal((await feed.add(text)).outcome.failure, undefined, text);
    assert.deepEqual(await shop.rows('quiet'), ['A,1', 'B,2']);
  });

  it('has later files wait behind an unreadable one, out of reach of retention, until it is corrected', async () => {
    const { store, vault } = shop.stack.services;
    const feed = await feedOf('waiting');
    await feed.add('sku,qty\nA,1\n', 'a.csv');
    await feed.record(UNREADABLE, 'b.csv');
    const { status, stderr } = await feed.ingest('sku,qty\nB,3\nC,3\n', 'c.csv');
    assert.deepEqual({ status, table: await shop.rows('waiting') }, { status: 6, table: ['A,1'] });
    assert.match(stderr, /BadData.*b.csv: line 2.*Later versions wait behind it/);
    assert.match((await shop.problems('waiting')).load_failed, /b.csv/);
    assert.match(await shop.stack.output(['get', 'waiting', '--stage', 'error']), /b.csv: line 2/);
    await expireVersions(store, { ...(await getSource(vault, 'waiting')), retention: 1 }, Date.now() + 86_400_000);
    assert.equal((await shop.stack.keys('raw/waiting/history/')).length, 3);

    assert.equal((await feed.ingest('sku,qty\nA,2\nB,2\n', 'b.csv')).status, 0);
    assert.deepEqual([await shop.rows('waiting'), await shop.kinds('waiting')], [['A,2', 'B,3', 'C,3'], []]);
    await shop.stack.output(['replay', 'waiting']);
    assert.deepEqual(await shop.rows('waiting'), ['A,2', 'B,3', 'C,3']);
  });

  it('goes on when the file is dismissed, or when one that is held is allowed', async () => {
    const feed = await feedOf('released');
    await feed.record(UNREADABLE, 'a.csv');
    await feed.record('sku,qty\nA,1\n', 'b.csv');
    await feed.record('sku,qty\nB,2', 'c.csv');
    await feed.add('sku,qty\nC,3\n', 'd.csv');
    const { status, stdout, stderr } = await shop.stack.run(['dismiss', 'released']);
    assert.deepEqual([status, await shop.rows('released'), await shop.kinds('released')], [6, ['A,1'], ['load_held']]);
    assert.match(stdout + stderr, /dismissed a.csv[^]*c.csv looks cut off/);
    await shop.stack.output(['replay', 'released', '--allow-deletions']);
    assert.deepEqual([await shop.rows('released'), await shop.kinds('released')], [['A,1', 'B,2', 'C,3'], []]);
  });

  it('loads all the files that came under a mistyped key, in order, once that is mended', async () => {
    const feed = await feedOf('mistyped', { key: 'skew' });
    const times = [];
    for (const day of [1, 2, 3])
      times.push(await feed.record(`sku,qty\nall,${day}\nday${day},1\n`, `pay_2027010${day}.csv`));
    assert.equal((await feed.run()).outcome.failure.type, 'BadData');
    await feedOf('mistyped');
    await shop.stack.output(['replay', 'mistyped']);
    assert.deepEqual(await shop.rows('mistyped'), ['all,3', 'day1,1', 'day2,1', 'day3,1']);
    const { outcomes } = await feedStatus(shop.stack.services.store, 'mistyped');
    assert.deepEqual(
      outcomes.slice(0, 3).map(({ at, created, updated }) => [at, created, updated]),
      times.map((at, place) => (place === 0 ? [at, 2, 0] : [at, 1, 1])),
    );
  });

  it('keeps many records in layers, and still finds, reloads, keys and deletes every one of them', async () => {
    const { store } = shop.stack.services;
    const random = seededRandom(16);
    const feed = await feedOf('layered', { load: undefined });
    const [known, layerCounts] = [new Map(), []];
    const textOf = (rows) => `sku,qty\n${rows.map((row) => row.join()).join('\n')}\n`;
    const some = (count, qty) => [...known].filter(() => random() < count / known.size).map(([sku]) => [sku, qty]);
    async function add(rows, day, isLate = false) {
      const changed = rows.filter(([sku, qty]) => known.has(sku) && known.get(sku) !== qty && !isLate);
      const expected = {
        created: rows.filter(([sku]) => !known.has(sku)).length,
        updated: changed.map(([sku]) => known.get(sku)),
      };
      const { outcome, updated } = await feed.add(textOf(rows), `stock_202701${day}.csv`);
      assert.deepEqual({ created: outcome.created, updated: updated.map(({ before }) => before.qty) }, expected);
      for (const [sku, qty] of rows) if (!isLate || !known.has(sku)) known.set(sku, qty);
      assert.equal((await feedStatus(store, 'layered')).loaded.records, known.size);
      layerCounts.push((await shop.stack.keys(`${feedPrefix('layered')}layers/`)).length / 3);
    }
    const fresh = (day) =>
      Array.from({ length: 21_000 }, (_, number) => [`${day}-${Math.floor(random() * 1e6)}-${number}`, day]);

    for (const day of ['11', '12', '13']) await add([...fresh(day), ...some(50, day)], day);
    await add(some(50, '14'), '14');
    await add([...some(50, '10'), ['late', '10']], '10', true);
    await add([...known].slice(0, 30_000), '15');
    assert.deepEqual(layerCounts, [0, 1, 2, 3, 3, 3]);

    await feedOf('layered');
    await shop.stack.output(['replay', 'layered']);
    const inTable = async () => new Map((await shop.postgres.query('SELECT sku, qty FROM layered')).map(Object.values));
    assert.deepEqual(await inTable(), known);
    for (const day of ['16', '17']) await add([...some(50, day), [day, day]], day);
    await feedOf('layered', { deletes: true, max_deletions: '100%' });
    const { outcome } = await feed.add('sku,qty\nlate,10\n', 'stock_20270118.csv');
    assert.deepEqual([outcome.deleted, await inTable()], [known.size - 1, new Map([['late', '10']])]);
    assert.deepEqual(await shop.stack.keys(`${feedPrefix('layered')}layers/`), []);
  });

  it('lets go of a record that the table will never take', async () => {
    await shop.postgres.query('CREATE TABLE picky (sku text PRIMARY KEY, qty int NOT NULL)');
    const feed = await feedOf('picky');
    assert.match((await feed.add('sku,qty\nA,1\nB,\n')).outcome.failure.message, /dismiss picky.*on line 3/);
    assert.match(await shop.stack.output(['dismiss', 'picky']), /dismissed 1 refused record/);
    assert.equal((await feed.add('sku,qty\nC,1\n')).outcome.failure, undefined);
    assert.deepEqual([await shop.rows('picky'), await shop.kinds('picky')], [['A,1', 'C,1'], []]);
  });

  it('tells of the records that a wrong key had merged, and brings them back by a replay', async () => {
    const feed = await feedOf('merged', { key: 'account' });
    const { at } = (await feed.add('sku,account\n1,a\n2,b\n', 'day_20270101.csv')).outcome;
    await feed.add('sku,account\n3,a\n', 'day_20270102.csv');
    await feedOf('merged');
    assert.match((await shop.stack.run(['check', 'merged'])).stderr, /no unique index on the feed's key/);
    await shop.postgres.query('DROP TABLE merged');
    assert.equal((await shop.stack.run(['replay', 'merged', '--reload'])).status, 6);
    assert.match((await shop.problems('merged')).load_incomplete, /records overwrote others/);
    await shop.stack.output(['replay', 'merged', '--at', at]);
    assert.deepEqual(await shop.rows('merged'), ['1,a', '2,b', '3,a']);
  });

  it('loads a late file, but never over what a newer one set, also after the key has changed', async () => {
    await shop.postgres.query('CREATE TABLE ranked (sku text UNIQUE, ean text UNIQUE, qty int)');
    const feed = await feedOf('ranked');
    const add = (day, ...skus) =>
      feed.add(`sku,ean,qty\n${skus.map((sku) => `${sku},e${sku},${day}\n`).join('')}`, `d_2027010${day}.csv`);
    await add(1, 'A', 'B', 'D');
    await add(4, 'A', 'E');
    const { failure, outdated, created, updated } = (await add(3, 'A', 'B', 'C')).outcome;
    assert.deepEqual(
      { failure, outdated, created, updated },
      { failure: undefined, outdated: 1, created: 1, updated: 1 },
    );
    await feedOf('ranked', { key: 'ean' });
    await add(2, 'A', 'B', 'C', 'D');
    await shop.postgres.query('TRUNCATE ranked');
    await shop.stack.output(['replay', 'ranked', '--reload']);
    assert.deepEqual(await shop.rows('ranked', 'sku, qty'), ['A,4', 'B,3', 'C,3', 'D,2', 'E,4']);
  });
});

describe('a corrected file', () => {
  const version = (name, hours) => ({ name, at: new Date(hours * 3_600_000).toISOString() });
  function corrects(previous, bad, next) {
    const gap = { at: bad.at, file: orderedFileOf(bad, [], orderedFileOf(previous, [])) };
    return mends(next, gap);
  }

  it("has the bad file's name, and under a name that every file has, comes well before the next is due", () => {
    assert.deepEqual(
      {
        ownName: corrects(version('a', 0), version('b', 24), version('b', 100)),
        otherName: corrects(version('a', 0), version('b', 24), version('c', 25)),
        sameDay: corrects(version('a', 0), version('a', 24), version('a', 30)),
        nextDay: corrects(version('a', 0), version('a', 24), version('a', 48)),
        afterWeekend: corrects(version('a', 0), version('a', 72), version('a', 96)),
        nextHour: corrects(version('a', 0), version('a', 1), version('a', 2)),
      },
      { ownName: true, otherName: false, sameDay: true, nextDay: false, afterWeekend: false, nextHour: false },
    );
  });
});
