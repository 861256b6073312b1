import assert from 'node:assert/strict';
import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { connect, createServer } from 'node:net';
import { join } from 'node:path';
import { pipeline } from 'node:stream';
import { readFirehose } from '#dist/jobs/firehose/firehoses.js';
import { mendSchedules } from '#dist/jobs/firehose/input/schedule.js';
import { journalOf, liveInputOf, pollInput } from '#dist/jobs/firehose/input/poll.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { DIALECTS, urlAs } from './dialects.js';
import { readsFrom } from './reading.js';

const YEARLY = { cron: '0 0 1 1 *' };

describe('the sql input', () => {
  let stack, partner, api, servers;
  let count = 0;

  before(async () => {
    const starting = Promise.all(DIALECTS.map(async (dialect) => dialect.isInstalled && dialect.start()));
    [stack, partner, servers] = await Promise.all([
      Stack.start({ env: { QUAYSIDE_LAG_LIMIT: '1s' } }),
      startOpenSsh(),
      starting,
    ]);
    api = new FirehoseApi((await stack.serve()).url, stack.env.QUAYSIDE_TOKEN);
  });
  after(() => Promise.all([stack, partner, ...(servers ?? [])].map((server) => server && server.stop())));

  /** A firehose with a table of its own, whose query is windowed unless `sql` says otherwise. */
  async function exportFrom(server, sql, schedule) {
    const table = `orders${++count}`;
    await server.query(
      `create table ${table} (id int, at timestamp(6) default now())`.replace(
        'now()',
        server.url.startsWith('mysql') ? 'now(6)' : 'now()',
      ),
    );
    const query = `select id from ${table} where at >= :from and at < :to order by id`;
    const documentWith = (changes, timing) => ({
      ...firehoseDocument(partner, { path: `${table}/file.csv` }),
      input: {
        type: 'SQL',
        sql: { connection_string: server.url, query, settle: '0s', ...sql, ...changes },
        schedule: timing,
      },
    });
    const { status, body } = await api.call('POST', '/v1/configs', documentWith({}, schedule));
    assert.equal(status, 201, JSON.stringify(body));
    const { id } = body;
    const folder = join(partner.folder, table);
    const files = () =>
      Object.entries(existsSync(folder) ? filesIn(folder) : {}).flatMap(([name, text]) =>
        name.startsWith('.') ? [] : text,
      );
    const handle = stack.services.temporal.schedule.getHandle(`input/${id}`);
    return {
      id,
      table,
      handle,
      reply: body,
      files,
      ids: () =>
        files()
          .flatMap((text) => text.split('\n').slice(1, -1))
          .map(Number)
          .sort((one, other) => one - other),
      insert: (n, session = server) => session.query(`insert into ${table} (id) values (${n})`),
      input: async () => (await api.status(id)).input,
      put: async (changes, timing) =>
        assert.equal((await api.call('PUT', `/v1/configs/${id}`, documentWith(changes, timing))).status, 200),
      idle: () =>
        until('no poll runs', async () => {
          const { info, raw } = await handle.describe();
          return info.numActionsTaken > 0 && info.runningActions.length === 0 && Number(raw.info.bufferSize) === 0;
        }),
    };
  }

  const problemOf = async (id) =>
    (await api.call('GET', '/v1/status')).body.problems.find(({ subject }) => subject === id);

  for (const [index, dialect] of DIALECTS.entries())
    (dialect.isInstalled ? describe : describe.skip)(`on ${dialect.name}`, () => {
      const serverOf = () => servers[index];
      readsFrom(dialect, serverOf);

      it('waits for an older transaction with no connection, and then sends its row', async () => {
        const server = serverOf();
        // PostgreSQL hides from this role when other transactions began. MariaDB would hide them altogether.
        await server.query(`${dialect.createUser('watcher')}; ${index === 0 ? '' : 'grant process on *.* to watcher'}`);
        const firehose = await exportFrom(server, { connection_string: urlAs(server, 'watcher') });
        const writer = await server.connect();
        await writer.query('begin');
        await firehose.insert(1, writer);
        await firehose.insert(2);
        const running = api.run(firehose.id);
        const problem = await until(
          'the wait is a problem',
          async () => /transaction/.test((await problemOf(firehose.id))?.message) && problemOf(firehose.id),
        );
        assert.match(problem.message, /a run has waited since .* for the end of the transaction of/);
        await until('no connection is held', async () => (await server.query(dialect.sessions)).length === 0);
        await firehose.insert(3);
        assert.deepEqual(firehose.files(), []);
        await writer.query('commit');
        await writer.end();

        const first = await running;
        assert.deepEqual(
          { state: first.state, rows: first.run.rows, files: firehose.files() },
          { state: 'delivered', rows: 2, files: ['id\n1\n2\n'] },
        );
        const second = await api.run(firehose.id);
        assert.deepEqual({ from: second.run.from, ids: firehose.ids() }, { from: first.run.to, ids: [1, 2, 3] });
        const { body } = await api.call('POST', `/v1/configs/${firehose.id}/check`);
        assert.deepEqual(body.steps.slice(-2), ['database login', 'query']);
        assert.equal(body.warning, undefined);
      });

      if (index === 1)
        it('refuses a user that cannot see transactions, unless settle is trusted', async () => {
          await serverOf().query(dialect.createUser('blind'));
          const firehose = await exportFrom(serverOf(), { connection_string: urlAs(serverOf(), 'blind') });
          await firehose.insert(1);
          assert.match((await api.run(firehose.id)).failure.message, /GRANT PROCESS ON \*.\* TO 'blind'@'%'/);
          await firehose.put({ trust_settle: true });
          await api.run(firehose.id);
          assert.deepEqual(firehose.ids(), [1]);
        });

      it('sends nothing of a query that fails at its last row, and is a problem', async () => {
        const failing = `select seq, (select seq from ${dialect.series(2).replace('as series', 'as other')} where outside.seq = 50000) as one from (select * from ${dialect.series(50_000)}) outside`;
        const firehose = await exportFrom(serverOf(), { query: failing });
        const { state, failure } = await api.run(firehose.id);
        assert.deepEqual({ state, type: failure.type }, { state: 'failed', type: 'BadData' });
        assert.equal((await problemOf(firehose.id)).kind, 'input_failing');

        await firehose.put({ query: `select seq from ${dialect.series(50_000)}` }, YEARLY);
        await firehose.idle();
        const { runs } = await firehose.input();
        assert.deepEqual(
          { last: runs.last, due: runs.due, files: firehose.files() },
          { last: undefined, due: false, files: [] },
        );
        assert.equal((await api.run(firehose.id)).files[0].rows, 50_000);
        assert.deepEqual(
          firehose.ids(),
          Array.from({ length: 50_000 }, (_, n) => n + 1),
        );
      });
    });

  it('sends each row once through scheduled and manual runs, an outage and a new schedule', async () => {
    const firehose = await exportFrom(servers[0], { settle: '1s' }, { every: '1s' });
    let inserted = 0;
    const insertUntil = (what, isOver) =>
      until(what, () =>
        firehose
          .insert(++inserted)
          .then(firehose.input)
          .then(({ runs }) => isOver(runs)),
      );
    await insertUntil('a scheduled run is sealed', ({ last }) => last?.manual === false);
    const manual = api.run(firehose.id);
    await insertUntil('two more runs are sealed', ({ last }) => last.number >= 3);
    assert.equal((await manual).state, 'delivered');

    const [worker] = stack.processes;
    worker.child.kill('SIGSTOP');
    for (const endMs = Date.now() + 2_500; Date.now() < endMs;) await firehose.insert(++inserted);
    worker.child.kill('SIGCONT');
    await firehose.put({ settle: '0s' }, YEARLY);
    assert.equal((await api.run(firehose.id)).state, 'delivered');
    await api.flush(firehose.id);
    assert.deepEqual(
      firehose.ids(),
      Array.from({ length: inserted }, (_, n) => n + 1),
    );
    assert.match((await firehose.input()).runs.next, /-01-01T00:00:00/);
  });

  it('keeps no position from a since that is still to come', async () => {
    const firehose = await exportFrom(servers[0], { since: '2999-01-01', settle: '1s' });
    await servers[0].query(`insert into ${firehose.table} values (1, '2019-06-01'), (2, '2020-06-01')`);
    assert.equal((await api.run(firehose.id)).run.rows, 0);
    await firehose.put({
      since: '2020-01-01',
      query: `select id from ${firehose.table} where at > :from and at <= :to`,
    });
    await api.run(firehose.id);
    assert.deepEqual(firehose.ids(), [2]);
  });

  it('fails the check of a layout that names a column which the query lacks', async () => {
    const { body } = await api.call('POST', '/v1/configs', {
      ...firehoseDocument(partner, { path: 'lacking/file.csv', trailer: 'END {sum:total}' }),
      input: { type: 'SQL', sql: { connection_string: servers[0].url, query: 'select 1 as id' } },
    });
    assert.match(JSON.stringify((await api.call('POST', `/v1/configs/${body.id}/check`)).body), /total.*have only/);
  });

  it('seals one of two attempts at a run, and the sweep starts a run that Temporal never heard of', async () => {
    const firehose = await exportFrom(servers[0], { query: 'select pg_sleep(0.3)::text as id' });
    await firehose.idle();
    const { services } = stack;
    const input = liveInputOf(await readFirehose(services.vault, firehose.id));
    const request = () =>
      journalOf(services.store, firehose.id, input).append((cursor) => input.runs.requestEntry(cursor));
    await request();
    await Promise.all([1, 2].map(() => pollInput(services, firehose.id, 'sendNew', new AbortController().signal)));
    assert.equal((await api.flush(firehose.id)).state, 'delivered');
    assert.deepEqual(
      { files: firehose.files().length, run: (await firehose.input()).runs.last.number },
      { files: 1, run: 1 },
    );

    await request();
    await mendSchedules(services);
    await until('the second file arrives', () => firehose.files().length === 2);
  });

  it('stops a running query when its firehose changes, and runs the new one', async () => {
    const [[server], [dialect]] = [servers, DIALECTS];
    const isRunning = async () => (await server.query(dialect.running)).some(({ text }) => text.includes('(172)'));
    const firehose = await exportFrom(server, { query: dialect.sleep(172) });
    const running = api.run(firehose.id);
    await until('the query runs', isRunning);
    await firehose.put({ query: 'select 5 as id' });
    assert.equal((await running).state, 'delivered');
    assert.deepEqual({ ids: firehose.ids(), isRunning: await isRunning() }, { ids: [5], isRunning: false });
  });

  it('tries a wrong password once, whatever the schedule, and exits with 3', async () => {
    const [server] = servers;
    let logins = 0;
    const counter = createServer((socket) => {
      logins++;
      pipeline(socket, connect(server.port, '127.0.0.1'), socket, () => {});
    }).unref();
    await once(counter.listen(0, '127.0.0.1'), 'listening');
    const wrong = urlAs(server, 'quayside', 'not-the-password').replace(
      `:${server.port}/`,
      `:${counter.address().port}/`,
    );
    const firehose = await exportFrom(server, { connection_string: wrong });
    const { status, stdout, stderr } = await stack.run(['firehose', 'run', firehose.id]);
    assert.deepEqual(
      { status, stdout, refused: /Nothing was sent. PostgreSQL refused the login/.test(stderr) },
      { status: 3, stdout: '', refused: true },
    );
    assert.match(await stack.output(['firehose', 'show', firehose.id]), /State: +query failed\n/);
    const other = await exportFrom(server, { connection_string: wrong }, { every: '1s' });
    await until('a scheduled run is held back', async () =>
      /does not try them automatically/.test((await other.input()).problem?.failure.message),
    );
    assert.equal(logins, 1);
    await api.call('DELETE', `/v1/configs/${other.id}`);
    counter.close();

    await firehose.insert(7);
    await firehose.put({ connection_string: server.url, since: '2020-01-01T00:00:00Z' });
    assert.match(
      await stack.output(['firehose', 'run', firehose.id]),
      /^Run 1, started at .*: 1 row from 2020-01-01T00:00:00Z to .*, in 1 file\n[^]*file-.*csv/,
    );
    assert.match(
      await stack.output(['firehose', 'show', firehose.id]),
      /Last run: +1, started at[^]*Next run: +only when you start it/,
    );
    assert.equal(firehose.reply.input.sql.connection_string, '*');
    assert.deepEqual(await findSecret(stack, 'not-the-password', server.password), []);
  });
});
