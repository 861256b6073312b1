import assert from 'node:assert/strict';
import { readFileSync, utimesSync } from 'node:fs';
import { join } from 'node:path';
import { Quayside } from '#dist/client/index.js';
import { rawKey, timestampOf } from '#dist/domain/layout.js';
import { NO_COUNTS } from '#dist/domain/outcome.js';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { dismissGaps } from '#dist/jobs/feed/operate.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { FIXTURES } from '../../upgrade/fixture.js';
import { useShop } from '../feed/helpers.js';
import { putFiles, TestSource } from '../pull/helpers.js';
import { forgetTests } from '../upkeep/forget.js';

const UNREADABLE = 'sku,qty\n"A,1\n';
const RESULTS = ['created', 'updated', 'deleted', 'error'];

describe("a feed's versions", () => {
  const shop = useShop();
  const context = { shop };
  let store, client, partner;
  const get = (path, query) =>
    fetch(`${shop.up.url}${path}?${new URLSearchParams(query)}`, {
      headers: { authorization: shop.stack.env.QUAYSIDE_TOKEN },
    });
  const download = (query) => get('/v1/history/content', query);

  /** The feed's journal remembers only its last 30 outcomes. */
  async function age(feed) {
    const journal = new FeedJournal(store, feed);
    const outcome = { at: timestampOf(0), kind: 'pull', ...NO_COUNTS, finishedMs: 0 };
    await journal.append(() => ({ type: 'pullFailed', outcome }));
    while (journal.state.outcomes.some(({ kind }) => kind !== 'pull'))
      await journal.append(() => ({ type: 'pullFailed', outcome }));
  }

  before(async () => {
    store = shop.stack.services.store;
    context.client = client = new Quayside({ url: shop.up.url, token: shop.stack.env.QUAYSIDE_TOKEN });
    context.partner = partner = await startFaultServer();
  });
  after(() => partner.stop());

  it('say what became of each at any age, and no stage of one is ever the stage of another', async () => {
    const feed = await TestFeed.declare(shop.stack, 'fates', { key: 'sku' });
    const texts = ['sku,qty\nA,1\nB,1\n', UNREADABLE, 'sku,qty\n', 'sku,qty\nA,0\n', 'sku,qty\nA,2\nC,1\n'];
    const times = [];
    for (const [place, day] of [2, 3, 4, 1, 5].entries())
      times.push(await feed.record(texts[place], `città_2027010${day}.csv`));
    await feed.settle();
    const fates = async () =>
      (await client.history('fates')).map(({ state, failure, counts, stages }) => ({
        state,
        failure: failure?.type,
        counts,
        stages,
      }));
    const [stages, none] = [['raw', 'json', ...RESULTS], { created: 0, updated: 0, deleted: 0, errors: 1 }];
    const loaded = { state: 'loaded', failure: undefined, stages };
    const expected = [
      { ...loaded, counts: { records: 2, created: 2, updated: 0, deleted: 0, errors: 0 } },
      { state: 'unreadable', failure: 'BadData', counts: none, stages: ['raw', 'error'] },
      { state: 'held', failure: 'TooManyDeletions', counts: { records: 0, ...none }, stages },
      { state: 'late', failure: 'FileOutOfOrder', counts: { records: 1, ...none }, stages },
      { ...loaded, counts: { records: 2, created: 1, updated: 1, deleted: 1, errors: 0 } },
    ];
    assert.deepEqual(await fates(), expected);
    await age('fates');
    assert.deepEqual(await fates(), expected);

    for (const by of ['at', 'version']) {
      for (const stage of ['json', 'created', 'updated', 'deleted'])
        assert.equal((await download({ feed: 'fates', stage, [by]: times[1] })).status, 404, `${stage} by ${by}`);
      const raw = await download({ feed: 'fates', stage: 'raw', [by]: times[1] });
      assert.equal(await raw.text(), UNREADABLE);
      assert.match(raw.headers.get('content-disposition'), /filename\*=UTF-8''citt%C3%A0_20270103.csv$/);
    }
    const { status, stdout, stderr } = await shop.stack.run(['get', 'fates', '--at', times[1]]);
    assert.deepEqual({ status, stdout }, { status: 2, stdout: '' });
    assert.match(stderr, /has no stage json/);

    const asOf = await download({ feed: 'fates', at: '2099-01-01' });
    assert.ok(asOf.headers.get('content-disposition').includes(times[4].replaceAll(':', '-')));
    assert.equal((await asOf.json()).length, 2);
    assert.equal((await download({ feed: 'fates', version: '2099-01-01T00:00:00Z' })).status, 404);
  });

  it('show a version that holds up the others, those that wait, and one that was skipped', async () => {
    const feed = await TestFeed.declare(shop.stack, 'blocked', { key: 'sku', deletes: false });
    await feed.record(UNREADABLE, 'a.csv');
    await feed.add('sku,qty\nB,1\n', 'b.csv');
    const states = async () => (await client.history('blocked')).map(({ state }) => state);
    assert.deepEqual(await states(), ['unreadable', 'waiting']);
    await dismissGaps(shop.stack.services, 'blocked');
    await feed.settle();
    await age('blocked');
    assert.deepEqual(await states(), ['skipped', 'loaded']);
  });

  it('of release 0.1.0 give what their files show, and no origin', async () => {
    const { objects } = JSON.parse(readFileSync(join(FIXTURES, '0.1.0-feeds.json'), 'utf8'));
    for (const { key, text, metadata } of objects)
      if (/^(raw|json|result)\/held\//.test(key)) await store.put(key, text, metadata);
    const versions = await client.history('held');
    assert.deepEqual(
      versions.map(({ state }) => state),
      ['loaded', 'loaded', 'loaded', 'held', 'unreadable'],
    );
    const { at: _at, sha256: _sha256, ...second } = versions[1];
    assert.deepEqual(second, {
      name: 'file.csv',
      size: 12,
      state: 'loaded',
      counts: { created: 0, updated: 1, deleted: 0, errors: 0 },
      stages: ['raw', 'json', ...RESULTS],
    });
  });

  it('are all among the received files of their source, with their origins', async () => {
    const feeds = { stock: { match: 'stock.csv', key: 'sku' } };
    const source = await TestSource.create(shop.stack, partner, {}, { feeds });
    const feed = `${source.name}/stock`;
    const older = Array.from({ length: 40 }, (_, day) => timestampOf(Date.UTC(2026, 0, 1 + day)));
    for (const [day, at] of older.entries())
      await store.put(rawKey(feed, at, '.csv'), 'sku\n', { name: `Stock_${day}.csv`, sha256: 'x' });
    const modifiedMs = Date.UTC(2026, 5, 1);
    putFiles(partner.folder, { 'stock.csv': 'sku\n1\n', 'notes.txt': 'n' });
    utimesSync(join(partner.folder, 'stock.csv'), modifiedMs / 1_000, modifiedMs / 1_000);
    await client.run(source.name, { waitMs: 120_000 });
    const pulled = (await client.history(feed)).at(-1).at;
    assert.equal((await client.received(source.name, { limit: 1_000 })).files.length, 42);
    await client.replay(feed);
    assert.equal((await TestFeed.of(shop.stack, source, feed).ingest('sku\n1\n2\n', 'stock.csv')).status, 0);

    const pages = [];
    for (let after; pages.length === 0 || after; after = pages.at(-1).next)
      pages.push(await client.received(source.name, { limit: 11, after }));
    const files = pages.flatMap((page) => page.files);
    assert.deepEqual(
      { pages: pages.length, older: files.slice(4).map(({ at }) => at) },
      { pages: 4, older: older.toReversed() },
    );
    const ofStock = files.filter(({ name }) => name === 'stock.csv');
    assert.deepEqual(
      ofStock.map(({ origin, by, replay_of, modified }) => ({
        origin,
        by: by.replace(/:.*/, ''),
        replay_of,
        modified,
      })),
      [
        { origin: 'ingest', by: 'user', replay_of: undefined, modified: undefined },
        { origin: 'replay', by: 'admin', replay_of: pulled, modified: timestampOf(modifiedMs) },
        { origin: 'pull', by: 'admin', replay_of: undefined, modified: timestampOf(modifiedMs) },
      ],
    );
    const named = async (name) => (await client.received(source.name, { name })).files.map((file) => file.name);
    assert.deepEqual(await named('stock_*7'), ['Stock_37.csv', 'Stock_27.csv', 'Stock_17.csv', 'Stock_7.csv']);
    assert.deepEqual(await named('NOTES'), ['notes.txt']);
    assert.equal((await client.history(`${source.name}/notes.txt`))[0].state, 'stored');
    await assert.rejects(client.received(source.name, { after: 'x' }), { status: 400 });
    await assert.rejects(client.received('nobody'), { status: 404 });
  });

  describe('and forget', () => forgetTests(context));
});
