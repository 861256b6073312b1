import assert from 'node:assert/strict';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';
import { pipeline } from 'node:stream';
import fc from 'fast-check';
import { boundAt } from '#dist/connectors/sql/bounds.js';
import { sql } from '#dist/connectors/sql/connector.js';
import { JsonRows } from '#dist/connectors/sql/json-rows.js';
import { dialectOf, sqlSchema } from '#dist/connectors/sql/schema.js';
import { MariaDb } from '#dist/test/support/mariadb.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { urlAs } from './dialects.js';

const MINUTE_MS = 60_000;

const readingWith = (signal = new AbortController().signal) => ({
  signal,
  timezone: 'UTC',
  guardLogin: (_login, logIn) => logIn(),
  lastRun: async () => undefined,
});

async function withDatabase(settings, work) {
  const parsed = sqlSchema.parse({ query: 'select 1', ...settings });
  const database = (await import(`#dist/connectors/sql/${dialectOf(parsed.connection_string)}.js`)).databaseOf(parsed);
  try {
    await database.open();
    return await work(database);
  } finally {
    await database.close();
  }
}

/** The connector alone, against a real server. `serverOf` gives that server once the tests run. */
export function readsFrom(dialect, serverOf) {
  const isPostgres = dialect.name === 'PostgreSQL';
  const inputOf = (query, settings) =>
    sql.inputOf(sqlSchema.parse({ connection_string: serverOf().url, query, ...settings }), {});

  async function read(query, { mostRows = Infinity, signal, ...settings } = {}) {
    const rows = await inputOf(query, settings).preview(readingWith(signal), mostRows);
    const chunks = [];
    for await (const chunk of rows.open()) chunks.push(chunk);
    return { ...rows, lines: Buffer.concat(chunks).toString().split('\n').slice(0, -1) };
  }
  const isRunning = async (text) => (await serverOf().query(dialect.running)).some((row) => row.text.includes(text));

  it('gives each type its exact value', async () => {
    const common = [
      ['bigint', '-9223372036854775808', '-9223372036854775808', 'integer'],
      ['bigint', '4294967295', '4294967295', 'integer'],
      ['smallint', '-7', '-7', 'integer'],
      ['int', 'null', 'null', 'integer'],
      [
        'decimal(38,10)',
        '1234567890123456789012345678.0123456780',
        '1234567890123456789012345678.0123456780',
        { kind: 'decimal', precision: 38, scale: 10 },
      ],
      ['double precision', '0.30000000000000004', '0.30000000000000004', 'float'],
      ['double precision', '-1.5e-7', '-0.00000015', 'float'],
      ['double precision', '1e22', '10000000000000000000000', 'float'],
      ['double precision', '1e300', '1e+300', 'float'],
      ['float4', '0.00001', '0.00001', 'float'],
      ['float4', '12345679', '12345679', 'float'],
      ['float4', '0.1', '0.1', 'float'],
      ['text', "''", '""', 'text'],
      ['date', "'0987-01-02'", '"0987-01-02"', 'date'],
      ['time(6)', "'10:00:00.5'", '"10:00:00.5"', 'time'],
      ['time', "'00:00:00'", '"00:00:00"', 'time'],
      [dialect.unzoned, "'2027-01-02 10:00:00.000120'", '"2027-01-02T10:00:00.00012"', 'timestamp'],
      [dialect.unzoned, "'2027-01-02'", '"2027-01-02T00:00:00"', 'timestamp'],
    ];
    const own = isPostgres
      ? [
          ['timestamptz', "'2026-10-25 00:30Z'", '"2026-10-25T02:30:00+02:00"', 'instant'],
          ['timestamptz', "'2026-10-25 01:30Z'", '"2026-10-25T02:30:00+01:00"', 'instant'],
          ['timestamptz', "'1800-01-01 00:00:00.25Z'", '"1800-01-01T00:00:00.25Z"', 'instant'],
          ['money', '-1234.5', '-1234.50', { kind: 'decimal', precision: 19, scale: 2 }],
          ['money[]', "'{0.05,1000}'", '[0.05,1000.00]', 'json'],
          ['boolean', 'false', 'false', 'boolean'],
          ['numeric', "'NaN'", '"NaN"', 'decimal'],
          ['float8', "'-Infinity'", '"-Infinity"', 'float'],
          ['bytea', "'\\x00ff10'", '"AP8Q"', 'binary'],
          ['json', `'{ "a b":\n[1.10, "\\" ]"] }'`, '{"a b":[1.10,"\\" ]"]}', 'json'],
          ['text[]', `array['à,"b\\', null, 'NULL', '']`, '["à,\\"b\\\\",null,"NULL",""]', 'json'],
          ['int8[]', "'[0:1][1:1]={{9007199254740993},{2}}'", '[[9007199254740993],[2]]', 'json'],
          ['timestamp[]', `'{"2027-01-02 10:00"}'`, '["2027-01-02T10:00:00"]', 'json'],
          ['interval', "'1 day'", '"1 day"', 'text'],
        ]
      : [
          [
            'bigint unsigned',
            '18446744073709551615',
            '18446744073709551615',
            { kind: 'decimal', precision: 20, scale: 0 },
          ],
          ['decimal(6,2) zerofill', '0.5', '"0000.50"', 'text'],
          ['int(8) zerofill', '123', '"00000123"', 'text'],
          ['bigint(3) zerofill', '18446744073709551615', '"18446744073709551615"', 'text'],
          ['mediumint', '-8388608', '-8388608', 'integer'],
          ['int unsigned', '4294967295', '4294967295', 'integer'],
          ['year', '2027', '2027', 'integer'],
          ['bit(9)', '257', '257', 'integer'],
          ['blob', "x'00ff10'", '"AP8Q"', 'binary'],
          ['text character set latin1', "'à€'", '"à€"', 'text'],
          ['text collate utf8mb4_bin', "'à'", '"à"', 'text'],
          ["enum('a','b')", "'b'", '"b"', 'text'],
          ['timestamp null', "'2027-01-02 10:00'", '"2027-01-02T10:00:00+01:00"', 'instant'],
          ['timestamp null', 'null', 'null', 'instant'],
        ];
    const cases = [...common, ...own];
    await serverOf().query(`create table typed (${cases.map(([type], at) => `c${at} ${type}`).join()});
      insert into typed values (${cases.map(([, literal]) => literal).join()})`);
    const { lines, types } = await read('select * from typed');
    assert.deepEqual(lines, [`{${cases.map(([, , json], at) => `"c${at}":${json}`).join()}}`]);
    assert.deepEqual(
      types,
      cases.map(([, , , type]) => (type.kind ? type : { kind: type })),
    );
  });

  it('gives an instant its offset in the repeated hour too, and keeps the order', async () => {
    await serverOf().query(`${dialect.useUtc}; create table instants (n int, at ${dialect.zoned});
      insert into instants values (1, '2026-10-25 00:30:00.5'), (2, '2026-10-25 01:30:00.5')`);
    const [summer, winter] = ['2026-10-25T02:30:00.5+02:00', '2026-10-25T02:30:00.5+01:00'];
    const cases = [
      ['select at, n + 1 from instants where at >= :from and at < :to order by n desc; -- end', [winter, summer]],
      [`select at, concat(n, '?.${'x'.repeat(300)}'), -n as m from instants order by m`, [winter, summer]],
      ['(select at from instants order by n desc)', [winter, summer]],
      ['with i as (select * from instants) select at from i order by n limit 5', [summer, winter]],
      ['select at, n from instants where n = 1 union select at, n from instants order by n desc', [winter, summer]],
      ['select at from instants where n = 2', ['2026-10-25T01:30:00.5+00:00'], 'UTC'],
    ];
    for (const [query, expected, timezone] of cases) {
      const { lines } = await read(query, { timezone });
      assert.deepEqual(
        lines.map((line) => JSON.parse(line).at),
        expected,
        query,
      );
    }
  });

  it('keeps any text, also in rows that span many packets', async () => {
    const text = fc.string({
      unit: fc.oneof(fc.constantFrom('"', '\\', '\n', '\x01'), fc.string({ unit: 'grapheme', maxLength: 1 })),
    });
    const texts = [...fc.sample(text, { seed: 17, numRuns: 200 }), 'é"'.repeat(100), '\x02😀'.repeat(300_000)];
    const decode = (hex) => (isPostgres ? `convert_from('\\x${hex}', 'UTF8')` : `x'${hex}'`);
    await serverOf().query(`create table texts (n int, t ${isPostgres ? 'text' : 'longtext'});
      insert into texts values ${texts.map((one, n) => `(${n}, ${decode(Buffer.from(one).toString('hex'))})`).join()}`);
    const { lines } = await read('select t from texts order by n');
    assert.deepEqual(
      lines.map((line) => JSON.parse(line).t),
      texts,
    );
  });

  it('names the row and the column of a value that no file can hold', async () => {
    await serverOf().query(
      isPostgres
        ? 'select'
        : "set sql_mode = ''; create table zeros as select cast('0000-00-00' as date) z, cast('2027-00-05' as date) m",
    );
    const values = isPostgres
      ? [
          "'infinity'::date",
          "'-infinity'::timestamptz",
          "'0044-03-15 BC'::date",
          "'12027-01-01'::timestamp",
          "'24:00'::time",
          "(repeat('[', 64) || repeat(']', 64))::json",
        ]
      : ['(select z from zeros)', '(select m from zeros)', "time '25:00:00'", "time '-01:00:00'"];
    for (const value of values)
      await assert.rejects(
        read(`select 1 as a, ${value} as odd`),
        { type: 'BadData', message: /^Row 1 .* column "odd"/ },
        value,
      );
    await assert.rejects(read("select repeat('x', 16000001) as big"), { type: 'BadData', message: /more than 16 MB/ });
    await assert.rejects(read('select 1 as a, 2 as a'), { type: 'BadConfiguration', message: /two columns named "a"/ });
  });

  if (isPostgres)
    it('refuses bytes that are not text, and quotes no value in an error', async () => {
      await serverOf().query("create database raw encoding 'SQL_ASCII' template template0");
      const connection_string = serverOf().url.replace(/postgres$/, 'raw');
      await assert.rejects(read('select chr(224) as t', { connection_string }), {
        type: 'BadData',
        message: /encoding/,
      });
      await assert.rejects(
        read("select ('secret' || n)::int from generate_series(1, 2) n"),
        ({ type, message }) => type === 'BadData' && !message.includes('secret'),
      );
    });

  it('binds :from and :to, and leaves strings, comments and casts alone', async () => {
    const odd = isPostgres
      ? `$x$ :to $x$ || E'\\' :to' as b, (:to - interval '1 day')::date < :to::date as c /* /* :to */ ; */`
      : `concat(" :to ", '\\' :to') as b, date(:to - interval 1 day) < date(:to) as c # :to ;\n`;
    const query = `select ':from; into' as a, ${odd} from ${dialect.series(1)} where now() >= :from and :to < now() -- :to\n;`;
    const { lines, run } = await read(query, { since: '2026-07-01' });
    assert.deepEqual(lines, [`{"a":":from; into","b":" :to ' :to","c":${isPostgres ? true : 1}}`]);
    assert.equal(run.window.fromMs, Date.parse('2026-07-01T00:00+02:00'));
  });

  for (const [change, changeMs] of [
    ['back', Date.parse('2026-10-25T01:00Z')],
    ['forward', Date.parse('2026-03-29T01:00Z')],
  ])
    it(`puts each row in one window when the clocks go ${change}`, async () => {
      const moments = Array.from({ length: 61 }, (_, step) => changeMs + (step - 30) * 5 * MINUTE_MS);
      const utc = (timeMs) => new Date(timeMs).toISOString().slice(0, 19);
      const local = (timeMs) => new Date(timeMs).toLocaleString('sv', { timeZone: 'Europe/Rome' });
      const table = `clocks_${change}`;
      await serverOf().query(`${dialect.useUtc};
        create table ${table} (n int, zoned ${dialect.zoned}, unzoned ${dialect.unzoned});
        create index ${table}_z on ${table} (zoned); create index ${table}_u on ${table} (unzoned);
        insert into ${table} values ${moments.map((timeMs, n) => `(${n}, '${utc(timeMs)}', '${local(timeMs)}')`).join()}`);
      const ends = [-60, -35, 0, 15, 60, 200].map((minutes) => changeMs + minutes * MINUTE_MS);
      const variants = ['zoned', 'unzoned'].flatMap((column) => [
        { column, index: '' },
        { column, index: isPostgres ? '' : `force index (${table}_${column[0]})`, timezone: dialect.namedZone },
      ]);
      for (const { column, index, timezone } of variants) {
        const query = `select n from ${table} ${index} where ${column} >= :from and ${column} < :to`;
        const sent = [];
        let from;
        for (const endMs of ends)
          await withDatabase({ connection_string: serverOf().url, query, timezone }, async (database) => {
            const to = await boundAt(endMs, (times) => database.offsetsAt(times));
            const statement = await database.prepare({ from, to });
            const rows = new JsonRows(statement.columns);
            await statement.run(rows);
            rows.end();
            const numbers = (await rows.chunks.toArray()).join('').match(/\d+/g)?.map(Number) ?? [];
            // A row that is written after the run would be lost if its time were in this window.
            assert.deepEqual(
              numbers.filter((n) => moments[n] >= endMs),
              [],
              `${column} before ${utc(endMs)}`,
            );
            sent.push(...numbers);
            from = to;
          });
        assert.deepEqual(
          sent.sort((one, other) => one - other),
          [...moments.keys()],
          `${column} ${timezone}`,
        );
      }
    });

  it('refuses a column of dates that would be sent before its day is over', async () => {
    await serverOf().query(`create table days (day date, at ${dialect.unzoned})`);
    const early = [
      `select 1 from days where ${isPostgres ? 'day >= :from::timestamp and day < :to::timestamp' : 'day >= :from and day < :to'}`,
      'with d as (select * from days) select * from (select 1 from d x where x.day > :from and x.day <= :to) y',
    ];
    for (const query of early)
      await assert.rejects(read(query), { type: 'BadConfiguration', message: /the date (x.)?day .* date\(:to\)/ });
    const right = [
      'day >= date(:from) and day < date(:to)',
      'exists (select 1 from (select 1 as n) one where at > :from and at <= :to)',
    ];
    for (const condition of right) assert.deepEqual((await read(`select 1 from days where ${condition}`)).lines, []);
    if (!isPostgres) return;
    await serverOf().query("insert into days values ('2020-01-01'), (current_date + 1), (current_date)");
    const { lines } = await read('select day from days where day >= :from and day < :to');
    assert.deepEqual(lines, ['{"day":"2020-01-01"}']);
  });

  it('warns of a query that repeats rows or has yet to begin, and refuses a clock behind the last window', async () => {
    const query = 'select 1 as n from (select now() as at) t where at >= :from and at < :to';
    const check = (text, settings, reading) => inputOf(text, settings).check({ ...readingWith(), ...reading });
    assert.match((await check('select :to as at')).warning, /earlier rows again/);
    assert.match((await check(query, { since: '2999-01-01' })).warning, /until since/);
    const lastRun = async () => ({ number: 1, reached: { toMs: Date.now() + 60 * MINUTE_MS } });
    await assert.rejects(check(query, {}, { lastRun }), /Correct the clock/);
  });

  it('refuses a query that writes', async () => {
    await serverOf().query('create table counted (n int)');
    await serverOf().query(dialect.createWriter);
    const queries = isPostgres
      ? [
          'with added as (insert into counted values (1) returning n) select * from added',
          'with gone as (delete from counted returning n) select * from gone',
          "select set_config('transaction_read_only', 'off', true), bump()",
        ]
      : ['select 1 into @a', "select 1 /*! into outfile 'x' */"];
    for (const query of ['select bump()', 'select 1; insert into counted values (1)', 'set autocommit = 1', ...queries])
      await assert.rejects(read(query), /only reads|one statement|executes it|read-write mode/, query);
    assert.deepEqual(await serverOf().query('select * from counted'), []);
  });

  it('stops the query on the server after enough rows, a cancellation or its timeout', async () => {
    const endless = `select a.seq as endless from ${dialect.series(90_000).replace('as series', 'as a').replace(/_\d+$/, '$& a')}, ${dialect.series(90_001)}`;
    assert.equal((await read(endless, { mostRows: 3 })).lines.length, 3);
    await until('the query has ended', async () => !(await isRunning('as endless')));

    const cancelled = new AbortController();
    const reading = assert.rejects(read(dialect.sleep(170), { signal: cancelled.signal }), { name: 'AbortError' });
    await until('the query runs', () => isRunning('(170)'));
    cancelled.abort();
    await reading;
    await until('the query has ended', async () => !(await isRunning('(170)')));
    await assert.rejects(read(dialect.sleep(171), { timeout: '1s' }), { type: 'BadConfiguration', message: /timeout/ });
  });

  it('gives no rows as complete when the connection is cut part of the way', async () => {
    const cutter = createServer((socket) => {
      const upstream = connect(serverOf().port, '127.0.0.1');
      pipeline(socket, upstream, socket, () => {});
      upstream.on('data', () => upstream.bytesRead > 500_000 && socket.end());
    });
    await once(cutter.listen(0, '127.0.0.1'), 'listening');
    const connection_string = serverOf().url.replace(`:${serverOf().port}/`, `:${cutter.address().port}/`);
    await assert.rejects(read(`select seq from ${dialect.series(500_000)}`, { connection_string }), {
      type: 'NetworkError',
    });
    cutter.close();
  });

  it('tells a wrong password from a server that is away', async () => {
    await assert.rejects(read('select 1', { connection_string: urlAs(serverOf(), 'quayside', 'wrong') }), {
      type: 'AuthenticationFailed',
    });
    const closed = serverOf().url.replace(`:${serverOf().port}/`, `:${await freePort()}/`);
    await assert.rejects(read('select 1', { connection_string: closed }), { type: 'NetworkError' });
    await assert.rejects(read('select 1', { connection_string: `${serverOf().url}?sslmode=verify-full` }), {
      type: 'BadConfiguration',
    });
    await assert.rejects(read('select * from nowhere'), { type: 'BadConfiguration', message: /nowhere/ });
  });

  it('sees how far a replica has come', async () => {
    const primary = serverOf();
    const replica = await (isPostgres ? primary.startReplica() : MariaDb.start({ options: ['--server-id=2'] }));
    const look = () => withDatabase({ connection_string: replica.url }, (database) => database.look());
    const [stop, go] = isPostgres
      ? ['select pg_wal_replay_pause()', 'select pg_wal_replay_resume()']
      : ['stop slave', 'start slave'];
    try {
      if (!isPostgres) {
        const [{ File, Position }] = await primary.query('show master status');
        await replica.query(`change master to master_host = '127.0.0.1', master_port = ${primary.port}, master_user = 'quayside',
          master_password = '${primary.password}', master_log_file = '${File}', master_log_pos = ${Position}; start slave`);
      }
      await until('the idle replica is up to date', async () => (await look()).replayedMs === undefined);
      if (!isPostgres) {
        await replica.query(`${dialect.createUser('reader')}; grant process on *.* to reader`);
        const connection_string = urlAs(replica, 'reader');
        await assert.rejects(
          inputOf('select :from as a, :to as b', { connection_string }).check(readingWith()),
          /GRANT REPLICA MONITOR ON \*.\* TO 'reader'@'%'/,
        );
      }
      await replica.query(stop);
      const beforeMs = Date.now();
      await primary.query('create table replicated (n int)');
      await until('the replica is behind', async () => (await look()).replayedMs < beforeMs);
      await replica.query(go);
      await until('the replica has caught up', async () => (await look()).replayedMs === undefined);
      if (!isPostgres) return;
      const writer = await primary.connect();
      await writer.query('begin; insert into replicated values (1)');
      await primary.query('insert into replicated values (2)');
      await until("the replica shows the primary's transaction", async () => (await look()).transactions.length === 1);
      await writer.end();
    } finally {
      await replica.stop();
    }
  });
}
