import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import fc from 'fast-check';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { describeVersion, listVersions } from '#dist/jobs/history/versions.js';
import { Stack } from '#dist/test/support/stack.js';

const sha256 = (text) => createHash('sha256').update(text).digest('hex');
const file = (feed, name, text) => ({
  feed,
  name,
  size: text.length,
  sha256: sha256(text),
  content: Buffer.from(text),
});

describe('raw history', () => {
  let stack, store;
  let sources = 0;
  const newSource = (feed = {}) => ({ name: `s${sources++}`, feed });
  const latestOf = async ({ name }) =>
    Promise.all(
      (await stack.keys(`raw/${name}/latest`)).map(async (key) => [key.split('/')[2], String(await store.get(key))]),
    );

  /** A view of the store that runs `before` ahead of each write, to freeze or break the writer there. */
  function intercepted(before) {
    const view = store.with({});
    for (const method of ['put', 'create', 'copy', 'remove'])
      view[method] = async (...args) => (await before(String(args[0])), store[method](...args));
    return view;
  }

  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    ({ store } = stack.services);
  });
  after(() => stack.stop());

  it('gives a later version a later timestamp, whatever the clock says', async () => {
    const source = newSource();
    const times = [];
    for (const nowMs of [Date.UTC(2027, 0, 2, 6), Date.UTC(2027, 0, 2, 6), Date.UTC(2020, 0, 1)]) {
      times.push(
        (await (await RawHistory.open(store, source, nowMs)).record(file(source.name, 'a.txt', `v${times.length}`))).at,
      );
    }
    assert.deepEqual(times, ['2027-01-02T06:00:00Z', '2027-01-02T06:00:01Z', '2027-01-02T06:00:02Z']);
    assert.deepEqual(await stack.keys(`raw/${source.name}/`), [
      ...times.map((at) => `raw/${source.name}/history/${at}.txt`),
      `raw/${source.name}/latest.txt`,
    ]);
  });

  it('notes a file that is on disk by then in the entry that records it, and any other in a later one', async () => {
    const fetched = { modifiedMs: 1_000, tag: 'first' };
    for (const isOnDisk of [true, false]) {
      const source = newSource();
      const history = await RawHistory.open(store, source);
      await history.record({ ...file(source.name, 'a.csv', 'text'), fetched: () => (isOnDisk ? fetched : undefined) });
      assert.equal(history.lastRecorded(source.name, 'a.csv').tag, isOnDisk ? 'first' : undefined);
      await history.noteFetched([source.name], 'a.csv', fetched);
      assert.equal((await RawHistory.open(store, source)).lastRecorded(source.name, 'a.csv').tag, 'first');
      assert.equal((await stack.keys(`_quayside/sources/${source.name}/ledger/entries/`)).length, isOnDisk ? 2 : 3);
    }
  });

  it('keeps a file that sorts before the newest out of latest, under order: name', async () => {
    const source = newSource({ order: 'name' });
    const history = await RawHistory.open(store, source);
    await history.record(file(source.name, '2027-01-02.csv', 'newer'));
    const { at } = await history.record(file(source.name, '2027-01-01.csv', 'older'));
    assert.deepEqual(await latestOf(source), [['latest.csv', 'newer']]);
    assert.equal((await store.getJson(`_quayside/pending/feed/${source.name}/${at}.json`)).superseded, true);
  });

  it('puts the newest back after a stale writer has overwritten latest', async () => {
    const source = newSource();
    let wasFrozen = false;
    const stale = intercepted(async (key) => {
      if (wasFrozen || !key.includes('/latest')) return;
      wasFrozen = true;
      await (await RawHistory.open(store, source)).record(file(source.name, 'a.xml', 'newer'));
    });
    await (await RawHistory.open(stale, source)).record(file(source.name, 'a.csv', 'older'));
    assert.ok(wasFrozen);
    assert.deepEqual(await latestOf(source), [['latest.xml', 'newer']]);
  });

  it('finishes a version whose writer died at any write, and records it once', async () => {
    for (let writes = 0, hasDied = true; hasDied; writes++) {
      const source = newSource();
      await (await RawHistory.open(store, source)).record(file(source.name, 'a.csv', 'first'));
      let left = writes;
      const dying = await RawHistory.open(
        intercepted(() => assert.ok(left-- > 0, 'died')),
        source,
      );
      hasDied = await dying.record(file(source.name, 'a.txt', 'second')).then(
        () => false,
        () => true,
      );
      assert.ok(hasDied || writes >= 5, 'a version takes several writes');

      const next = await RawHistory.open(store, source);
      if (next.lastRecorded(source.name, 'a.txt')?.sha256 !== sha256('second'))
        await next.record(file(source.name, 'a.txt', 'second'));
      assert.equal((await listVersions(store, source.name)).length, 2);
      assert.equal((await stack.keys(`_quayside/pending/feed/${source.name}/`)).length, 2);
      assert.deepEqual(await latestOf(source), [['latest.txt', 'second']]);
    }
  });

  it('gives a shared file to all siblings or to none, needed ones first, if its writer dies at any write', async () => {
    const feeds = { lines: { match: '*', needs: ['orders'] }, orders: { match: '*' } };
    const outcomes = new Set();
    for (let writes = 0, hasDied = true; hasDied; writes++) {
      const source = { name: `s${sources++}`, feeds };
      const markers = [];
      let left = writes;
      const watched = intercepted((key) => {
        assert.ok(left-- > 0, 'died');
        if (key.includes('/pending/')) markers.push(key.split(/%2F|\//).at(-2));
      });
      const dying = await RawHistory.open(watched, source);
      const siblings = dying.siblingsOf(`${source.name}/lines`);
      hasDied = await dying.recordFor(siblings, file(undefined, 'a.csv', 'both')).then(
        () => false,
        () => true,
      );
      const countVersions = () => Promise.all(siblings.map(async (feed) => (await listVersions(store, feed)).length));
      const [first, second] = await countVersions();
      outcomes.add(`${first} and ${second}`);

      left = Infinity;
      const next = await RawHistory.open(watched, source);
      assert.deepEqual(await countVersions(), [first, first]);
      assert.deepEqual([...new Set(markers)], first ? ['orders', 'lines'] : []);
      for (const feed of first ? siblings : []) {
        assert.equal(String(await store.get(`raw/${feed}/latest.csv`)), 'both');
        assert.equal(next.lastRecorded(feed, 'a.csv').sha256, sha256('both'));
      }
    }
    assert.deepEqual([...outcomes], ['0 and 0', '1 and 0', '1 and 1']);
  });

  it('settles on the newest, under one extension, however writers interleave', async () => {
    const writer = fc.record({
      extension: fc.constantFrom('csv', 'xml'),
      delaysMs: fc.array(fc.nat(15), { minLength: 8, maxLength: 8 }),
    });
    const race = async (writers) => {
      const source = newSource();
      const versions = await Promise.all(
        writers.map(async ({ extension, delaysMs }, index) => {
          let writes = 0;
          const slow = intercepted(() => new Promise((resolve) => setTimeout(resolve, delaysMs[writes++])));
          return {
            index,
            ...(await (
              await RawHistory.open(slow, source)
            ).record(file(source.name, `a.${extension}`, `writer ${index}`))),
          };
        }),
      );
      assert.equal((await listVersions(store, source.name)).length, writers.length);
      const newest = versions.reduce((a, b) => (a.at > b.at ? a : b));
      assert.deepEqual(await latestOf(source), [[`latest${newest.extension}`, `writer ${newest.index}`]]);
    };
    await fc.assert(fc.asyncProperty(fc.array(writer, { minLength: 2, maxLength: 4 }), race), { seed: 3, numRuns: 20 });
  });

  it('removes again the latest of an earlier extension that a restore has brought back', async () => {
    const source = newSource();
    const history = await RawHistory.open(store, source);
    for (const name of ['a.csv', 'a.xml']) await history.record(file(source.name, name, name));
    await store.put(`raw/${source.name}/latest.csv`, 'a.csv');
    await RawHistory.open(store, source);
    assert.deepEqual(await latestOf(source), [['latest.xml', 'a.xml']]);
  });

  it('shows neither object of a streamed version until its hash is known, and none if that fails', async () => {
    const source = newSource();
    const history = await RawHistory.open(store, source);
    const bytes = Buffer.alloc(100_000, 'x');
    async function* content(start, end) {
      yield bytes.subarray(start, end);
    }
    const streamed = (hash) =>
      history.record({ feed: source.name, name: 'a.bin', size: bytes.length, sha256: hash, content });
    const later = () => new Promise((resolve) => setTimeout(resolve, 200));

    const cut = later().then(() => Promise.reject(new Error('cut')));
    await assert.rejects(streamed(cut), /cut/);
    const hash = later().then(
      async () => (assert.deepEqual(await stack.keys(`raw/${source.name}/`), []), sha256(bytes)),
    );
    await streamed(hash);
    const [{ key }] = await listVersions(store, source.name);
    assert.equal((await describeVersion(store, source.name, key)).sha256, sha256(bytes));
    assert.deepEqual(await latestOf(source), [['latest.bin', String(bytes)]]);
  });
});
