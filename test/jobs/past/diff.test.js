import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { json } from 'node:stream/consumers';
import fc from 'fast-check';
import { ApiCaller } from '#dist/client/library/api-caller.js';
import { JsonApi } from '#dist/client/library/json-api.js';
import { Quayside } from '#dist/client/library/quayside.js';
import { resultKey } from '#dist/domain/layout.js';
import { pageOfVersion } from '#dist/jobs/past/change-pages.js';
import { DiffCache } from '#dist/jobs/past/diff-cache.js';
import { DiffFiles } from '#dist/jobs/past/diff-files.js';
import { requestDiff } from '#dist/jobs/past/diff-request.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { FIXTURE_ENV, FIXTURES } from '../../upgrade/fixture.js';

const csv = (...rows) => `sku,qty\n${rows.map((row) => `${row}\n`).join('')}`;
const skusOf = ({ created, updated, deleted }) =>
  [created, updated, deleted].map((each) =>
    (Array.isArray(each) ? each : each.entries).map((one) => (one.after ?? one).sku).join(''),
  );

function readOnly(store, patience = {}) {
  const write = (key) => assert.fail(`${key} was written`);
  const writes = { put: write, create: write, putStream: write, copy: write, remove: write };
  return Object.assign(store.with(patience), writes, { with: (other) => readOnly(store, other) });
}

