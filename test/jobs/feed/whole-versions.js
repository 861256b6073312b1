import assert from 'node:assert/strict';
import { existsSync } from 'node:fs';
import { withDuckDb } from '#dist/formats/duckdb.js';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { dismissGaps, replayVersion } from '#dist/jobs/feed/operate.js';
import { FeedWork } from '#dist/jobs/feed/feed-work.js';
import { transformVersion } from '#dist/jobs/feed/transform/transform-version.js';
import { ledgerOf } from '#dist/jobs/firehose/ledger-journal.js';
import { feedSchema } from '#dist/jobs/sources/feed-schema.js';
import { readStatus } from '#dist/jobs/status/read-status.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn } from '#dist/test/support/firehose-api.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';

/** These share the servers of the tests of `forward`. */
export function wholeVersionTests(context) {
  async function convert(name, settings = {}, file = {}) {
    const { stack, firehose } = context();
    const folder = await firehose(name, file);
    const load = { firehose: name, records: 'all' };
    const feed = await TestFeed.declare(stack, name, { load, ...settings });
    const seen = new Set();
    /** The files that were delivered since the last call, by name. */
    async function newFiles() {
      const ledger = ledgerOf(stack.services.store, name);
      await until('the outbox is empty', async () => (await ledger.refresh()).outbox.size === 0);
      const files = Object.entries(existsSync(folder) ? filesIn(folder) : {});
      return Object.fromEntries(files.filter(([path]) => !seen.has(path) && seen.add(path)));
    }
    const replay = (options = {}) => replayVersion(stack.services, name, options).then(() => feed.settle());
    return { feed, folder, load, replay, newFiles, sent: async () => Object.values(await newFiles()) };
  }

  it('is only for a firehose', () => {
    const load = { http: { create: 'POST https://cms.example.com/offers' }, records: 'all' };
    assert.match(feedSchema.safeParse({ key: 'id', load }).error.message, /only with firehose/);
  });

  it('sends each version whole and in its order, and again only if a replay changes it or reloads', async () => {
    const columns = { price: { from: 'eur', type: 'number' }, day: { type: 'date' } };
    const { feed, load, replay, sent } = await convert('whole', { columns });
    const text = 'sku,eur,day\nb,12345678901234567890.15,31/01/2027\na,1,\nb,2,\n';
    const expected = 'sku;price;day\nb;12345678901234567890.15;2027-01-31\na;1;\nb;2;\n';
    await feed.add(text, 'monday.csv');
    await feed.add(text, 'tuesday.csv');
    assert.deepEqual(await sent(), [expected, expected]);
    assert.equal((await replay()).sent, false);
    assert.deepEqual(await sent(), []);
    await replay({ reload: true });
    assert.deepEqual(await sent(), [expected]);
    await feed.configure({ load, sql: 'select sku as code from records' });
    await replay();
    assert.deepEqual(await sent(), ['code\nb\na\nb\n']);
  });

  it("gives the firehose the file's date, and the declared types", async () => {
    const columns = { n: { type: 'number' }, day: { type: 'date' }, at: { type: 'date' }, mixed: { type: 'date' } };
    const file = { path: 'typed/OUT_{date:YYYYMMDD}.parquet', extension: 'parquet', timezone: 'America/Lima' };
    const { feed, newFiles, folder } = await convert('typed', { columns }, file);
    const rows = ['1.5,2027-01-02,2027-01-02 10:30,2027-01-02,007', '2,,2027-01-03 11:00,2027-01-02 10:30,8'];
    await feed.add(['n,day,at,mixed,code', ...rows, ''].join('\n'), 'IN_20260131.csv');
    assert.deepEqual(Object.keys(await newFiles()), ['OUT_20260131.parquet']);
    const described = await withDuckDb({ folder: scratchFolder('duckdb') }, (db) =>
      db.runAndReadAll(`DESCRIBE FROM '${folder}/OUT_20260131.parquet'`),
    );
    assert.deepEqual(
      described.getRows().map(([name, type]) => `${String(name)} ${type.replace(/\(.*/, '')}`),
      ['n DECIMAL', 'day DATE', 'at TIMESTAMP', 'mixed VARCHAR', 'code VARCHAR'],
    );
  });

  it('sends nothing of a version with a bad row, an empty one, or one that the layout cannot hold', async () => {
    const { problemsOf, firehose } = context();
    const settings = { columns: { n: { type: 'number' } } };
    const { feed, replay, sent } = await convert('strict', settings, { encoding: 'windows-1252' });
    const held = await feed.add('city,n\nRome,1\nOslo,x\n');
    assert.match(held.outcome.failure.message, /not sent: 1 of 2 rows is bad/);
    assert.deepEqual([await sent(), await problemsOf('strict')], [[], ['load_held']]);
    await replay({ allowDeletions: true });
    assert.deepEqual(await sent(), ['city;n\nRome;1\n']);

    assert.equal((await feed.add('city,n\n')).outcome.failure.type, 'TooManyDeletions');
    const unfit = await feed.add('city,n\nBonn,1\nŁódź,2\n');
    assert.match(unfit.outcome.failure.message, /row 2.*"city".*Nothing was sent/is);
    assert.deepEqual(await sent(), []);
    await firehose('strict');
    await replay();
    assert.deepEqual([await sent(), await problemsOf('strict')], [['city;n\nBonn;1\nŁódź;2\n'], []]);
    await feed.add('city,n\n');
    assert.deepEqual([(await replay({ allowDeletions: true })).sent, await sent()], [false, []]);
  });

  it('keeps an unsent version a problem until it is sent, corrected or dismissed', async () => {
    const { stack, problemsOf } = context();
    const settings = { match: 'S_{date:YYYYMMDD}.csv', columns: { price: { type: 'number' } } };
    const file = { path: 'days/{date:DD}.csv', encoding: 'windows-1252' };
    const { feed, replay, newFiles } = await convert('days', settings, file);
    const [good, bad] = ['sku,price\n1,1\n', 'sku,price\n1,1\n2,abc\n'];
    const days = async () => Object.keys(await newFiles()).sort();
    const first = await feed.record(bad, 'S_20270101.csv');
    await feed.record('sku,price\nŁ,1\n', 'S_20270102.csv');
    const third = await feed.record(bad, 'S_20270103.csv');
    await feed.add(good, 'S_20270104.csv');
    assert.deepEqual([await days(), await problemsOf('days')], [['04.csv'], ['load_held', 'load_failed']]);
    const { gaps } = (await readStatus(stack.services)).feeds.find(({ name }) => name === 'days');
    assert.ok(gaps[0].failure.message.includes(`\`quayside replay days --at ${first} --allow-deletions\``));

    await replay({ at: first, allowDeletions: true });
    await feed.add('sku,price\nL,1\n', 'S_20270102.csv');
    assert.deepEqual([await days(), await problemsOf('days')], [['01.csv', '02.csv'], ['load_held']]);
    await dismissGaps(stack.services, 'days');
    // Its good rows equal the loaded version's.
    await replay({ at: third, rollBack: true, allowDeletions: true });
    assert.deepEqual([await days(), await problemsOf('days')], [['03.csv'], []]);
  });

  it('gives each file of changes or of added rows a file of its own, a late one too', async () => {
    const kinds = { added: { append: true }, changed: { key: 'id', deletes: false } };
    const check = async ([name, settings]) => {
      const { feed, replay, sent } = await convert(name, settings);
      await feed.record('id,v\n1,a\n', 'D_20270102.csv');
      await feed.record('id,v\n1,b\n2,b\n', 'D_20270103.csv');
      await feed.add('id,v\n1,late\n', 'D_20270101.csv');
      assert.deepEqual(await sent(), ['id;v\n1;a\n', 'id;v\n1;b\n2;b\n', 'id;v\n1;late\n']);
      await replay();
      assert.deepEqual(await sent(), []);
      await replay({ reload: true });
      assert.deepEqual(await sent(), ['id;v\n1;b\n2;b\n']);
    };
    await Promise.all(Object.entries(kinds).map(check));
  });

  it('sends the loaded version when it is switched on, and no version twice after a crash', async () => {
    const { services } = context().stack;
    const { feed, load, sent } = await convert('switched', { key: 'id', load: undefined });
    await feed.add('id\n2\n1\n');
    await feed.configure({ key: 'id', load });
    await new FeedJournal(services.store, 'switched').askToRetry(true);
    await feed.settle();
    assert.deepEqual(await sent(), ['id\n2\n1\n']);

    // What an attempt leaves if it dies after the firehose has taken the version.
    const at = await feed.record('id\n3\n2\n1\n');
    const step = { signal: new AbortController().signal, showProgress() {} };
    const dying = FeedWork.with(services, 'switched', step, (work) => {
      work.finish = work.noteFailure = () => Promise.reject(new Error('Killed.'));
      return transformVersion(work, at);
    });
    await assert.rejects(dying, /Killed/);
    assert.deepEqual(await sent(), ['id\n3\n2\n1\n']);
    assert.equal((await feed.settle()).at, at);
    assert.deepEqual([await sent(), await context().problemsOf('switched')], [[], []]);
  });
}
