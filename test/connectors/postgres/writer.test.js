import assert from 'node:assert/strict';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { batchPrefix } from '#dist/formats/diff/change.js';
import fc from 'fast-check';
import { PostgresWriter } from '#dist/connectors/postgres/writer.js';
import { withEnvironment } from '#dist/test/support/own-environment.js';
import { PrivateAuthority } from '#dist/test/support/private-authority.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { scratchFolder } from '#dist/test/support/scratch.js';
import { until } from '#dist/test/support/wait.js';

describe('the PostgreSQL target', () => {
  let postgres;
  before(async () => (postgres = await Postgres.start()));
  after(() => postgres.stop());

  /** Sends each list of records as a batch, and resolves to the answers. New records are copied, and others upserted. */
  async function send(table, batches, { before = '', confirmTurn = async () => {}, url = postgres.url } = {}) {
    const names = [...new Set(batches.flat().flatMap(Object.keys))];
    const settings = { connection_string: url, table };
    const holdings = async () => ({ records: [], unapplied: [] });
    const target = new PostgresWriter(settings, { key: ['id'] }, { feed: table, names, confirmTurn, holdings });
    const answers = [];
    try {
      for (const records of batches) {
        const batch = records.map((record) => ({ before, after: JSON.stringify(record) }));
        await target.send(batch);
        answers.push(batch.map(({ answer }) => answer));
      }
    } finally {
      await target.close();
    }
    return answers.flat();
  }
  const numbered = (count, rest) => Array.from({ length: count }, (_, id) => ({ id, ...rest }));

  describe('under append', () => {
    /** Sends one batch as an attempt that knows of no earlier one, and resolves to the answers. */
    async function append(table, records, { id = 'one', turn = 1, url = postgres.url } = {}) {
      const context = {
        feed: table,
        id,
        names: ['n'],
        append: { turn, filesToClear: [] },
        confirmTurn: async () => {},
      };
      const target = new PostgresWriter({ connection_string: url, table }, { append: true }, context);
      const key = batchPrefix({ name: 'a.csv', id });
      const batch = records.map((record, number) => ({
        number,
        key: key + number,
        before: '',
        after: JSON.stringify(record),
      }));
      await target.send(batch).finally(() => target.close());
      return batch.map(({ answer }) => answer === true);
    }
    const valuesIn = async (table) => (await postgres.query(`SELECT n FROM ${table}`)).map(({ n }) => n);

    it('applies a batch that is sent twice only once, and gives the same answers', async () => {
      await postgres.query('CREATE TABLE twice (n int)');
      const records = [{ n: 1 }, { n: 'x' }, { n: 1 }];
      for (let times = 0; times < 2; times++) assert.deepEqual(await append('twice', records), [true, false, true]);
      assert.deepEqual(await valuesIn('twice'), [1, 1]);
      await postgres.query('TRUNCATE twice');
      await append('twice', records);
      await append('twice', [{ n: 1 }], { id: 'two', turn: 2 });
      assert.deepEqual(await valuesIn('twice'), [1, 1, 1]);
    });

    it('stops if the table has a later load than the bucket knows', async () => {
      await append('ahead', [{ n: 'a' }], { id: 'five', turn: 5 });
      const unknown = [
        { id: 'three', turn: 3 },
        { id: 'other', turn: 5 },
        { id: 'five', turn: 5 },
      ];
      for (const load of unknown)
        await assert.rejects(append('ahead', [{ n: 'a' }, { n: 'b' }], load), /would be added twice/);
      assert.deepEqual(await valuesIn('ahead'), ['a']);
    });

    it('gives a user who may create nothing the statements that an administrator must run', async () => {
      await postgres.query(`CREATE SCHEMA books; CREATE TABLE books.sales (n int); CREATE USER clerk PASSWORD 'ledger-1';
        GRANT USAGE ON SCHEMA books TO clerk; GRANT SELECT, INSERT ON books.sales TO clerk`);
      const url = Object.assign(new URL(postgres.url), { username: 'clerk', password: 'ledger-1' }).href;
      const { message } = await append('books.sales', [{ n: 1 }], { url }).catch((error) => error);
      await postgres.query(/run: (CREATE TABLE.*)/.exec(message)[1]);
      assert.deepEqual(
        [await append('books.sales', [{ n: 1 }], { url }), await valuesIn('books.sales')],
        [[true], [1]],
      );
    });
  });

  it('commits a batch only once the answers to the one before are recorded', async () => {
    const context = { feed: 'recorded', names: ['id'], confirmTurn: async () => {} };
    const target = new PostgresWriter({ connection_string: postgres.url, table: 'recorded' }, { key: ['id'] }, context);
    const batchOf = (id) => [{ before: '', after: JSON.stringify({ id }) }];
    const isCopied = async () =>
      (
        await postgres.query(
          "SELECT FROM pg_stat_activity WHERE state = 'idle in transaction' AND query ^@ 'COPY recorded'",
        )
      ).length;
    const recording = target
      .send(batchOf(1))
      .then(() => until('the second batch is copied', isCopied))
      .then(() => Promise.reject(new Error('the bucket is down')));
    await assert.rejects(
      target.send(batchOf(2), recording).finally(() => target.close()),
      /the bucket is down/,
    );
    assert.deepEqual(await postgres.query('SELECT id FROM recorded'), [{ id: '1' }]);
  });

  it('stores the same values by COPY as by an upsert', async () => {
    const pieces = ['\\', 'N', '.', '\t', '\n', '\r', '\b', '"', 'é', '😀', 'null', ' ', '\u2028', 'x41'];
    const text = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 5 });
    const value = fc.oneof(text, text, fc.integer(), fc.boolean(), fc.constant(null), fc.array(text, { maxLength: 2 }));
    const record = fc.record(
      { 'a.(b': value, j: value, n: fc.constantFrom('', '1.50', 2, null) },
      { requiredKeys: [] },
    );
    const records = fc.sample(record, { seed: 3, numRuns: 600 }).map((rest, id) => ({ id, ...rest }));
    await postgres.query(`
      CREATE DOMAIN document AS jsonb;
      CREATE TABLE copied (id int PRIMARY KEY, "a.(b" text, j document, n numeric, how text DEFAULT left(current_query(), 4));
      CREATE TABLE upserted (LIKE copied INCLUDING ALL)`);
    const odd = [{ id: 600, 'a.(b': '\u0001 C:\\users' }];
    await send('copied', [records, odd]);
    await send('upserted', [records, odd], { before: '{}' });

    const [copied, upserted] = await Promise.all(
      ['copied', 'upserted'].map((table) => postgres.query(`SELECT * FROM ${table} ORDER BY id`)),
    );
    assert.deepEqual([copied[0].how, copied[600].how, upserted[0].how], ['COPY', 'INSE', 'INSE']);
    const expected = [...records, ...odd].map(({ id, 'a.(b': a = null, j = null, n }) => ({
      id,
      'a.(b': a === null || typeof a === 'string' ? a : JSON.stringify(a),
      j: j === '' ? null : j,
      n: n ? String(n) : null,
    }));
    for (const rows of [copied, upserted])
      assert.deepEqual(
        rows.map(({ how: _how, ...row }) => row),
        expected,
      );
  });

  describe('with a table that is not there yet', () => {
    const settings = { key: ['id'], columns: { n: { type: 'number' }, day: { type: 'date' } } };
    const names = ['é"', 'id', 'n', 'day', 'note'];
    const writerOf = (table, confirmTurn = async () => {}) =>
      new PostgresWriter({ connection_string: postgres.url, table }, settings, { feed: table, names, confirmTurn });
    const exists = async (table) => (await postgres.query(`SELECT to_regclass('${table}') AS id`))[0].id !== null;
    function fill(target, records) {
      const path = join(scratchFolder('fill'), 'records.json');
      writeFileSync(path, `[\n${records.map((record) => JSON.stringify(record)).join(',\n')}\n]\n`);
      return target.fill({ path, count: records.length });
    }

    it('makes the same table at once as in batches', async () => {
      const pieces = [
        '\\',
        'u',
        'N',
        '.',
        '\t',
        '\n',
        '\r',
        '"',
        ',',
        '}',
        'é',
        '😀',
        'null',
        ',"n":',
        'long'.repeat(999),
      ];
      const text = fc.string({ unit: fc.constantFrom(...pieces), maxLength: 5 });
      const value = fc.oneof(
        text,
        text,
        text,
        fc.double(),
        fc.boolean(),
        fc.constant(null),
        fc.array(text, { maxLength: 1 }),
      );
      const day = fc.constantFrom('', null, '2027-01-05', '2027-01-05T00:30:00+01:00');
      const values = fc.tuple(value, fc.constantFrom('', '1.50', -2, null), day, value, fc.nat(20));
      const records = fc.sample(values, { seed: 5, numRuns: 1000 }).map(([first, n, day, note, lacking], id) => {
        const record = { 'é"': first, id: id % 2 ? id : `k${id}`, n, day, note };
        if (lacking !== 1) delete record[names[lacking]];
        return record;
      });
      const [atOnce, inBatches] = [writerOf('at_once'), writerOf('in_batches')];
      assert.equal(await fill(atOnce, records).finally(() => atOnce.close()), true);
      const batch = records.map((record) => ({ before: '{}', after: JSON.stringify(record) }));
      await inBatches.send(batch).finally(() => inBatches.close());
      const contentOf = async (table) => ({
        rows: await postgres.query(`SELECT * FROM ${table} ORDER BY id`),
        rules: await postgres.query(
          `SELECT pg_get_constraintdef(oid) FROM pg_constraint WHERE conrelid = '${table}'::regclass ORDER BY 1`,
        ),
      });
      assert.deepEqual(await contentOf('at_once'), await contentOf('in_batches'));
    });

    it('leaves the load to the batches if a record does not fit, or the table is there', async () => {
      const target = writerOf('unfit');
      const good = { 'é"': '', id: 'a', n: 1, day: '', note: '' };
      try {
        for (const bad of [{ id: 'a' }, { id: 'b', n: 'many' }, { id: 'b', note: '\u0001' }])
          assert.deepEqual([await fill(target, [good, { ...good, ...bad }]), await exists('unfit')], [false, false]);
        await target.send([{ before: '', after: JSON.stringify(good) }]);
        assert.equal(await fill(target, [{ id: 'c' }]), false);
      } finally {
        await target.close();
      }
      assert.deepEqual(await postgres.query('SELECT id FROM unfit'), [{ id: 'a' }]);
    });

    it('leaves no table if another attempt has taken over meanwhile', async () => {
      const target = writerOf('overtaken', async (ageMs) => assert.ok(ageMs > 0, 'taken over'));
      await assert.rejects(
        fill(target, [{ id: 'a' }]).finally(() => target.close()),
        /taken over/,
      );
      assert.equal(await exists('overtaken'), false);
    });
  });

  it('refuses a date whose day and month it would have to guess', async () => {
    await postgres.query('CREATE TABLE dated (id int PRIMARY KEY, day date)');
    const days = ['2027-02-01', '1 Feb 2027', '01/02/2027', '01/02/27', '01-Feb-27'];
    const answers = await send('dated', [days.map((day, id) => ({ id, day }))]);
    assert.match(answers[3], /01\/02\/27 is ambiguous/);
    assert.deepEqual(await postgres.query('SELECT id, day::text FROM dated ORDER BY id'), [
      { id: 0, day: '2027-02-01' },
      { id: 1, day: '2027-02-01' },
    ]);
  });

  it('fills an array column from a list', async () => {
    await postgres.query('CREATE TABLE lists (id int PRIMARY KEY, tags text[])');
    await send('lists', [[{ id: 1, tags: ['a,b', 'c'] }]]);
    assert.deepEqual(await postgres.query('TABLE lists'), [{ id: 1, tags: ['a,b', 'c'] }]);
  });

  it('finds the bad rows of a long COPY, and takes new records that the table already holds', async () => {
    await postgres.query('CREATE TABLE long (id int PRIMARY KEY, n int, v text)');
    const records = numbered(2_000, { n: 1, v: 'x'.repeat(5_000) });
    [records[1].n, records[1_500].v] = ['many', '\0'];
    const answers = await send('long', [records.slice(0, 1_400), records.slice(1_400), numbered(10, { n: 2 })]);
    assert.deepEqual(
      answers.flatMap((answer, index) => (answer === true ? [] : index)),
      [1, 1_500],
    );
    assert.deepEqual(await postgres.query('SELECT n, count(*)::int FROM long GROUP BY n ORDER BY n'), [
      { n: 1, count: 1_989 },
      { n: 2, count: 10 },
    ]);
  });

  it("trusts the server's certificate only with its authority in NODE_EXTRA_CA_CERTS", async () => {
    const authority = new PrivateAuthority();
    const front = await authority.front(postgres.port);
    const [host, port] = front.address.split(':');
    // PostgreSQL's clients ask before they start TLS.
    const greeter = createServer((near) =>
      near
        .on('error', () => {})
        .once('data', () => {
          near.write('S');
          pipeline(near, connect(port, host), near, () => {});
        }),
    );
    await once(greeter.listen(0, host), 'listening');
    const url = `${postgres.url.replace(/@[^/]*/, `@${host}:${greeter.address().port}`)}?sslmode=verify-full`;
    const sendWith = (env) => withEnvironment(env, () => send('secure', [numbered(1)], { url }));
    try {
      await assert.rejects(sendWith({}), {
        type: 'CertificateNotTrusted',
        message: /sslrootcert.*NODE_EXTRA_CA_CERTS/,
      });
      await sendWith({ NODE_EXTRA_CA_CERTS: authority.file });
      assert.equal((await postgres.query('SELECT * FROM secure')).length, 1);
    } finally {
      greeter.close();
      front.stop();
    }
  });

  it('takes a connection that is lost during a COPY for an outage, and a missing certificate for none', async () => {
    await postgres.query(
      'CREATE TABLE cut (id int PRIMARY KEY CHECK (id < 5 OR pg_terminate_backend(pg_backend_pid())), v text)',
    );
    await assert.rejects(send('cut', [numbered(2_000, { v: 'x'.repeat(5_000) })]), { type: 'NetworkError' });
    await assert.rejects(send('cut', [numbered(1)], { url: `${postgres.url}?sslrootcert=missing.pem` }), {
      type: 'LoadRefused',
      message: /missing\.pem/,
    });
    assert.deepEqual(await postgres.query('TABLE cut'), []);
  });

  it('writes nothing to a table with no unique key, or once another attempt has taken over', async () => {
    await postgres.query('CREATE TABLE keyless (id int); CREATE TABLE taken (id int PRIMARY KEY)');
    await assert.rejects(send('keyless', [numbered(3)]), { type: 'LoadRefused', message: /a primary key/ });
    const confirmTurn = () => Promise.reject(new Error('overtaken'));
    await assert.rejects(send('taken', [numbered(3)], { confirmTurn }), /overtaken/);
    assert.deepEqual(await postgres.query('TABLE keyless UNION TABLE taken'), []);
  });
});
