import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { rawKey, timestampInKey, timestampOf } from '#dist/domain/layout.js';
import { NO_COUNTS } from '#dist/domain/outcome.js';
import { FeedJournal, markerKey, pendingVersions } from '#dist/jobs/feed/feed-journal.js';
import { nextStep } from '#dist/jobs/feed/next-step.js';
import { replayVersion } from '#dist/jobs/feed/operate.js';
import { KEPT_FINISHED } from '#dist/jobs/feed/state.js';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { forgetVersions } from '#dist/jobs/upkeep/forget.js';
import { seededRandom } from '#dist/test/support/chaos.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from '../pull/helpers.js';

const SEED = Number(process.env.QUAYSIDE_TEST_SEED ?? 1);
const FUTURE = '2099-01-01';
const UNREADABLE = 'sku,qty\n"A,1\n';
const csv = (rows) => ['sku,qty', ...rows, ''].join('\n');
const day = (number) => `S_202701${String(number).padStart(2, '0')}.csv`;

/** What each kind of feed's target holds after these files. */
const KINDS = {
  snapshots: { settings: { max_deletions: '100%' }, holds: (files) => files.at(-1) },
  changes: {
    settings: { deletes: false },
    holds: (files) => [...new Map(files.flat().map((row) => [row[0], row])).values()],
  },
  appended: { settings: { key: undefined, append: true }, holds: (files) => files.flat() },
  whole: { settings: { max_deletions: '100%' }, holds: (files) => files.at(-1) },
};

