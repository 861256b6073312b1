import assert from 'node:assert/strict';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { followFeeds } from '#dist/jobs/feed/follow.js';
import { dismissGaps, replayVersion } from '#dist/jobs/feed/operate.js';
import { getSource, removeSource } from '#dist/jobs/sources/stored-sources.js';
import { expireVersions } from '#dist/jobs/upkeep/expire-versions.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { countsOf, useShop } from './helpers.js';

const csv = (...rows) => `item,price\n${rows.map((row) => `${row}\n`).join('')}`;
const day = (number) => `PAY_2027010${number}.csv`;
const FILE_COLUMN = { file: { from: '$file.name' } };

describe('a feed with append', () => {
  const shop = useShop();
  const feedOf = (name, settings, postgres) => shop.feed(name, { key: undefined, append: true, ...settings }, postgres);
  const rowsIn = async (table, columns = 'item, price') => (await shop.rows(table, columns)).sort();
  const replay = async (feed, options = {}) => {
    await replayVersion(shop.stack.services, feed.name, options);
    return (await feed.run()).outcome;
  };

  it('adds equal rows of one file and of two days, late ones too, and no replay adds them again', async () => {
    const feed = await feedOf('sales', { columns: { price: { type: 'number' }, day: { from: '$file.date' } } });
    const first = await feed.add(csv('tea,2', 'tea,2'), day(2));
    for (const number of [3, 1]) await feed.add(csv('tea,2', 'tea,2'), day(number));
    for (const text of ['', csv()])
      assert.equal((await feed.add(text, `${text.length}_${day(4)}`)).outcome.failure, undefined);
    for (const options of [{}, { at: first.outcome.at }])
      assert.deepEqual(countsOf(await replay(feed, options)), { created: 0, updated: 0, deleted: 0 });
    await replay(feed, { reload: true });

    const expected = [1, 1, 2, 2, 3, 3].map((number) => `sales,${day(number)},2027-01-0${number},2`);
    assert.deepEqual(await rowsIn('sales', '_feed, _file, day, price'), expected);
    assert.deepEqual([first.created.length, await shop.kinds('sales')], [2, []]);
  });

  it('loads waiting files together, and gives each its own results, guards and refusals', async () => {
    await shop.postgres.query('CREATE TABLE backlog (item text, price int CHECK (price < 5), _file text)');
    const feed = await feedOf('backlog', { resent: 'replace' });
    const texts = [
      csv('a,1'),
      csv('b,7', 'b,1'),
      csv('c,1', 'c,8'),
      csv('d,1'),
      'item,price\ne,1',
      csv('f,1'),
      'item\ng\n',
      csv('h,1'),
    ];
    const times = [];
    for (const [place, text] of texts.entries()) times.push(await feed.record(text, day(place + 1)));
    await feed.run();
    const { turn, outcomes } = await new FeedJournal(shop.stack.services.store, 'backlog').refresh();
    assert.deepEqual(
      outcomes.map(({ at, created, refused, failure }) => [at, created, refused, failure?.type].join()),
      [
        '1,0,',
        '1,1,LoadRefused',
        '1,1,LoadRefused',
        '1,0,',
        '0,0,FileIncomplete',
        '1,2,LoadRefused',
        '0,0,TooManyDeletions',
        '1,2,LoadRefused',
      ].map((rest, place) => `${times[place]},${rest}`),
    );
    assert.equal(turn, 5);
    const { created, error } = await feed.results(times[2]);
    assert.deepEqual(
      [created, error.map(({ line, record }) => [line, record])],
      [[{ item: 'c', price: '1' }], [[3, { item: 'c', price: '8' }]]],
    );

    await feed.add(csv('c,2', 'c,3'), day(3));
    assert.deepEqual(await rowsIn('backlog'), ['a,1', 'b,1', 'c,2', 'c,3', 'd,1', 'f,1', 'h,1']);
    assert.match((await shop.problems('backlog')).load_failed, /refused 1 record/);
  });

  it('reads waiting files again with mended settings after their load has stopped', async () => {
    await shop.postgres.query('CREATE TABLE stopped (item text, cost int, _file text)');
    const feed = await feedOf('stopped', { columns: { price: { type: 'number' } } });
    for (const number of [1, 2, 3]) await feed.record(csv(`a,${number}`), day(number));
    assert.match((await feed.run()).outcome.failure.message, /no writable column for "price"/);
    assert.deepEqual(await feed.latest(), [{ item: 'a', price: 3 }]);
    await feedOf('stopped', { columns: { cost: { from: 'price' } } });
    await feed.run();
    await replay(feed, { reload: true });
    assert.deepEqual([await rowsIn('stopped', 'cost'), await shop.kinds('stopped')], [['1', '2', '3'], []]);
  });

  it('adds only the new rows of a file that grew, and all those of a fixed name that has no earlier one', async () => {
    const feed = await feedOf('growing', { columns: { line: { from: '$file.line' } } });
    const files = [['a,1'], ['a,1', 'a,1', 'b,2'], ['c,3'], ['d,4', 'c,3']];
    const created = [];
    for (const rows of files) created.push((await feed.add(csv(...rows), 'today.csv')).outcome.created);
    assert.deepEqual(created, [1, 2, 1, 1]);
    assert.deepEqual(await rowsIn('growing'), ['a,1', 'a,1', 'b,2', 'c,3', 'd,4']);
  });

  const doubtful = {
    'a busy day that has the rows of a quiet one in another order': [
      ['now.csv', 'p,1', 'q,1'],
      ['now.csv', 'q,1', 'r,1', 'p,1'],
    ],
    'a dated name with an addition': [['pay_20270101_v2.CSV', 'a,1', 'b,3']],
    'a correction': [[day(1), 'a,1', 'b,3']],
    'a dated name with only new rows': [[day(1), 'x,1', 'y,2']],
    'known bytes under a copy of the name': [['PAY_20270101 (1).csv', 'a,1', 'b,2']],
    'known bytes under a name with no date': [['payments.csv', 'a,1', 'b,2']],
    'a fixed name that goes back to an older file': [
      ['now.csv', 'p,1'],
      ['now.csv', 'q,1'],
      ['now.csv', 'p,1'],
    ],
  };
  for (const [place, [what, files]] of Object.entries(doubtful).entries())
    it(`holds ${what}, lets later files pass, and adds it once that is asked for`, async () => {
      const name = `doubtful_${place}`;
      const feed = await feedOf(name);
      await feed.record(csv('a,1', 'b,2'), day(1));
      for (const [file, ...rows] of files) await feed.record(csv(...rows), file);
      await feed.add(csv('z,9'), day(2));
      const rows = files.map(([, ...each]) => each);
      assert.deepEqual(await rowsIn(name), ['a,1', 'b,2', 'z,9', ...rows.slice(0, -1).flat()].sort());
      assert.match((await shop.problems(name)).load_held, /^FileResent: .*`resent: add`/);

      await feedOf(name, { resent: 'add' });
      for (let times = 0; times < 2; times++) await replay(feed);
      assert.deepEqual(
        [await rowsIn(name), await shop.kinds(name)],
        [['a,1', 'b,2', 'z,9', ...rows.flat()].sort(), []],
      );
    });

  it("adds a further part of a day, and replaces under a fixed name only what cannot be the next day's file", async () => {
    const feed = await feedOf('parts', { resent: 'replace' });
    await feed.add(csv('a,1'), day(1));
    await feed.add(csv('b,1'), 'PAY_20270101_2.csv');
    const hoursAgo = (hours) => Date.now() - hours * 3_600_000;
    await feed.record(csv('p,1', 'q,1'), 'now.csv', hoursAgo(24.1));
    await feed.record(csv('p,1', 'q,2'), 'now.csv', hoursAgo(24));
    const { outcome } = await feed.add(csv('p,1', 'r,1'), 'now.csv');
    assert.match(outcome.failure.message, /may be the next file/);
    assert.deepEqual(await rowsIn('parts'), ['a,1', 'b,1', 'p,1', 'q,2']);
  });

  it('takes a day that comes again with only its header as a correction, and an empty file as none', async () => {
    const feed = await feedOf('cancelled', { resent: 'replace' });
    for (const number of [1, 2]) await feed.add(csv(`a,${number}`), day(number));
    assert.equal((await feed.add('', day(1))).outcome.failure, undefined);
    assert.equal((await feed.add(csv(), day(1))).outcome.failure.type, 'TooManyDeletions');
    await replay(feed, { allowDeletions: true });
    await replay(feed, { reload: true });
    assert.deepEqual([await rowsIn('cancelled'), await shop.kinds('cancelled')], [['a,2'], []]);
  });

  it('refuses to ingest a file that lacks the date of `match`', async () => {
    const feed = await feedOf('dated', { match: 'PAY_{date:DDMMYYYY}.csv' });
    const { status, stderr } = await feed.ingest(csv('a,1'), 'pay-26oct.csv');
    assert.deepEqual(
      [status, /has no date in its name/.test(stderr), await shop.stack.keys('raw/dated/')],
      [2, true, []],
    );
  });

  it('reads all its files again with new settings', async () => {
    const feed = await feedOf('reread', { columns: { price: { type: 'number', decimal: ',' } } });
    for (const text of [csv('a,1.000'), csv('a,1.000', 'b,2.000')]) await feed.add(text, day(1));
    await feed.add(csv('c,3.000'), day(2));
    await feedOf('reread', { resent: 'replace', columns: { price: { type: 'number', decimal: '.' } } });
    await replay(feed, { all: true });
    assert.deepEqual([await rowsIn('reread'), await shop.kinds('reread')], [['a,1', 'b,2', 'c,3'], []]);
  });

  it('stops a renamed feed before it adds the files of its former name again', async () => {
    await (await feedOf('former', {}, { table: 'renamed' })).add(csv('a,1'), day(1));
    await removeSource(shop.stack.services.vault, 'former');
    const feed = await feedOf('renamed');
    const { message } = (await feed.add(csv('a,1'), day(1))).outcome.failure;
    assert.deepEqual(await rowsIn('renamed'), ['a,1']);
    await shop.postgres.query(`INSERT INTO quayside_progress VALUES ('former', 'public.another', '{}')`);
    await shop.postgres.query(`UPDATE renamed SET item = 'old'; ${/run: (DELETE.*)/.exec(message)[1]}`);
    assert.deepEqual(await shop.postgres.query(`SELECT target FROM quayside_progress WHERE feed = 'former'`), [
      { target: 'public.another' },
    ]);
    await feed.run();
    assert.deepEqual([await rowsIn('renamed'), await shop.kinds('renamed')], [['a,1', 'old,1'], []]);
  });

  it('does not take a file with another column for one with only new rows', async () => {
    const feed = await feedOf('reshaped');
    await feed.add(csv('a,1'), 'all.csv');
    const { outcome } = await feed.add('item,price,tax\na,1,0\nb,2,0\n', 'all.csv');
    assert.match(outcome.failure.message, /Its columns or the feed's settings have changed/);
  });

  it("replaces a file's own rows, and not equal ones of another file or of another feed's file of that name", async () => {
    const settings = { resent: 'replace', match: 'PAY_{date:YYYYMMDD}.csv' };
    const [acme, zeta] = await Promise.all(['acme', 'zeta'].map((name) => feedOf(name, settings, { table: 'pooled' })));
    for (const feed of [acme, zeta]) for (const number of [1, 2]) await feed.add(csv('a,1', 'b,2'), day(number));
    const { deleted, created } = await acme.add(csv('a,1', 'b,3', 'b,3'), day(1));
    assert.deepEqual([deleted.length, created.length], [2, 3]);
    await acme.add(csv('a,1', 'b,3', 'b,3'), 'PAY_20270101_renamed.csv');
    await replay(zeta, { reload: true });
    const replaced = ['a,1', 'b,3', 'b,3'].map((row) => `acme,1_renamed.csv,${row}`);
    const others = ['acme,2.csv', 'zeta,1.csv', 'zeta,2.csv'].flatMap((file) => [`${file},a,1`, `${file},b,2`]);
    assert.deepEqual(await rowsIn('pooled', '_feed, substr(_file, 12), item, price'), [...replaced, ...others]);
  });

  it('holds a correction that has bad rows or has shrunk, and one that could remove other files of its name', async () => {
    const feed = await feedOf('careful', { resent: 'replace', columns: { price: { type: 'number' } } });
    const many = Array.from({ length: 10 }, (_, number) => `a,${number}`);
    const whyHeld = async (rows, name) => (await feed.add(csv(...rows), name)).outcome.failure?.message;
    await feed.add(csv(...many), day(1));
    assert.match(await whyHeld([...many.slice(1), 'a,none'], day(1)), /but it has 1 bad row/);
    assert.match(await whyHeld(['a,1'], day(1)), /would delete 9 of 10 records/);
    await replay(feed, { allowDeletions: true });
    assert.deepEqual([await rowsIn('careful'), await shop.kinds('careful')], [['a,1'], []]);

    await feed.add(csv('p,1'), 'now.csv');
    assert.match(await whyHeld(['q,1', 'r,1'], 'now.csv'), /may be the next file and not a correction/);
    await feedOf('careful', { columns: { price: { type: 'number' } } });
    await replay(feed);
    await feedOf('careful', { resent: 'replace', columns: { price: { type: 'number' } } });
    assert.match(await whyHeld(['q,1', 'r,2'], 'now.csv'), /rows of 2 files with that name/);
    assert.deepEqual(await rowsIn('careful'), ['a,1', 'p,1', 'q,1', 'r,1']);
  });

  it("replaces and reloads in a user's table only once each row tells its file", async () => {
    await shop.postgres.query('CREATE TABLE theirs (id serial PRIMARY KEY, item text, price numeric)');
    const feed = await feedOf('theirs', { resent: 'replace' });
    await feed.add(csv('a,1'), day(1));
    const sinceMs = Date.now();
    await replay(feed, { reload: true });
    const [refusal] = await followFeeds(shop.stack.services, ['theirs'], sinceMs);
    assert.match(refusal.failure.message, /may already have some of them/);
    assert.match(
      (await feed.add(csv('a,2'), day(1))).outcome.failure.message,
      /does not say which file each row came from/,
    );

    await shop.postgres.query('ALTER TABLE theirs ADD file text');
    await feedOf('theirs', { resent: 'replace', columns: FILE_COLUMN });
    assert.match((await replay(feed)).failure.message, /have no value in "file"/);
    assert.deepEqual(await rowsIn('theirs'), ['a,1']);
    await shop.postgres.query("UPDATE theirs SET file = 'mistyped.csv'");
    assert.match(
      (await feed.run()).outcome.failure.message,
      /"mistyped.csv" in "file", which is none of the feed's files/,
    );
    await shop.postgres.query(`UPDATE theirs SET file = '${day(1)}'`);
    await feed.add(csv('a,2'), day(2));
    await replay(feed, { reload: true });
    assert.deepEqual(
      [await rowsIn('theirs', 'file, price'), await shop.kinds('theirs')],
      [[`${day(1)},2`, `${day(2)},2`], []],
    );
  });

  it('goes on past unreadable files and bad rows, which stay problems until one replay loads them all', async () => {
    const feed = await feedOf('mended', { columns: { price: { type: 'number', required: true } } });
    const latin = Buffer.from(csv('café,1'), 'latin1');
    for (const name of [day(1), day(2), 'now.csv'])
      await feed.record(Buffer.concat([latin, Buffer.from(`${name},1\n`)]), name);
    await feed.record(Buffer.from(csv('thé,1'), 'latin1'), 'now.csv');
    await feed.record(csv('a,1', 'b,'), day(3));
    assert.equal((await feed.add(csv('c,3'), day(4))).outcome.failure, undefined);
    assert.deepEqual(
      [await rowsIn('mended'), await shop.kinds('mended')],
      [
        ['a,1', 'c,3'],
        ['load_incomplete', 'load_failed'],
      ],
    );

    await feedOf('mended', { encoding: 'latin1', columns: { price: { type: 'number' } } });
    await replay(feed);
    const expected = [
      `${day(1)},1`,
      `${day(2)},1`,
      'a,1',
      'b,',
      'c,3',
      'café,1',
      'café,1',
      'café,1',
      'now.csv,1',
      'thé,1',
    ];
    assert.deepEqual([await rowsIn('mended'), await shop.kinds('mended')], [expected, []]);
  });

  it('tries refused rows again with their own file, and forgets those of a file that is replaced', async () => {
    await shop.postgres.query(
      'CREATE TABLE picky (item text, price int CONSTRAINT small CHECK (price < 5), _file text)',
    );
    const feed = await feedOf('picky', { resent: 'replace' });
    await feed.add(csv('a,1', 'a,7', 'a,7'), day(1));
    assert.equal((await feed.add(csv('b,1', 'b,8'), day(2))).outcome.refused, 3);
    assert.equal((await feed.add(csv('b,1', 'b,4'), day(2))).outcome.refused, 2);
    await shop.postgres.query('ALTER TABLE picky DROP CONSTRAINT small');
    await feed.run();
    const expected = [`${day(1)},1`, `${day(1)},7`, `${day(1)},7`, `${day(2)},1`, `${day(2)},4`];
    assert.deepEqual([await rowsIn('picky', '_file, price'), await shop.kinds('picky')], [expected, []]);
  });

  it('with a key, refuses a key that another file has, and a correction changes only its own rows', async () => {
    const feed = await feedOf('keyed', { key: 'item', resent: 'replace' });
    await feed.add(csv('a,1', 'b,1', 'c,1'), day(1));
    assert.equal((await feed.add(csv('c,2', 'd,2', 'a,2'), day(2))).outcome.refused, 2);
    const { outcome } = await feed.add(csv('a,1', 'b,5'), day(1));
    assert.deepEqual(countsOf(outcome), { created: 1, updated: 1, deleted: 1 });
    await dismissGaps(shop.stack.services, 'keyed');
    await feed.add(csv('c,2', 'd,3'), day(2));
    await replay(feed, { reload: true });
    assert.deepEqual([await rowsIn('keyed'), await shop.kinds('keyed')], [['a,1', 'b,5', 'c,2', 'd,3'], []]);
  });

  it('sends each row once to a new target, to a table under another spelling, and to one that was dropped', async () => {
    const feed = await feedOf('moving', { load: undefined });
    await feed.add(csv('a,1', 'a,1'), day(1));
    const rows = ['a,1', 'a,1'];
    for (const [place, table] of ['moving', 'public.moving', 'elsewhere', 'moving'].entries()) {
      await feedOf('moving', {}, { table });
      await feed.add(csv(`b,${place}`), day(place + 2));
      assert.deepEqual(await rowsIn(table), (rows.push(`b,${place}`), rows));
    }
    await shop.postgres.query('DROP TABLE moving');
    assert.equal((await feed.add(csv('c,1'), day(9))).outcome.failure.type, 'TargetEmptied');
    await replay(feed, { reload: true });
    assert.deepEqual([await rowsIn('moving'), await shop.kinds('moving')], [[...rows, 'c,1'], []]);
  });

  it('keeps the rows that retention has removed from history through a reload, and says so', async () => {
    const { store, vault } = shop.stack.services;
    const feed = await feedOf('expired', { resent: 'replace' });
    for (const number of [1, 2]) await feed.add(csv(`a,${number}`), day(number));
    await expireVersions(store, { ...(await getSource(vault, 'expired')), retention: 1 }, Date.now() + 86_400_000);
    assert.equal((await feed.add(csv('a,1'), day(1))).outcome.failure, undefined);
    assert.match(
      (await feed.add(csv('a,3'), day(1))).outcome.failure.message,
      /retention has removed the earlier file/,
    );
    await dismissGaps(shop.stack.services, 'expired');
    await feed.add(csv('a,4'), day(4));
    await replay(feed, { reload: true });
    assert.match((await shop.problems('expired')).load_incomplete, /rows of 1 file from history.*PAY_20270101/);
    assert.deepEqual(await rowsIn('expired'), ['a,1', 'a,2', 'a,4']);
  });

  it('keeps the file that a feed had loaded when it is changed to append, and does not change back', async () => {
    const feed = await shop.feed('changed', { key: 'item' });
    await feed.add(csv('a,1'), day(1));
    await feedOf('changed', { key: 'item' });
    await feed.add(csv('b,2'), day(2));
    assert.equal((await feed.add(csv('a,1', 'c,3'), day(1))).outcome.created, 1);
    await shop.feed('changed', { key: 'item' });
    assert.match((await feed.add(csv('d,4'), day(3))).outcome.failure.message, /Change the setting back/);
    assert.deepEqual(await rowsIn('changed'), ['a,1', 'b,2', 'c,3']);
  });

  it('gives equal rows their own idempotency keys at an API', async () => {
    const api = await RecordApi.start('item');
    api.intercept = () => 201;
    try {
      const feed = await feedOf('posted', { load: { http: { create: api.settings.create } } });
      for (const number of [1, 2]) await feed.add(csv('a,1', 'a,1'), day(number));
      assert.equal(new Set(api.requests.map(({ headers }) => headers['idempotency-key'])).size, 4);
    } finally {
      await api.stop();
    }
  });
});
