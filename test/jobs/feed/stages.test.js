import assert from 'node:assert/strict';
import { gzipSync } from 'node:zlib';
import { jsonKey, timestampOf } from '#dist/domain/layout.js';
import { afterPull } from '#dist/jobs/feed/after-pull.js';
import { feedPrefix, markerKey } from '#dist/jobs/feed/feed-journal.js';
import { feedStatus } from '#dist/jobs/feed/status.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const rows = (count, from = 0) => `sku,qty\n${Array.from({ length: count }, (_, n) => `${from + n},1\n`).join('')}`;

describe('a feed', () => {
  let stack, store;
  before(async () => {
    stack = await Stack.start();
    ({ store } = stack.services);
    await stack.serve('worker');
  });
  after(() => stack.stop());

  it('writes exactly the layout, with one timestamp for each version', async () => {
    const feed = await TestFeed.declare(stack, 'layout', { key: 'sku' });
    const first = await feed.ingest('sku,price\n001,1\n002,2\n', 'a.csv', ['--json']);
    const second = await feed.ingest('sku,price\n002,3\n003,4\n', 'a.csv');
    assert.equal(second.status, 0, second.stderr);
    const times = [JSON.parse(first.stdout).version, /\d{4}\S+Z/.exec(second.stdout)[0]];
    assert.match(second.stdout, /2 records, 1 created, 1 updated, 1 deleted, 0 errors/);
    assert.match((await feed.ingest('sku,price\n002,3\n003,4\n', 'a.csv')).stdout, /unchanged/);

    const kinds = ['created', 'deleted', 'error', 'updated'];
    assert.deepEqual(
      (await stack.keys()).filter((key) => !key.startsWith('_quayside/')),
      [
        ...times.map((at) => `json/layout/history/${at}.json`),
        'json/layout/latest.json',
        ...times.map((at) => `raw/layout/history/${at}.csv`),
        'raw/layout/latest.csv',
        ...times.flatMap((at) => kinds.map((kind) => `result/layout/history/${at}_${kind}.json`)),
      ],
    );
    assert.equal(
      String(await store.get('json/layout/latest.json')),
      '[\n{"sku":"002","price":"3"},\n{"sku":"003","price":"4"}\n]\n',
    );
    assert.deepEqual(await feed.results(times[1]), {
      created: [{ sku: '003', price: '4' }],
      updated: [{ before: { sku: '002', price: '2' }, after: { sku: '002', price: '3' }, changed: ['price'] }],
      deleted: [{ sku: '001', price: '1' }],
      error: [],
    });
    await until(
      'only the last index is left',
      async () => (await stack.keys(`${feedPrefix('layout')}data/`)).length === 1,
    );
  });

  it('sees no change in the same records saved another way', async () => {
    const feed = await TestFeed.declare(stack, 'resaved', { key: 'sku', columns: { price: { type: 'number' } } });
    await feed.add('sku,Name,price\n1,Tea,"1,234.50"\n2,Milk,2\n');
    const again = await feed.add(gzipSync('Stock\r\n\r\nPRICE ;NAME;SKU\r\n2;Milk;2\r\n1.234,5;Tea;1\r\n'), 'b.csv.gz');
    assert.deepEqual([again.created, again.updated, again.deleted, again.error], [[], [], [], []]);
    assert.deepEqual((await feed.latest())[1], { sku: '1', Name: 'Tea', price: 1234.5 });
  });

  it('keeps the first of a repeated key, and never deletes a row in error', async () => {
    const feed = await TestFeed.declare(stack, 'errors', { key: 'sku', columns: { qty: { type: 'number' } } });
    await feed.add('sku,qty\na,1\nb,2\nc,3\nd,4\n');
    const second = await feed.add('sku,qty\na,1\na,9\nb,many\nd,5\n');
    assert.deepEqual(await feed.latest(), [
      { sku: 'a', qty: 1 },
      { sku: 'd', qty: 5 },
    ]);
    assert.deepEqual(second.deleted, [{ sku: 'c', qty: 3 }]);
    assert.deepEqual(
      second.updated.map(({ after }) => after),
      [{ sku: 'd', qty: 5 }],
    );
    assert.deepEqual(
      second.error.map(({ stage, line }) => [stage, line]),
      [
        ['transform', 4],
        ['transform', 3],
      ],
    );

    const third = await feed.add('sku,qty\nb,7\n,1\n');
    assert.deepEqual([third.deleted, third.updated[0].before], [[], { sku: 'b', qty: 2 }]);
    assert.match(third.error.at(-1).reason, /deletes nothing/);
    assert.deepEqual((await feed.add('sku,qty\nb,7\nd,5\n')).deleted, [{ sku: 'a', qty: 1 }]);
  });

  it('holds an empty, header-only or mostly missing file, until it is allowed or mended', async () => {
    const feed = await TestFeed.declare(stack, 'guard', { key: 'sku' });
    const { outcome: good } = await feed.add(rows(20));
    const empty = await feed.add('');
    assert.deepEqual([empty.outcome.failure.type, empty.deleted, empty.error.length], ['BadData', undefined, 1]);
    assert.equal((await feed.latest()).length, 20);
    const bare = await feed.add(rows(0));
    assert.deepEqual([bare.outcome.failure.type, bare.deleted], ['TooManyDeletions', []]);
    assert.equal((await feed.add(rows(19))).deleted.length, 1);
    assert.equal((await feedStatus(store, 'guard')).held, undefined);

    const short = await feed.ingest(rows(9));
    assert.equal(short.status, 6);
    assert.match(short.stderr, /TooManyDeletions.*delete 10 of 19 records.*replay guard --allow-deletions/);
    const { held, loaded, outcomes } = await feedStatus(store, 'guard');
    assert.deepEqual([held.at, loaded.records], [outcomes.at(-1).at, 19]);
    assert.match(await stack.output(['replay', 'guard', '--allow-deletions']), /10 deleted/);

    assert.equal((await stack.run(['replay', 'guard', '--at', good.at])).status, 2);
    assert.match(await stack.output(['replay', 'guard', '--at', good.at, '--roll-back']), /11 created/);
  });

  it('keeps a file that sorts earlier in history only, unless the feed carries changes', async () => {
    for (const deletes of [true, false]) {
      const feed = await TestFeed.declare(stack, `dated-${deletes}`, { key: 'sku', order: 'name', deletes });
      await feed.add(rows(1), 'day-2.csv');
      const late = await feed.add(rows(1, 5), 'day-1.csv');
      assert.deepEqual([late.created.length, late.deleted], [deletes ? 0 : 1, []]);
      assert.deepEqual(await feed.latest(), [{ sku: '0', qty: '1' }]);
    }
  });

  it('is not misled by a marker that comes twice, or late', async () => {
    const feed = await TestFeed.declare(stack, 'markers', { key: 'sku' });
    const times = [await feed.record(rows(1)), await feed.record(rows(2))];
    const markers = await Promise.all(times.map((at) => store.get(markerKey('markers', at))));
    await store.remove([markerKey('markers', times[0])]);
    await feed.run();
    await Promise.all(times.map((at, index) => store.put(markerKey('markers', at), markers[index])));
    await feed.run();
    const { outcomes } = await until('no marker is left', () =>
      feedStatus(store, 'markers').then((status) => !status.pending && status),
    );
    assert.deepEqual(
      outcomes.map(({ at, superseded }) => [at, superseded]),
      [
        [times[1], undefined],
        [times[0], true],
      ],
    );
    assert.equal((await feed.latest()).length, 2);
  });

  it('compares by the new key after the key was changed, and by whole records without one', async () => {
    const feed = await TestFeed.declare(stack, 'rekeyed', { key: 'sku' });
    await feed.add('sku,ean,qty\n1,a,1\n2,b,1\n');
    await feed.configure({ key: 'ean' });
    const byEan = await feed.add('sku,ean,qty\n9,a,1\n2,b,1\n');
    assert.deepEqual([byEan.created, byEan.deleted, byEan.updated[0].changed], [[], [], ['sku']]);
    await feed.configure({ ignore: 'qty' });
    const whole = await feed.add('qty,ean,sku\n5,b,2\n6,b,2\n');
    assert.deepEqual([whole.created.length, whole.updated, whole.deleted.map(({ ean }) => ean)], [1, [], ['a']]);
  });

  it('changes its key to a field that was once far too long for one', async () => {
    const feed = await TestFeed.declare(stack, 'long-key', { key: 'sku' });
    await feed.add(`sku,ean\n1,${'x'.repeat(5e6)}\n2,b\n`);
    await feed.configure({ key: 'ean' });
    const { outcome } = await feed.add('sku,ean\n1,a\n2,b\n');
    assert.deepEqual([outcome.failure, outcome.created, outcome.deleted], [undefined, 1, 1]);
  });

  it('finishes a version that was cut off by the settings that it began with, and rewrites no history', async () => {
    const feed = await TestFeed.declare(stack, 'begun', { key: 'sku' });
    await feed.add('sku,qty\na,1\n');
    const [indexKey] = await stack.keys(`${feedPrefix('begun')}data/`);
    const index = await store.get(indexKey);
    await store.remove([indexKey]);
    const { outcome: stopped } = await feed.add('sku,qty\na,2\n');
    assert.match(stopped.failure.message, /missing from the bucket/);
    const written = await until('its records are in history', () => store.get(jsonKey('begun', stopped.at)));

    await store.put(indexKey, index);
    await feed.configure({ key: 'ean', columns: { ean: { from: 'sku' }, qty: { type: 'number' } } });
    const { outcome, updated } = await feed.run();
    assert.deepEqual([outcome.at, updated[0].after], [stopped.at, { sku: 'a', qty: '2' }]);
    assert.deepEqual(await store.get(jsonKey('begun', stopped.at)), written);
    const next = await feed.add('sku,qty\na,3\n');
    assert.deepEqual([next.outcome.failure, await feed.latest()], [undefined, [{ ean: 'a', qty: 3 }]]);
  });

  it("writes a failed pull's error beside a version of the same second", async () => {
    const feed = await TestFeed.declare(stack, 'failed', {});
    const { outcome } = await feed.add(rows(1));
    const failure = { type: 'AuthenticationFailed', message: 'The login was refused.' };
    await afterPull(stack.services, { source: 'failed', runAt: outcome.at, failure });
    assert.deepEqual((await feed.results(outcome.at)).error, []);
    const { error } = await feed.results(timestampOf(Date.parse(outcome.at) + 1000));
    assert.deepEqual(error, [
      { stage: 'extract', reason: 'AuthenticationFailed: The login was refused.', line: null, record: null },
    ]);
  });
});