describe('changes and diffs', () => {
  let stack, address, client, target;
  const declare = (name, settings) => TestFeed.declare(stack, name, { key: 'sku', ...settings });
  const whole = async (feed, choice) => json(await client.downloadDiff(feed.name, choice));

  /** Asserts that the default diff stores nothing, and is what the load then does. Resolves to that diff. */
  async function diffThenAccept(feed) {
    const services = { ...stack.services, store: readOnly(stack.services.store) };
    const files = await DiffFiles.compute(
      services,
      await requestDiff(services, feed.name, {}),
      new AbortController().signal,
    );
    const [page, all] = [await client.diff(feed.name), await json(files.whole())];
    await files.release();
    target.intercept = () => undefined;
    await client.replay(feed.name, { allowDeletions: true });
    const { created, updated, deleted } = await feed.run();
    assert.deepEqual(all, { created, updated, deleted });
    return page;
  }

  before(async () => {
    [stack, target] = await Promise.all([Stack.start({ env: FIXTURE_ENV }), RecordApi.start('sku')]);
    address = { url: (await stack.serve()).url, token: stack.env.QUAYSIDE_TOKEN };
    client = new Quayside(address);
  });
  after(() => Promise.all([stack.stop(), target.stop()]));

  it('are paged and searched, from an index that is stored with them', async () => {
    const feed = await declare('large');
    const rows = Array.from({ length: 12_000 }, (_, n) => `s${n},${'x'.repeat(80)}`);
    const { at } = (await feed.add(csv(...rows, 'short'))).outcome;
    assert.ok((await stack.services.store.stat(resultKey('large', at, 'created'))).metadata.lines);
    const { created, error, key } = await client.changes('large', at, { kind: 'created', offset: 11_998 });
    assert.deepEqual(
      { skus: created.entries.map(({ sku }) => sku), more: created.more, total: created.total, error, key },
      {
        skus: ['s11998', 's11999'],
        more: false,
        total: 12_000,
        error: { entries: [], more: false, total: 1 },
        key: ['sku'],
      },
    );
    const found = await client.changes('large', at, { search: 'S777', offset: 1, limit: 2 });
    assert.deepEqual([skusOf(found), found.created.more], [['s7770s7771', '', ''], true]);
  });

  it('show what a held version would do, with its bad rows and the records that were refused', async () => {
    const feed = await declare('held', {
      columns: { qty: { type: 'number' } },
      max_deletions: 1,
      ignore: ['note'],
      load: { http: target.settings },
    });
    target.intercept = ({ id }) => (id === 'R' ? 422 : undefined);
    const first = await feed.add('sku,qty,note\nA,1,a\nB,1,a\nC,1,a\nD,1,a\nE,1,a\nR,1,a\n');
    assert.equal(first.outcome.refused, 1);
    const at = await feed.record('sku,qty,note\nA,2,b\nB,1,b\nC,x,b\nR,1,b\nN,1,b\n');
    await feed.settle();
    assert.equal((await client.history('held')).at(-1).state, 'held');
    assert.equal(
      (await stack.output(['diff', 'held'])).replace(/(line 4):.*/, '$1'),
      `held, from ${first.outcome.at} (loaded) to ${at}
2 created, 1 updated, 2 deleted, 1 bad row
The target has refused 1 record, which a load tries again.
Bad rows delete nothing, so 1 record with such a row would stay.

Created:
  sku=R: qty 1, note "a"
  sku=N: qty 1, note "b"

Updated:
  sku=A: qty 1 -> 2

Deleted:
  sku=D: qty 1, note "a"
  sku=E: qty 1, note "a"

Bad rows:
  line 4
`,
    );
    assert.deepEqual(skusOf(await whole(feed, { from: first.outcome.at })), ['N', 'A', 'DE']);
    assert.deepEqual(skusOf(await diffThenAccept(feed)), ['RN', 'A', 'DE']);
    assert.deepEqual(skusOf(await client.diff('held')), ['', '', '']);
  });

  it('compare a version that blocks its feed with the records of all earlier files', async () => {
    const feed = await declare('blocked', { deletes: false });
    await feed.add(csv('A,1', 'B,1'), 'day_1.csv');
    await feed.add(csv('C,1'), 'day_2.csv');
    const at = await feed.record('sku,qty\nA,2\nB,1\nD,1\nE', 'day_3.csv');
    await feed.settle();
    assert.equal(await stack.services.store.stat(`json/blocked/history/${at}.json`), undefined);
    const page = await diffThenAccept(feed);
    assert.deepEqual([page.to, skusOf(page)], [at, ['D', 'A', '']]);
  });

  it('compare a file that comes again under `append` with its earlier self', async () => {
    const feed = await declare('appended', { append: true, resent: 'replace', max_deletions: 0 });
    await feed.add(csv('A,1', 'B,1', 'C,1'), 'day_01.csv');
    await feed.add(csv('D,1'), 'day_02.csv');
    assert.equal((await feed.add(csv('A,2', 'B,1'), 'day_01.csv')).outcome.failure.type, 'TooManyDeletions');
    assert.deepEqual(skusOf(await diffThenAccept(feed)), ['', 'A', 'C']);
  });

  it('equal a simple model between any two versions, with a key and without', async () => {
    const version = fc.dictionary(fc.constantFrom(...'ABCDEFGH'.split('')), fc.constantFrom('1', '2', 'é\\'), {
      minKeys: 1,
    });
    const versions = fc.sample(version, { seed: 4, numRuns: 4 });
    const feed = await declare('model', { max_deletions: '100%' });
    const times = [];
    for (const each of versions) times.push(await feed.record(csv(...Object.entries(each).map(String))));
    await feed.settle();
    const recordsOf = (one, isWanted) =>
      Object.entries(one).flatMap(([sku, qty]) => (isWanted(sku) ? { sku, qty } : []));
    for (const key of ['sku', undefined]) {
      await feed.configure({ key, max_deletions: '100%' });
      for (const [from, to] of [
        [0, 1],
        [0, 3],
        [3, 1],
        [2, 2],
      ]) {
        const [before, after] = [versions[from], versions[to]];
        const isUpdated = (sku) => key && sku in before && sku in after && before[sku] !== after[sku];
        const isOther = (sku) => before[sku] !== after[sku] && !isUpdated(sku);
        assert.deepEqual(await whole(feed, { from: times[from], to: times[to] }), {
          created: recordsOf(after, isOther),
          updated: recordsOf(after, isUpdated).map(({ sku, qty }) => ({
            before: { sku, qty: before[sku] },
            after: { sku, qty },
            changed: ['qty'],
          })),
          deleted: recordsOf(before, isOther),
        });
      }
    }
  });

  it('name the cause when there is no answer', async () => {
    const feed = await declare('odd');
    await assert.rejects(client.diff('odd'), /has no versions/);
    const { at } = (await feed.add(csv('A,1', 'B,1'))).outcome;
    await feed.add('other\n1\n');
    await assert.rejects(client.diff('odd'), /cannot be compared, because it is unreadable: file.csv.*sku/);
    await assert.rejects(client.diff('odd', { from: '2001-01-01' }), /has no version at or before 2001-01-01/);
    await assert.rejects(client.diff('odd/notes.txt'), /no declared feed/);
    await feed.configure({ key: 'qty' });
    await assert.rejects(client.diff('odd', { from: at, to: at }), /"qty", which is missing or repeated in 1 record/);
    assert.match((await client.diff('odd', { to: at })).notes.join(' '), /The key has changed/);
  });

  it('say when a compared file was not loaded, or had bad rows', async () => {
    const feed = await declare('told', { columns: { qty: { type: 'number' } }, max_deletions: 1 });
    const first = (await feed.add(csv('A,1', 'B,x', 'C,1', 'D,1'), 'day_20270103.csv')).outcome.at;
    const late = (await feed.add(csv('A,0', 'C,1', 'D,1'), 'day_20270102.csv')).outcome.at;
    const notesOf = async (choice) => (await client.diff('told', choice)).notes.join('\n');
    assert.match(await notesOf(), new RegExp(`${late} came late, and was not loaded. To compare it`));
    assert.match(await notesOf({ to: late }), /came late, and was not loaded/);
    const held = (await feed.add(csv('B,2'), 'day_20270104.csv')).outcome.at;
    assert.deepEqual((await notesOf({ from: first })).split('\n'), [
      `${held} was held, and was not loaded. This compares the files, and not what the target held.`,
      `${first} has 1 bad row. The record of such a row counts as created, even if it was loaded before.`,
    ]);
  });

  it('take no older version for one that was forgotten', async () => {
    const feed = await declare('holes', { deletes: false, columns: { qty: { type: 'number' } } });
    const times = [];
    for (const rows of [['A,1', 'B,x'], ['A,2'], ['A,3'], ['A,4']])
      times.push((await feed.add(csv(...rows), `day_${times.length}.csv`)).outcome.at);
    const request = { feed: 'holes', before: '2099-01-01' };
    await assert.rejects(
      new JsonApi(new ApiCaller(address), 60_000).call('POST', '/v1/history/forget?dry_run=true', request),
      /no options in its URL/,
    );
    const { removed } = await client.forget('holes', request);
    assert.deepEqual(
      removed.map(({ at }) => at),
      times.slice(1, 3),
    );
    await assert.rejects(client.diff('holes', { from: times[2] }), /has removed versions of holes from/);
    await assert.rejects(
      client.download('holes', { at: times[1] }),
      new RegExp(`remains from before that time is ${times[0]}`),
    );
    await assert.rejects(client.replay('holes', { at: times[2], rollBack: true }), /is not known/);
    assert.deepEqual(skusOf(await client.diff('holes', { from: times[0], to: '2099-01-01' })), ['', 'A', '']);
  });

  it('are computed once, and only so many at a time', async () => {
    const feed = await declare('kept');
    const times = [await feed.record(csv('A,1')), await feed.record(csv('A,2'))];
    await feed.settle();
    const [one, other] = await Promise.all(times.map((from) => requestDiff(stack.services, 'kept', { from })));
    const cache = new DiffCache(stack.services, { running: 1, waiting: 0, kept: 9, bytes: 1, idleMs: 600_000 });
    const opening = [cache.open(one), cache.open(one)];
    await assert.rejects(cache.open(other), /which is the limit/);
    const opened = [...(await Promise.all(opening)), await cache.open(one)];
    assert.equal(new Set(opened).size, 1);
    // The next diff takes its place in the cache, and its readers can still finish.
    await (await cache.open(other)).release();
    assert.deepEqual(skusOf(await json(opened[0].whole())), ['', 'A', '']);
    for (const each of opened) await each.release();
    await assert.rejects(json(opened[0].whole()), { code: 'EBADF' });
    await cache.close();
  });

  it('are found in what release 0.1.0 stored', async () => {
    const { objects } = JSON.parse(readFileSync(join(FIXTURES, '0.1.0', 'bucket.json'), 'utf8'));
    // No worker has this bucket, so its recorded partners are never contacted.
    const store = await openStore({ ...stack.services.store.settings, bucket: 'old-release' });
    await Promise.all(
      objects.map(({ key, metadata, text, base64 }) => store.put(key, text ?? Buffer.from(base64, 'base64'), metadata)),
    );
    const services = { ...stack.services, store, vault: new Vault(store, stack.services.settings.secretKeys) };
    const [first, second] = ['2027-01-02T09:46:49Z', '2027-01-02T09:46:51Z'];
    const { created } = JSON.parse(await pageOfVersion(services, 'acme/products', first, { offset: 1 }));
    assert.deepEqual(created, { entries: [{ sku: '2', price: '20' }], more: false, total: 2 });
    const diff = async (...times) =>
      skusOf(
        JSON.parse(await stack.output(['diff', 'acme/products', '--json', ...times], { MINIO_BUCKET: 'old-release' })),
      );
    assert.deepEqual(await diff('--from', first, '--to', second), ['', '1', '']);
    assert.deepEqual(await diff(), ['3', '', '']);
  });
});
