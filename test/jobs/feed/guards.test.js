import assert from 'node:assert/strict';
import { TestFeed } from '#dist/test/support/feeds.js';
import { countsOf, useShop } from './helpers.js';

const priced = (count, price = (n) => `${2001 + n}.50`) =>
  `sku,name,price\n${Array.from({ length: count }, (_, n) => `A${n + 1},Bolt,${price(n)}\n`).join('')}`;

describe('the guards of a feed', () => {
  const shop = useShop();

  describe('with sql', () => {
    const columns = { n: { type: 'number' } };

    it('keep the table through a failing query, and take a query that is added or removed as no lost column', async () => {
      const feed = await shop.feed('queried', { columns });
      await feed.add('sku,n\nA,1.5\n');
      await shop.feed('queried', { columns, sql: 'select *, sku::int as number from records' });
      assert.equal((await feed.add('sku,n\nA,2.5\n')).outcome.failure.type, 'BadData');
      assert.deepEqual(await shop.rows('queried'), ['A,1.5']);
      await shop.feed('queried', { columns, sql: 'select *, n * 2 as twice from records' });
      await feed.add('sku,n\nA,3.5\n');
      assert.deepEqual(await shop.rows('queried', 'twice + 1'), ['8']);
      await shop.feed('queried', { columns });
      assert.equal((await feed.add('sku,n\nA,4.5\n')).outcome.failure, undefined);
    });

    it('hold a file that has lost the field which another is computed from', async () => {
      const feed = await shop.feed('derived', { format: 'jsonl', sql: 'select sku, n * 2 as twice from records' });
      await feed.add('{"sku":"A","n":1}\n');
      assert.match((await feed.add('{"sku":"A","m":1}\n')).outcome.failure.message, /erase "twice"/);
    });

    it('hold a cut file whose last row is only part of a sum', async () => {
      const feed = await shop.feed('summed', { columns, sql: 'select sku, sum(n) as total from records group by sku' });
      await feed.add('sku,n\nA,10\nA,250\n');
      assert.equal((await feed.add('sku,n\nA,10\nA,25')).outcome.failure.type, 'FileIncomplete');
      assert.deepEqual(await shop.rows('summed'), ['A,260']);
    });
  });

  it('holds an upload that paused within a price, and loads it when it is whole', async () => {
    const feed = await shop.feed('paused');
    const whole = priced(1_000);
    await feed.add(whole);
    const cut = whole.slice(0, whole.indexOf('2600.50') + 2);
    const { status, stderr } = await feed.ingest(cut);
    assert.deepEqual(
      { status, table: await shop.rows('paused', "count(*), max(price) FILTER (WHERE sku = 'A600')") },
      { status: 6, table: ['1000,2600.50'] },
    );
    assert.match(stderr, /FileIncomplete.*lacks the final line end.*lacks 400 loaded records/);
    const check = await shop.stack.run(['status', '--check']);
    assert.deepEqual([check.status, /paused: Load is held/.test(check.stdout)], [1, true]);
    assert.equal((await feed.ingest(cut)).status, 6, 'trying the same file again is no success');

    assert.deepEqual(countsOf((await feed.add(priced(1_001))).outcome), { created: 1, updated: 0, deleted: 0 });
    assert.deepEqual(await shop.problems('paused'), {});
  });

  it('holds a file that ends in a short row, or whose last record is cut, even as the first version', async () => {
    const feed = await shop.feed('short', { columns: { price: { required: true } } });
    const typeOf = async (text) => (await feed.add(text)).outcome.failure?.type;
    assert.equal(await typeOf('sku,name,price\nA1,Bolt,5\nA2,Pi'), 'FileIncomplete');
    assert.equal(await typeOf('sku,name,price\nA1,Bolt,5\nA2,Pin,60\n'), undefined);
    for (const ending of ['A2,Pin,6', 'A2,Pin,', 'A2,Pin,60\nA3,Nut,7'])
      assert.equal(await typeOf(`sku,name,price\nA1,Bolt,5\n${ending}`), 'FileIncomplete', ending);
    await shop.stack.output(['replay', 'short', '--allow-deletions']);
    assert.deepEqual(await shop.rows('short'), ['A1,Bolt,5', 'A2,Pin,60', 'A3,Nut,7']);
  });

  it('loads files that never end in a line end, and one that only lost it', async () => {
    const feed = await shop.feed('endless');
    for (const text of ['A1,5\nA2,6\nA3,7\n', 'A1,4\nA3,7', 'A1,4\nA2,9', 'A2,8\nA4,1\n'])
      assert.equal((await feed.add(`sku,qty\n${text}`)).outcome.failure, undefined, text);
    assert.deepEqual(await shop.rows('endless'), ['A2,8', 'A4,1']);
  });

  it('loads the good rows of a mostly bad file, and fails until a better one comes', async () => {
    const columns = { price: { type: 'number' } };
    const feed = await shop.feed('euros', { columns });
    const { status, stdout, stderr } = await feed.ingest(priced(19, (n) => (n === 0 ? '5' : '"12,50 EUR"')));
    assert.deepEqual({ status, table: await shop.rows('euros') }, { status: 6, table: ['A1,Bolt,5'] });
    assert.match(stdout, /1 record, 1 created, 0 updated, 0 deleted, 18 errors/);
    assert.match(stderr, /PartlyLoaded.*18 of 19 rows are bad, and `max_errors` is 10%/);
    assert.deepEqual(await shop.kinds('euros'), ['load_incomplete']);

    const typeWith = async (bad, count) =>
      (await feed.add(priced(count, (n) => (n < bad ? 'many' : '5')))).outcome.failure?.type;
    assert.deepEqual([await typeWith(2, 4), await shop.kinds('euros')], [undefined, []]);
    assert.deepEqual([await typeWith(3, 29), await typeWith(3, 30)], ['PartlyLoaded', undefined]);
    await shop.feed('euros', { columns, max_errors: 0 });
    assert.equal(await typeWith(1, 30), 'PartlyLoaded');
  });

  it('says how many deletions a trailer line has switched off, until `trailer` is set', async () => {
    const feed = await shop.feed('trailed');
    await feed.add('name|sku\nBolt|A1\nPin|A3\nTRAILER\n');
    assert.equal((await feed.ingest('name|sku\nBolt|A1\nTRAILER\n')).status, 6);
    assert.match((await shop.problems('trailed')).load_incomplete, /1 deletion was left out.*line 3.*`trailer`/);
    await shop.feed('trailed', { trailer: 'TRAILER' });
    await shop.stack.output(['replay', 'trailed']);
    assert.deepEqual([await shop.rows('trailed'), await shop.problems('trailed')], [['A1,Bolt'], {}]);
  });

  it('holds a table file that has lost a column, unless that is optional, dropped or reaches no target', async () => {
    const [both, one] = ['sku,qty,price\nA1,1,5\n', 'sku,qty\nA1,2\n'];
    const feed = await shop.feed('narrow');
    await feed.add(both);
    assert.equal((await feed.ingest(one)).status, 6);
    assert.match((await shop.problems('narrow')).load_held, /erase "price" in the table narrow/);
    assert.deepEqual(await shop.rows('narrow'), ['A1,1,5']);

    await shop.postgres.query('CREATE TABLE unreached (sku text PRIMARY KEY, qty int)');
    const quiet = [
      [await shop.feed('optional', { columns: { price: { required: false } } }), one],
      [await shop.feed('unreached'), one],
      [await TestFeed.declare(shop.stack, 'untargeted', { key: 'sku' }), one],
      [await shop.feed('dropped'), both, { other_columns: 'drop', columns: { qty: null } }],
      [await shop.feed('unmapped', { columns: { cost: { from: 'price' } } }), both, {}],
    ];
    for (const [each, next, settings] of quiet) {
      await each.add(both);
      if (settings) await shop.feed(each.name, settings);
      const { failure, updated } = (await each.add(next)).outcome;
      assert.deepEqual({ failure, updated }, { failure: undefined, updated: 1 }, each.name);
    }
  });

  it('holds JSON that has lost a field which every record had, named in `columns` or not', async () => {
    for (const [name, columns] of [['tree'], ['named_tree', { price: { type: 'number' }, note: null }]]) {
      const feed = await shop.feed(name, { columns });
      const typeOf = async (...records) =>
        (await feed.add(JSON.stringify(records.map((record, sku) => ({ sku, ...record }))), 'a.json')).outcome.failure
          ?.type;
      await typeOf({ price: 1, note: 'rare' }, { price: 2 });
      assert.equal(await typeOf({ price: 1 }, { price: 3 }), undefined);
      await typeOf({ price: 1, note: 'alone' });
      assert.equal(await typeOf({ price: 1 }, { price: 3 }), undefined, 'the note has come and gone before');
      assert.equal(await typeOf({}, {}), 'TooManyDeletions');
      assert.deepEqual(await shop.rows(name, 'price'), ['1', '3']);
    }
  });

  it('keeps a late file out of the table, and tells of it until a version loads or it is dismissed', async () => {
    const feed = await shop.feed('late');
    await feed.add('sku,qty\nA1,2\n', 'stock_20270102.csv');
    const { status, stderr } = await feed.ingest('sku,qty\nA1,1\n', 'stock_20270101.csv');
    assert.deepEqual([status, await shop.rows('late'), await feed.latest()], [6, ['A1,2'], [{ sku: 'A1', qty: '2' }]]);
    assert.match(stderr, /FileOutOfOrder.*stock_20270101.csv is older than stock_20270102.csv/);
    assert.deepEqual(await shop.kinds('late'), ['file_out_of_order']);
    assert.match(await shop.stack.output(['dismiss', 'late']), /dismissed stock_20270101.csv/);
    assert.deepEqual(await shop.kinds('late'), []);

    await feed.add('sku,qty\nA1,9\n', 'stock_20370103.csv');
    const { at } = (await feed.add('sku,qty\nA1,4\n', 'stock_20270104.csv')).outcome;
    assert.deepEqual([await shop.rows('late'), await shop.kinds('late')], [['A1,9'], ['file_out_of_order']]);
    await shop.stack.output(['replay', 'late', '--at', at, '--roll-back']);
    await feed.add('sku,qty\nA1,5\n', 'stock_20270105.csv');
    assert.deepEqual([await shop.rows('late'), await shop.kinds('late')], [['A1,5'], []]);

    for (const [order, qty] of [
      ['name', 5],
      ['time', 0],
    ]) {
      await (await shop.feed('late', { order })).add('sku,qty\nA1,0\n', 'stock_20260101.csv');
      assert.deepEqual([await shop.rows('late'), await shop.kinds('late')], [[`A1,${qty}`], []], order);
    }
  });

  it('names `deletes: false` first where no key recurs, and then misses none of the files that were held', async () => {
    const day = (number) => `sku,qty\n${Array.from({ length: 10 }, (_, n) => `${number}-${n},1\n`).join('')}`;
    const feed = await shop.feed('ledger');
    await feed.add(day(1), 'pay_20270101.csv');
    const { at, failure } = (await feed.add(day(2), 'pay_20270102.csv')).outcome;
    assert.match(failure.message, /^[^`]*`max_deletions`[^`]*`deletes: false`.*--allow-deletions/);
    await feed.add(day(3), 'pay_20270103.csv');

    await shop.feed('ledger', { deletes: false });
    await shop.stack.output(['replay', 'ledger']);
    assert.match((await shop.problems('ledger')).load_held, new RegExp(`pay_20270102.csv.*replay ledger --at ${at}`));
    await shop.stack.output(['replay', 'ledger', '--at', at]);
    assert.deepEqual([await shop.rows('ledger', 'count(*)'), await shop.kinds('ledger')], [['30'], []]);
  });
});
