import assert from 'node:assert/strict';
import fc from 'fast-check';
import { backoffMs } from '#dist/domain/backoff.js';
import { extensionOf } from '#dist/domain/remote-paths.js';
import { awaitedMarkerFinder, chooseFiles, steadyPeriodMs } from '#dist/jobs/pull/choose-files.js';
import { Gathering } from '#dist/jobs/pull/gathering.js';
import { placeOfSource, sourceSchema } from '#dist/jobs/sources/schema.js';
import { siblingGroups, undeclaredFeed } from '#dist/jobs/sources/source-feeds.js';

const NOW = Date.UTC(2027, 0, 2);
const sourceWith = (sftp = {}, rest = {}) => ({
  name: 's',
  ...sourceSchema.parse({ sftp: { host: 'h', username: 'u', directory: '/', ...sftp }, ...rest }),
});

/** `ages` gives each path's age in seconds. */
function choose(source, ages) {
  const listing = new Map(
    Object.entries(ages).map(([path, age]) => [path, { path, size: 1, modifiedMs: NOW - age * 1000 }]),
  );
  const { ready, notReady } = chooseFiles(source, placeOfSource(source).selection, listing, NOW);
  return [ready.map(({ path }) => path), notReady.map(({ path }) => path)];
}

describe("a pull's rules", () => {
  it('waits 5, 10, 20 and 40 s, and then never more than 60', () => {
    const { base_delay: baseDelayMs, max_delay: maxDelayMs } = sourceWith().retry;
    assert.deepEqual(
      [1, 2, 3, 4, 5, 6, 2000].map((attempt) => backoffMs({ baseDelayMs, maxDelayMs }, attempt) / 1000),
      [5, 10, 20, 40, 60, 60, 60],
    );
  });

  it('doubles only the underscore after the country', () => {
    const candidateDirectories = (sftp) =>
      placeOfSource(sourceWith({ ...sftp, directory: undefined })).selection.directories;
    assert.deepEqual(candidateDirectories({ business_unit: 'italy_galbani_b2b' }), [
      '/data/to/startflow/italy/italy_galbani_b2b',
      '/data/to/startflow/italy/italy__galbani_b2b',
    ]);
    assert.deepEqual(candidateDirectories({ business_unit: 'malta', root: '/' }), ['/malta/malta']);
  });

  it('takes files by include and exclude, whatever their letter case, and never hidden ones', () => {
    const source = sourceWith({ include: ['*.csv', 'docs/**'], exclude: 'tmp_*' });
    const ages = { 'a.CSV': 9, 'sub/b.csv': 8, 'docs/x/c.pdf': 7, 'd.pdf': 6, 'sub/tmp_e.csv': 5, '.f.csv': 4 };
    assert.deepEqual(choose(source, ages), [['a.CSV', 'sub/b.csv', 'docs/x/c.pdf'], []]);
  });

  it('fetches only the matching files of a source with one feed, by time and then name', () => {
    const ages = { 'p-3.txt': 9, 'p-2.txt': 1, 'p-1.txt': 1, 'other.txt': 5 };
    assert.deepEqual(choose(sourceWith({}, { feed: { match: 'p-*' } }), ages)[0], ['p-3.txt', 'p-1.txt', 'p-2.txt']);
    assert.deepEqual(choose(sourceWith({}, { feed: { match: 'p-*', order: 'name' } }), ages)[0], [
      'p-1.txt',
      'p-2.txt',
      'p-3.txt',
    ]);
  });

  it('waits for a done-file that is no older than its file', () => {
    const ages = { 'a.csv': 9, 'a.ok': 8, 'b.csv': 7, 'c.csv': 6, 'c.ok': 90_000 };
    assert.deepEqual(choose(sourceWith({ ready: { done_file: '{stem}.ok' } }), ages), [['a.csv'], ['b.csv', 'c.csv']]);
    assert.deepEqual(
      choose(sourceWith({ ready: { done_file: '_SUCCESS' } }), { 'a.csv': 9, _SUCCESS: 8, 'x/b.csv': 9 }),
      [['a.csv'], ['x/b.csv']],
    );
  });

  it('names the done-file that a file waits for', () => {
    const listing = new Map(['a.ok', 'a.csv', 'a.csv.done'].map((path, modifiedMs) => [path, { path, modifiedMs }]));
    const markerWith = (done_file) =>
      awaitedMarkerFinder(placeOfSource(sourceWith({ ready: { done_file } })).selection, listing)(listing.get('a.csv'));
    assert.deepEqual(['{name}.done', '{name}.ok', '{stem}.ok', '.done'].map(markerWith), [
      undefined,
      'a.csv.ok',
      'a newer a.ok',
      '.done (for a.csv.done, write done_file: "{name}.done")',
    ]);
  });

  it('leaves young files for later under min_age', () => {
    assert.deepEqual(choose(sourceWith({ ready: { min_age: '5m' } }), { old: 301, young: 299 }), [['old'], ['young']]);
  });

  it('watches a file that is recent, dated in the future, or undated', () => {
    const periods = [NOW - 11_000, NOW - 9_000, NOW + 3_600_000, undefined].map((modifiedMs) =>
      steadyPeriodMs(placeOfSource(sourceWith()).selection, { modifiedMs }, NOW),
    );
    assert.deepEqual(periods, [0, 2000, 2000, 2000]);
  });

  it('groups the feeds that have one match, and puts each after all that it needs', () => {
    const feed = fc.record({ match: fc.constantFrom('a*', 'b*'), rank: fc.nat(), needs: fc.uniqueArray(fc.nat(5)) });
    fc.assert(
      fc.property(fc.array(feed, { minLength: 1, maxLength: 6 }), (drawn) => {
        const needsOf = (index) => drawn[index].needs.filter((other) => drawn[other]?.rank < drawn[index].rank);
        const allNeedsOf = (index) => needsOf(index).flatMap((other) => [other, ...allNeedsOf(other)]);
        const feeds = drawn.map(({ match }, index) => [
          `f${index}`,
          { match, needs: needsOf(index).map((n) => `f${n}`) },
        ]);
        const groups = siblingGroups(sourceWith({}, { feeds: Object.fromEntries(feeds) }));
        assert.equal(groups.flat().length, drawn.length);
        for (const group of groups.map((members) => members.map(({ name }) => Number(name.slice('s/f'.length))))) {
          assert.equal(group.length, drawn.filter(({ match }) => match === drawn[group[0]].match).length);
          for (const [turn, index] of group.entries())
            for (const needed of allNeedsOf(index)) assert.ok(group.indexOf(needed) < turn);
        }
      }),
      { seed: 16 },
    );
  });

  it('refuses siblings that would order their files differently, and needs that name no feed', () => {
    const feeds = { a: { match: '*' }, b: { match: '*', order: 'name' } };
    assert.throws(() => sourceWith({}, { feeds }), /shares its files with a, so give both the same order/);
    assert.throws(() => sourceWith({}, { feeds: { a: { match: '*', needs: ['b'] } } }), /has no feed/);
    assert.throws(() => sourceWith({}, { feed: { needs: ['b'] } }), /only under feeds/);
  });

  it('records small files in crowds while many download, and keeps none waiting for a stalled one', async () => {
    const gathering = new Gathering();
    const ends = [];
    let recorded = 0;
    const files = Array.from({ length: 100 }, async () => {
      await gathering.during(() => new Promise((resolve) => ends.push(resolve)));
      await gathering.join();
      recorded++;
    });
    const recordedAfter = (downloads) => {
      for (const end of ends.splice(0, downloads)) end();
      return new Promise((resolve) => setImmediate(() => resolve(recorded)));
    };
    assert.deepEqual([await recordedAfter(63), await recordedAfter(2)], [0, 64]);
    await files[64];
    assert.equal(await recordedAfter(28), 93);
  });

  it('keeps the whole of a stacked extension', () => {
    const names = ['a.txt', 'a.b.csv.gz.pgp', 'README', 'export.20270102', 'x.d/y', 'a.7z', 'a.c sv'];
    assert.deepEqual(names.map(extensionOf), ['.txt', '.csv.gz.pgp', '', '', '', '.7z', '']);
  });

  it('gives each file name a feed of its own that a key can hold', () => {
    const source = sourceWith({}, { feeds: { a: { match: 'never' } } });
    const name = fc.oneof(
      fc.string({ unit: fc.constantFrom('a', '%', '6', '1', '\\', '\n', ' '), minLength: 1, maxLength: 4 }),
      fc.string({ unit: fc.constantFrom('%', 'é'), minLength: 90, maxLength: 120 }),
    );
    fc.assert(
      fc.property(fc.uniqueArray(name, { minLength: 2, maxLength: 20 }), (names) => {
        const feeds = [...names.map((path) => undeclaredFeed(source, path)), 's/a'];
        assert.equal(new Set(feeds).size, feeds.length);
        for (const feed of feeds) assert.ok(Buffer.byteLength(feed.slice(2)) <= 255 && !/[\\\n]/.test(feed));
      }),
      { seed: 2 },
    );
  });
});
