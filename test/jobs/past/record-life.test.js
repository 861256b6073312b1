import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { replayVersion } from '#dist/jobs/feed/operate.js';
import { findRecordLife, lifeAsJson } from '#dist/jobs/past/record-life.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { FIXTURE_ENV, FIXTURES } from '../../upgrade/fixture.js';
import { useShop } from '../feed/helpers.js';
import { clientOf } from '../status/helpers.js';

describe("a record's life", () => {
  const old = {};
  const shop = useShop(FIXTURE_ENV, async ({ stack }) => {
    const { store, vault } = stack.services;
    const { objects } = JSON.parse(readFileSync(join(FIXTURES, '0.1.0', 'bucket.json'), 'utf8'));
    for (const { key, metadata, text, base64 } of objects)
      await store.put(key, text ?? Buffer.from(base64, 'base64'), metadata);
    old.life = await lifeOf('acme/products', 'sku=1');
    // The recorded partners are gone, and their ports may be anybody's: no worker may find them.
    await vault.remove(await vault.names(''));
    await store.remove(await stack.keys('_quayside/pending/'));
  });
  const lifeOf = async (feed, ...pairs) =>
    JSON.parse(lifeAsJson(await findRecordLife(shop.stack.services, feed, pairs)));
  const declare = (name, settings) => TestFeed.declare(shop.stack, name, { key: 'sku', ...settings });
  /** Each change in a few words. */
  const told = ({ changes }, field = 'qty') =>
    changes.map(({ change, refused, before, after }) =>
      [refused && 'refused', change, `${before?.[field] ?? ''}>${after?.[field] ?? ''}`].filter(Boolean).join(' '),
    );
  const story = async (feed, ...pairs) => told(await lifeOf(feed, ...pairs));
  const replay = async (feed, options) => {
    await replayVersion(shop.stack.services, feed.name, options);
    await feed.settle();
  };
  const expireAll = async ({ name }) => {
    const { store, vault } = shop.stack.services;
    assert.ok(await expireVersions(store, { ...(await getSource(vault, name)), retention: 1 }, Date.now() + 3_600_000));
  };

  it('is found in the versions of release 0.1.0', () => {
    const { whole, state, changes, notes } = old.life;
    assert.deepEqual(told(old.life, 'price'), ['created >10', 'updated 10>11']);
    assert.deepEqual({ whole, state, file: changes[1].file }, { whole: true, state: 'exists', file: 'products.csv' });
    assert.match(notes.join(), /lacks 1 version still to be loaded/);
  });

  it('shows refusals, retries, reloads and roll-backs for what they were', async () => {
    const { postgres } = shop;
    await postgres.query('CREATE TABLE stock (sku text PRIMARY KEY, qty int CONSTRAINT few CHECK (qty < 10))');
    const feed = await shop.feed('stock');
    const first = await feed.add('sku,qty\nA,1\nB,1\nC,50\n', 'monday.csv');
    await postgres.query("CREATE TABLE orders (sku text REFERENCES stock); INSERT INTO orders VALUES ('B')");
    await feed.add('sku,qty\nA,20\nC,50\n', 'tuesday.csv');
    assert.deepEqual((await lifeOf('stock', 'sku=C')).state, 'never_loaded');
    assert.deepEqual((await lifeOf('stock', 'sku=A')).record, { sku: 'A', qty: '1' });
    await postgres.query('ALTER TABLE stock DROP CONSTRAINT few; DROP TABLE orders');
    await feed.run();
    await replay(feed, { reload: true });
    await replay(feed, { at: first.outcome.at, rollBack: true });

    const life = await lifeOf('stock', 'sku=A');
    assert.deepEqual(told(life), [
      'created >1',
      'refused updated 1>20',
      'updated 1>20',
      'reloaded 20>20',
      'updated 20>1',
    ]);
    assert.deepEqual(
      life.changes.flatMap(({ change, file }) => (change === 'reloaded' ? [] : [file])),
      ['monday.csv', 'tuesday.csv', null, 'monday.csv'],
    );
    assert.match(life.changes[1].reason, /few/);
    assert.deepEqual([life.changes[1].changed, life.changes[4].replay_of], [['qty'], first.outcome.at]);
    assert.deepEqual(await story('stock', 'sku=B'), ['created >1', 'refused deleted 1>', 'deleted 1>', 'created >1']);
    assert.deepEqual((await story('stock', 'sku=C')).slice(1, 3), ['refused created >50', 'created >50']);

    await postgres.query('DROP TABLE stock');
    await feed.configure({ key: 'sku', load: { postgres: { connection_string: postgres.url, table: 'moved' } } });
    await feed.add('sku,qty\nA,2\nB,1\nC,50\n', 'wednesday.csv');
    assert.equal((await story('stock', 'sku=A')).at(-1), 'updated 1>2');
  });

  it('names a held or late file, a bad row, and a similar key', async () => {
    const feed = await declare('guarded', { columns: { qty: { type: 'number' } }, max_deletions: 0 });
    await feed.add('sku,qty\n007,1\nB,1\n', 'day_20270102.csv');
    await feed.add('sku,qty\n007,many\nB,1\n', 'day_20270103.csv');
    await feed.add('sku,qty\n007,2\nNEW,1\n', 'day_20270104.csv');
    await feed.add('sku,qty\n007,9\nB,1\n', 'day_20270101.csv');
    const life = await lifeOf('guarded', 'sku=007');
    assert.deepEqual([told(life), life.record.qty], [['created >1', 'bad_row >many'], 1]);
    assert.match(
      (await lifeOf('guarded', 'sku=NEW')).notes.join(),
      /day_20270104.csv\) is held.*20270101.csv\) came late/,
    );
    const { state, similar } = await lifeOf('guarded', 'sku=7');
    assert.deepEqual({ state, similar }, { state: 'never_loaded', similar: [{ sku: '007' }] });
  });

  it('reads a key as its columns do, through the command and the library', async () => {
    const columns = { id: { from: 'No', type: 'number' }, on: { type: 'date' } };
    const feed = await declare('typed', { key: ['id', 'on', 'a=b'], columns });
    const rows = (qty) =>
      `No,on,a=b,qty\n007,31/01/2027,"é=""x""\\",${qty}\n9007199254740993,2027-01-01T00:30:00+02:00,,\x1b${qty}\n`;
    await feed.add(rows(1));
    await feed.add(rows(2));
    for (const [id, on] of [
      ['7', '2027-01-31'],
      ['007', '31/01/2027'],
      ['7.0', '31 Jan 2027'],
    ])
      assert.deepEqual(await story('typed', `on=${on}`, 'a=b=é="x"\\', `ID=${id}`), ['created >1', 'updated 1>2']);
    await assert.rejects(lifeOf('typed', 'id=7'), /no value for "on", "a=b". The key of typed is "id", "on", "a=b"/);
    await assert.rejects(lifeOf('typed', 'No=7'), /"No" is not in the key. The key of typed is "id"/);
    await assert.rejects(lifeOf('typed', 'id=7', 'on=01/02/2027', 'a=b='), /can be read in two ways/);
    assert.match((await lifeOf('typed', 'id=x', 'on=2027-01-31', 'a=b=')).notes[0], /"x", which is not a number/);

    const client = clientOf(shop.stack, shop.up);
    const key = { id: 9007199254740993n, on: '2026-12-31T22:30:00Z', 'a=b': '' };
    const { changes, more } = await client.recordLife('typed', key, { limit: 1 });
    assert.deepEqual([changes.length, changes[0].after.id, more], [1, '9007199254740993', true]);
    assert.equal((await client.recordLife('typed', { ...key, id: 9007199254740992n })).state, 'never_loaded');
    const command = ['history', 'typed', ...Object.entries(key).flatMap((pair) => ['--key', pair.join('=')])];
    const [text, json] = await Promise.all([shop.stack.output(command), shop.stack.output([...command, '--json'])]);
    assert.match(text, /file.csv +updated +qty: "\\u001b1" -> "\\u001b2"\n\nThe record id=9007199254740993 .* exists/);
    assert.match(json, /"record":\{"id":9007199254740993,/);
  });

  it('follows a nested key, and a key that a query makes', async () => {
    const nested = await declare('nested', { key: 'item.id' });
    await nested.add('[{"item":{"id":1.0},"qty":1},{"item":{"id":1},"qty":5}]', 'a.json');
    assert.deepEqual(await story('nested', 'item.id=1.0'), ['created >1']);
    const sql = "SELECT 'X-' || sku AS sku, qty FROM records";
    const queried = await declare('queried', { columns: { sku: { type: 'number' } }, sql });
    await queried.add('sku,qty\n07,1\n');
    assert.deepEqual(await story('queried', 'sku=X-7'), ['created >1']);
  });

  it('searches earlier versions by the present key, and says where it cannot', async () => {
    const feed = await declare('rekeyed', { key: undefined, max_deletions: '100%' });
    await feed.add('sku,ean,qty\nA,1,1\nB,2,1\n');
    await assert.rejects(lifeOf('rekeyed', 'sku=A'), /rekeyed has no `key`/);
    await feed.configure({ key: 'sku' });
    await feed.add('sku,ean,qty\nA,3,2\nB,2,1\n');
    await feed.configure({ key: 'ean' });
    assert.deepEqual(await story('rekeyed', 'ean=3'), ['updated 1>2']);
    assert.equal((await lifeOf('rekeyed', 'ean=1')).state, 'deleted');
    await assert.rejects(lifeOf('rekeyed', 'sku=A'), /The key of rekeyed is "ean"/);
    await feed.configure({ key: 'code', max_deletions: '100%' });
    await feed.add('code,qty\nA,3\n');
    const { whole, notes } = await lifeOf('rekeyed', 'code=A');
    assert.equal(whole, false);
    assert.match(notes[0], /had records without "code"/);
  });

  it('follows the rows of appended files', async () => {
    const feed = await declare('sales', { append: true, resent: 'replace' });
    await feed.add('sku,qty\nA,1\nB,1\n', 'day_20270101.csv');
    await feed.add('sku,qty\nA,2\nB,1\n', 'day_20270101.csv');
    await feed.add('sku,qty\nA,2\n', 'day_20270102.csv');
    assert.deepEqual(await story('sales', 'sku=A'), ['created >1', 'updated 1>2', 'created >2']);

    const { store } = shop.stack.services;
    await store.remove((await shop.stack.keys('result/sales/')).slice(0, -4));
    const { state, whole } = await lifeOf('sales', 'sku=B');
    assert.deepEqual({ state, whole }, { state: 'exists', whole: false });
  });

  it('shows a record whose start has been removed, and does not pass for whole', async () => {
    const feed = await declare('cut', { deletes: false });
    await feed.add('sku,qty\nA,1\nB,1\n');
    await feed.add('sku,qty\nB,2\n');
    await expireAll(feed);
    const lives = await Promise.all(['A', 'B', 'C'].map((sku) => lifeOf('cut', `sku=${sku}`)));
    assert.deepEqual(
      lives.map((life) => [life.state, life.whole, life.record?.qty, told(life)]),
      [
        ['exists', false, '1', []],
        ['exists', false, '2', ['updated 1>2']],
        ['not_found', false, undefined, []],
      ],
    );
    assert.match(lives[0].notes[0], /^Versions up to .* have been removed/);
  });
});