/** These share the servers of the tests of versions. */
export function forgetTests(context) {
  const { shop } = context;
  const forget = (feed, before = FUTURE, options) => forgetVersions(shop.stack.services, feed, { before, ...options });
  const reasonsIn = ({ kept }) => Object.fromEntries(kept.map(({ at, reason }) => [at, reason]));
  const historyKeys = async (prefix) =>
    (await Promise.all(['raw', 'json', 'result'].map((stage) => shop.stack.keys(`${stage}/${prefix}`)))).flat();
  const markersGone = (feed) =>
    until('the markers are gone', async () => (await pendingVersions(shop.stack.services.store, feed)).length === 0);
  async function expireAll(name) {
    const { store, vault } = shop.stack.services;
    await expireVersions(store, { ...(await getSource(vault, name)), retention: 1 }, Date.parse(FUTURE));
  }

  /** The feed, and ways to read and to empty its target. */
  async function feedOfKind(kind) {
    const { settings } = KINDS[kind];
    if (kind !== 'whole') {
      const feed = await shop.feed(kind, settings);
      return { feed, rows: () => shop.rows(kind, 'sku, qty'), empty: () => shop.postgres.query(`DELETE FROM ${kind}`) };
    }
    const { partner, client } = context;
    const file = { path: 'whole/{seq:3}.csv', separator: ',' };
    const { id } = await client.firehoses.create(firehoseDocument(partner, file));
    const feed = await TestFeed.declare(shop.stack, kind, { ...settings, load: { firehose: id, records: 'all' } });
    const folder = join(partner.folder, 'whole');
    const delivered = () =>
      Object.entries(existsSync(folder) ? filesIn(folder) : {}).sort(([a], [b]) => (a < b ? -1 : 1));
    let lost = 0;
    async function rows() {
      await client.firehoses.flush(id, { waitMs: 120_000 });
      return delivered().slice(lost).at(-1)[1].trim().split('\n').slice(1);
    }
    return { feed, rows, empty: async () => (lost = delivered().length) };
  }

  for (const [place, [kind, { holds }]] of Object.entries(KINDS).entries()) {
    it(`leaves a feed of ${kind} all that it needs, through random versions, forgets and retention (seed ${SEED})`, async () => {
      const random = seededRandom(SEED * 10 + place);
      const pick = (items) => items[Math.floor(random() * items.length)];
      const { feed, rows, empty } = await feedOfKind(kind);
      const [files, times] = [[], []];
      const check = async (step) => assert.deepEqual((await rows()).sort(), holds(files).toSorted(), step);
      async function receive() {
        const skus = ['A', 'B', 'C', 'D'].filter(() => random() < 0.5);
        files.push([...skus, 'E'].map((sku) => `${sku},${files.length}`));
        times.push(await feed.record(csv(files.at(-1)), day(files.length)));
      }
      async function removeSome(before = pick([...times, FUTURE])) {
        // Retention takes what a reload of appended files needs, and the tests of `append` cover that.
        if (random() < 0.3 && kind !== 'appended') return expireAll(kind);
        const earlier = await historyKeys(`${kind}/`);
        const shown = await forget(kind, before, { dryRun: true });
        await forget(kind, before);
        const left = new Set(await historyKeys(`${kind}/`));
        const gone = earlier.filter((key) => !left.has(key)).map(timestampInKey);
        assert.ok(gone.every((at) => at < before));
        for (const { at } of shown.removed) assert.ok(gone.includes(at), `${at} was shown, and stays`);
      }

      for (let step = 0; step < 3; step++) {
        await receive();
        if (random() < 0.5) await removeSome();
        if (random() < 0.5) await receive();
        await feed.settle();
        await markersGone(kind);
        await removeSome();
      }
      await forget(kind);
      assert.equal((await shop.stack.keys(`raw/${kind}/history/`)).length, 1);

      await receive();
      const { outcome } = await feed.run();
      assert.equal(outcome.failure, undefined);
      await check('the next version');
      await forget(kind);
      await empty();
      await replayVersion(shop.stack.services, kind, { reload: true });
      await feed.settle();
      await check('a reload');
      await removeSome(FUTURE);
      const again = kind === 'appended' ? 0 : files.length - 1;
      const resent = await feed.add(csv(files[again]), day(again + 1));
      assert.deepEqual(
        { failure: resent.outcome.failure, created: resent.created },
        { failure: undefined, created: [] },
      );
      await check('a file that comes again');
    });
  }

  it('keeps the loaded version, each problem, what waits, and the original of a waiting replay', async () => {
    const { store, vault } = shop.stack.services;
    const feed = await TestFeed.declare(shop.stack, 'needy', { key: 'sku' });
    const times = [];
    for (const text of [csv(['A,1']), csv(['A,2']), csv(['A,3']), csv([]), UNREADABLE])
      times.push(await feed.record(text, day(times.length + 1)));
    await feed.settle();
    const [, original, loaded, held, unreadable] = times;
    // The feed is no longer declared, so its replay stays pending.
    const history = await RawHistory.open(store, await getSource(vault, 'needy'));
    await feed.configure({}, { feed: undefined, feeds: { other: { match: 'other.csv' } } });
    const content = { replayOf: rawKey('needy', original, '.csv') };
    const replay = await history.record({ feed: 'needy', name: day(2), size: 12, sha256: 'x', content });

    const report = await forget('needy', FUTURE, { dryRun: true });
    assert.deepEqual(reasonsIn(report), {
      [original]: 'replayed',
      [loaded]: 'loaded',
      [held]: 'problem',
      [unreadable]: 'problem',
      [replay.at]: 'pending',
    });
    const needed = (await historyKeys('needy/')).filter((key) => timestampInKey(key) !== times[0]);
    await expireAll('needy');
    assert.deepEqual(await historyKeys('needy/'), needed);
  });

  it('takes a forgotten version for finished if its pending marker comes back, however long ago it was', async () => {
    const { store } = shop.stack.services;
    const feed = await TestFeed.declare(shop.stack, 'restored', { key: 'sku' });
    const first = await feed.record(csv(['A,1']));
    const { outcome } = await feed.add(csv(['A,2']));
    const [own, ...followers] = Array.from({ length: KEPT_FINISHED }, (_, place) => {
      const at = timestampOf(Date.parse(outcome.at) + place * 1_000);
      return { at, kind: 'version', ...NO_COUNTS, finishedMs: 0 };
    });
    await new FeedJournal(store, 'restored').append(() => ({ type: 'finished', outcome: own, followers }));
    await markersGone('restored');
    assert.equal((await forget('restored')).removed.length, 1);

    await store.putJson(markerKey('restored', first), { feed: 'restored', at: first });
    assert.equal((await nextStep(shop.stack.services, 'restored')).action, 'none');
  });

  it('touches no other feed, keeps a forwarded file, removes a local copy last, and logs who asked', async () => {
    const { partner, client } = context;
    const feeds = { sales: { match: 'S_*.csv' }, sales2: { match: 'S_*.csv' } };
    const forward = [{ match: day(2), firehose: 'absent' }];
    const source = await TestSource.create(shop.stack, partner, { directory: '/sales' }, { feeds, forward });
    const [sales, sales2] = Object.keys(feeds).map((name) => `${source.name}/${name}`);
    putFiles(
      partner.folder,
      Object.fromEntries([1, 2, 3].map((number) => [`sales/${day(number)}`, csv([`A,${number}`])])),
    );
    await client.run(source.name, { waitMs: 120_000 });
    for (const feed of [sales, sales2]) await markersGone(feed);
    const untouched = await historyKeys(`${sales}/`);
    await assert.rejects(client.forget(sales2, { before: FUTURE, expected: 1 }), /Nothing was removed/);
    await assert.rejects(client.forget(sales2, { before: 'soon' }), { status: 400 });
    await assert.rejects(client.forget(source.name, { before: FUTURE }), { status: 404 });
    const { removed } = await client.forget(sales2, { before: FUTURE });
    assert.deepEqual(
      removed.map(({ name, stages }) => ({ name, stages })),
      [1, 2].map((number) => ({ name: day(number), stages: ['raw', 'json', 'result'] })),
    );
    assert.deepEqual([await historyKeys(`${sales}/`), source.localFiles()], [untouched, [1, 2, 3].map(day)]);
    const { value: event } = await client.events({ type: 'forget', subject: sales2 }).next();
    assert.deepEqual(
      { by: event.by, versions: event.counts.versions, objects: event.counts.objects },
      { by: 'admin', versions: 2, objects: 12 },
    );

    const refused = await shop.stack.run(['forget', sales, '--before', FUTURE]);
    assert.deepEqual({ status: refused.status, keys: await historyKeys(`${sales}/`) }, { status: 2, keys: untouched });
    assert.match(refused.stderr, /TO REMOVE.*KEPT.*A firehose still needs.*add --yes/s);
    assert.match(await shop.stack.output(['forget', sales, '--before', FUTURE, '--yes']), /removed 2 versions/);
    assert.deepEqual(
      [await source.versionsOf('sales'), source.localFiles()],
      [[csv(['A,2']), csv(['A,3'])], [2, 3].map(day)],
    );
    assert.equal((await source.pull()).versions, 0);
  });
}
