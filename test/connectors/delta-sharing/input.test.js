import assert from 'node:assert/strict';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unlessNoSchedule } from '#dist/platform/temporal/schedules.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { startOpenSsh } from '#dist/test/support/openssh.js';
import { parquetOf, SharedTable, structOf } from '#dist/test/support/shared-table.js';
import { SharingServer } from '#dist/test/support/sharing-server.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const DAY = '2027-01-01';
const orders = () => new SharedTable({ n: 'long', day: 'date' }, ['day']);
const rows = (id, numbers, day = DAY) => parquetOf(`SELECT unnest([${numbers.join()}])::BIGINT AS n`, { day }, id);
const csv = (numbers, day = DAY) => `n;day\n${numbers.map((n) => `${n};${day}\n`).join('')}`;
const withoutHistory = (table) => Object.assign(table, { historyShared: false });

describe('the Delta Sharing input', () => {
  let stack, partner, sharing, api, interrupted, faultFor;
  let count = 0;

  before(async () => {
    [stack, partner, sharing] = await Promise.all([Stack.start(), startOpenSsh(), SharingServer.start()]);
    const [node, worker] = await Promise.all([stack.serve('api'), stack.serve('worker')]);
    api = new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN);
    interrupted = await killPartWay(worker);
    sharing.faultFor = (seen) => (seen.table === interrupted.firehose.name ? undefined : faultFor(seen));
    faultFor = () => undefined;
    await stack.serve('worker');
  });
  afterEach(() => {
    faultFor = () => undefined;
    sharing.pageSize = 10_000;
  });
  after(() => Promise.all([stack?.stop(), partner?.stop(), sharing?.stop()]));

  /** A firehose that reads `table` into a folder of its own. Its schedule never comes round unless `settings` say so. */
  async function follow(table, settings = {}, file = {}, node = api) {
    const name = `t${++count}`;
    const documentWith = (changes) => ({
      ...firehoseDocument(partner, { path: `${name}/file.csv`, ...file }),
      input: sharing.share(name, table, { ...settings, ...changes }),
    });
    const { status, body } = await node.call('POST', '/v1/configs', documentWith({}));
    assert.equal(status, 201, JSON.stringify(body));
    const { id } = body;
    const schedule = stack.services.temporal.schedule.getHandle(`input/${id}`);
    const input = async () => (await api.status(id)).input;
    const files = () => (existsSync(join(partner.folder, name)) ? filesIn(join(partner.folder, name)) : {});
    let polls = 0;
    /** Resolves to the partner's files, once a poll that began after the last call has ended and all is delivered. */
    async function settled() {
      await until('the poll has ended', async () => {
        const { info, raw } = await schedule.describe();
        const isIdle = info.runningActions.length === 0 && Number(raw.info.bufferSize) === 0;
        return isIdle && info.numActionsTaken > polls && (polls = info.numActionsTaken);
      });
      await until('the outbox is empty', async () => (await api.status(id)).backlog.files === 0);
      return files();
    }
    return {
      id,
      name,
      reply: body,
      schedule,
      input,
      files,
      settled,
      requests: (kind) => sharing.requests.filter((seen) => seen.table === name && (!kind || seen.kind === kind)),
      poll: () => schedule.trigger('BUFFER_ONE').then(settled),
      put: async (changes) =>
        assert.equal((await api.call('PUT', `/v1/configs/${id}`, documentWith(changes))).status, 200),
    };
  }

  /** Before the other tests, which then run while Temporal waits to be sure that the worker is dead. */
  async function killPartWay(worker) {
    const one = await rows('one', [1]);
    const ids = Array.from({ length: 230 }, (_, index) => `f${index}`);
    sharing.faultFor = ({ fileId }) => (fileId === 'f220' ? 'hang' : undefined);
    const firehose = await follow(orders().append(...ids.map((id) => ({ ...one, id }))));
    await until('a download hangs', () => firehose.requests('file').some(({ fileId }) => fileId === 'f220'));
    await until('the lot before it is taken', async () => (await firehose.input()).files_taken);
    await worker.stop('SIGKILL');
    return { firehose, ids, takenAtKill: (await firehose.input()).files_taken };
  }

  /** Gives each fault to the next request of its kind. The list is empty once all have fired. */
  function orderFaults(kind, faults) {
    const others = faultFor;
    faultFor = (seen) => (seen.kind === kind ? faults.shift() : others(seen));
    return faults;
  }

  it('leaves later versions for the next poll if the server takes endingVersion as a hint', async () => {
    const [a, b, c] = await Promise.all([rows('a', [1]), rows('b', [2]), rows('c', [3])]);
    const table = orders().append(a);
    const firehose = await follow(table);
    await firehose.settled();
    const ignored = [];
    faultFor = ({ body }) => {
      if (body.endingVersion !== undefined && ignored.push(body.endingVersion) === 1) table.append(c);
      delete body.endingVersion;
    };
    table.append(b);
    assert.deepEqual(Object.values(await firehose.poll()), [csv([1]), csv([2])]);
    assert.equal(ignored[0], table.version - 1);
    assert.deepEqual(Object.values(await firehose.poll()), [csv([1]), csv([2]), csv([3])]);
  });

  it('parks on a server whose pages go round in a circle', async () => {
    sharing.pageSize = 1;
    faultFor = ({ body }) => {
      delete body.pageToken;
    };
    const firehose = await follow(orders().append(await rows('a', [1]), await rows('b', [2])));
    const { problem } = await until('it is parked', () =>
      firehose.input().then((now) => now.state === 'parked' && now),
    );
    assert.match(problem.failure.message, /repeats a page token/);
    assert.equal(firehose.requests('query').length, 2);
  });

  for (const historyShared of [true, false]) {
    it(`delivers each file once through polls, pages and a compaction, ${historyShared ? 'with' : 'without'} history`, async () => {
      sharing.pageSize = 1;
      const [a, b, c] = await Promise.all([rows('a', [1, 2]), rows('b', [3]), rows('c', [4], '2027-01-02')]);
      const table = Object.assign(orders(), { historyShared }).append(a, b).append(c);
      const firehose = await follow(table);
      const expected = {
        'file-a-2027-01-01.csv': csv([1, 2]),
        'file-b-2027-01-01.csv': csv([3]),
        'file-c-2027-01-02.csv': csv([4], '2027-01-02'),
      };
      assert.deepEqual(await firehose.settled(), expected);
      assert.ok(firehose.requests('query').some(({ body }) => body.pageToken));

      const queries = firehose.requests('query').length;
      assert.deepEqual(await firehose.poll(), expected);
      assert.equal(firehose.requests('query').length, queries, 'an unchanged table is not listed');

      const ab = await rows('ab', [3, 2, 1]);
      table.compact([a, b], ab).append(await rows('d', [5]), await rows('e', [6]));
      Object.assign(expected, { 'file-d-2027-01-01.csv': csv([5]), 'file-e-2027-01-01.csv': csv([6]) });
      assert.deepEqual(await firehose.poll(), expected);

      table.compact([ab], await rows('ab1', [1]), await rows('ab2', [2, 3]));
      assert.deepEqual(await firehose.poll(), expected);
      const { state, files_taken, history_shared, version } = await firehose.input();
      assert.deepEqual([state, files_taken, history_shared, version], ['ok', 5, historyShared, table.version]);
    });
  }

  it('holds back a rewrite that mixes old rows with new, until told', async () => {
    const a = await rows('a', [1, 2]);
    const table = withoutHistory(orders()).append(a);
    const firehose = await follow(table);
    await firehose.settled();
    table.commit({ remove: [a], add: [await rows('b', [1, 9]), await rows('c', [3], '2027-01-02')] });
    assert.deepEqual(Object.keys(await firehose.poll()), ['file-a-2027-01-01.csv', 'file-c-2027-01-02.csv']);
    const { state, held } = await firehose.input();
    assert.deepEqual([state, held[0].id, held[0].partition], ['incomplete', 'b', 'day=2027-01-01']);
    assert.match(
      await stack.output(['firehose', 'show', firehose.id], { QUAYSIDE_LISTEN: new URL(api.url).host }),
      /Held: +b .*on_rewrite/,
    );

    await firehose.put({ on_rewrite: 'send' });
    assert.equal((await firehose.settled())['file-b-2027-01-01.csv'], csv([1, 9]));
    assert.equal((await firehose.input()).state, 'ok');
  });

  it('rides out 429, 5xx, errors after a 200, cut replies and expired URLs', async () => {
    const table = orders().append(await rows('a', [1]), await rows('b', [2]));
    const faults = [
      orderFaults('version', [429]),
      orderFaults('query', [503, 'error after 200', undefined, 'no end', 'cut']),
      orderFaults('file', [undefined, 500, 'cut']),
    ];
    const ordered = faultFor;
    faultFor = (seen) => {
      if (seen.kind === 'file' && faults[2].length === 3) sharing.expireUrls();
      return ordered(seen);
    };
    const firehose = await follow(table);
    assert.deepEqual(await firehose.settled(), {
      'file-a-2027-01-01.csv': csv([1]),
      'file-b-2027-01-01.csv': csv([2]),
    });
    assert.deepEqual(faults.flat(), []);
    assert.ok(firehose.requests('file').some(({ status }) => status === 403));
    assert.equal((await firehose.input()).state, 'ok');
  });

  it('shows an outage, and goes on by itself', async () => {
    faultFor = () => 503;
    const firehose = await follow(orders().append(await rows('a', [1])));
    const { state, problem } = await until('it shows', () => firehose.input().then((input) => input.problem && input));
    assert.deepEqual([state, problem.failure.type], ['retrying', 'NetworkError']);
    faultFor = () => undefined;
    assert.deepEqual(await firehose.settled(), { 'file-a-2027-01-01.csv': csv([1]) });
    assert.equal((await firehose.input()).problem, undefined);
  });

  it('finds the rows of a file that was compacted away before it was fetched', async () => {
    const [a, b] = await Promise.all([rows('a', [1]), rows('b', [1])]);
    const table = withoutHistory(orders()).append(a);
    faultFor = ({ fileId }) => {
      if (fileId !== 'a') return undefined;
      table.compact([a], b);
      return 404;
    };
    assert.deepEqual(await (await follow(table)).settled(), { 'file-b-2027-01-01.csv': csv([1]) });
  });

  it('sets aside a bad file and a forbidden one, and delivers the others', async () => {
    const [a, bad, forbidden] = await Promise.all([rows('a', [1]), rows('bad', [2]), rows('forbidden', [3])]);
    const whole = readFileSync(bad.path);
    writeFileSync(bad.path, Buffer.alloc(whole.length));
    faultFor = ({ fileId }) => (fileId === 'forbidden' ? 403 : undefined);
    const firehose = await follow(orders().append(bad, forbidden, a));
    assert.deepEqual(await firehose.settled(), { 'file-a-2027-01-01.csv': csv([1]) });
    const { state, set_aside } = await firehose.input();
    assert.deepEqual([state, ...set_aside.map(({ id }) => id)], ['incomplete', 'bad', 'forbidden']);

    faultFor = () => undefined;
    writeFileSync(bad.path, whole);
    assert.equal(Object.keys(await firehose.poll()).length, 2);
    await api.call('POST', `/v1/configs/${firehose.id}/retry`, {});
    assert.equal((await firehose.settled())['file-bad-2027-01-01.csv'], csv([2]));
  });

  it('applies the filter itself, and catches up when it is widened', async () => {
    const days = ['2026-12-31', DAY, '2027-01-31', '2027-02-01', ''];
    const files = await Promise.all(days.map((day, n) => rows(`f${n}`, [n], day)));
    const since = (date_value) => ({
      filter: {
        date_field_name: 'DAY',
        since_datetime_value: { date_value },
        until_datetime_value: { date_value: '2027-02-01' },
      },
    });
    const table = orders().append(...files);
    const firehose = await follow(table, since(DAY));
    const expected = ['file-f1-2027-01-01.csv', 'file-f2-2027-01-31.csv'];
    assert.deepEqual(Object.keys(await firehose.settled()), expected);
    assert.match(firehose.requests('query')[0].body.jsonPredicateHints, /greaterThanOrEqual/);

    table.compact([files[1]], await rows('compacted', [1]));
    await firehose.put(since('2026-01-01'));
    assert.deepEqual(Object.keys(await firehose.settled()), ['file-f0-2026-12-31.csv', ...expected]);
  });

  it('writes values as it writes a message, splits by size, and follows a new column', async () => {
    const columns = { price: 'decimal(5,2)', note: 'string', low: 'double', s: structOf({ z: 'long', a: 'string' }) };
    const select =
      "SELECT 1.10 AS price, '=1;2' AS note, '-inf'::DOUBLE AS low, {'z': 9007199254740993, 'a': NULL::TEXT} AS s";
    const table = new SharedTable(columns).append(await parquetOf(select, {}, '../odd id'));
    const firehose = await follow(table, {}, { max_size_mb: 1 });
    const [[name, text]] = Object.entries(await firehose.settled());
    assert.match(name, /^file-[\da-f]{32}-\d{4}-\d\d-\d\d\.csv$/);
    assert.ok(Date.now() - Date.parse(name.slice(-14, -4)) < 86_500_000);
    assert.equal(text, `price;note;low;s\n1.10;"'=1;2";-Infinity;map[a:<nil> z:9007199254740993]\n`);

    table.append(await parquetOf(select, {}, 'before'));
    table.commit({ columns: { n: 'long' }, add: [await parquetOf('SELECT range AS n FROM range(200000)', {}, 'big')] });
    const files = await firehose.poll();
    assert.equal(files[Object.keys(files).find((path) => path.includes('before'))], text);
    const parts = Object.entries(files).filter(([path]) => path.includes('big'));
    assert.deepEqual(
      parts.map(([path]) => path.slice(-6)),
      ['-1.csv', '-2.csv'],
    );
    assert.deepEqual(
      parts.flatMap(([, part]) => part.split('\n').slice(1, -1)).join(),
      [...Array(200_000).keys()].join(),
    );
  });

  it('parks on a refused token, asks no more, and goes on after a PUT', async () => {
    const config = JSON.stringify({ ...sharing.profile, bearerToken: 'refused-token-value' });
    const firehose = await follow(orders().append(await rows('a', [1])), { config });
    await firehose.settled();
    const { state, problem } = await firehose.input();
    assert.deepEqual([state, problem.failure.type], ['parked', 'AuthenticationFailed']);
    assert.match(problem.failure.message, /401 for share\.default\.t\d+ .*\*\*\*.*token was refused/);
    await firehose.poll();
    assert.equal(firehose.requests().length, 1);

    await firehose.put({ config: sharing.profile });
    assert.deepEqual(await firehose.settled(), { 'file-a-2027-01-01.csv': csv([1]) });
  });

  it('refuses an unsupported table by name', async () => {
    const nested = Array.from({ length: 13 }).reduce((elementType) => ({ type: 'array', elementType }), 'long');
    const tables = [
      [/delta response format/, { protocol: { deltaProtocol: { minReaderVersion: 3 } } }],
      [/version 2 of the reader protocol/, { protocol: { minReaderVersion: 2 } }],
      [/column mapping/, { metadata: { configuration: { 'delta.columnMapping.mode': 'name' } } }],
      [/more than 12 lists or maps/, { metadata: { schemaString: JSON.stringify(structOf({ v: nested })) } }],
      [/directory-based access/, { metadata: { accessModes: ['dir'] } }],
      [/the type variant in "v"/, { metadata: { schemaString: JSON.stringify(structOf({ v: 'variant' })) } }],
    ];
    const firehoses = await Promise.all(tables.map(([, changes]) => follow(Object.assign(orders(), changes))));
    for (const [index, firehose] of firehoses.entries()) {
      const { state, problem } = await until('it shows', () =>
        firehose.input().then((input) => input.problem && input),
      );
      assert.deepEqual([state, problem.failure.type], ['parked', 'Unsupported']);
      assert.match(problem.failure.message, tables[index][0]);
      assert.ok(problem.failure.message.includes(`share.default.${firehose.name} `));
    }
  });

  it('names the field at fault in a bad configuration, and never quotes the profile', async () => {
    const faults = [
      [{ config: `{"bearerToken": "${sharing.token}",` }, /delta_sharing\.config: expected the content/],
      [{ config: { ...sharing.profile, type: 'basic' } }, /config\.type: expected bearer_token or oauth/],
      [{ config: '*' }, /config: give the value itself/],
      [{ scheduler: { cron: '* * * * *', seconds: 5 } }, /scheduler: expected either/],
      [{ table: '..' }, /delta_sharing\.table/],
    ];
    for (const [settings, message] of faults) {
      const document = { ...firehoseDocument(partner), input: sharing.share('bad', orders(), settings) };
      const { status, body } = await api.call('POST', '/v1/configs', document);
      assert.equal(status, 400);
      assert.match(body.message, message);
      assert.ok(!body.message.includes(sharing.token));
    }
  });

  it('makes, changes and removes its schedule with the configuration', async () => {
    const table = orders();
    const firehose = await follow(table);
    assert.equal(firehose.reply.input.delta_sharing.config, '*');
    const describe = () => unlessNoSchedule(firehose.schedule.describe());
    await firehose.settled();
    await firehose.put({ config: '*', scheduler: { seconds: 1 } });
    assert.equal((await describe()).spec.intervals[0].every, 1_000);

    const { numActionsTaken } = (await describe()).info;
    await until(
      'the polls that the PUT began are over',
      async () => (await describe()).info.numActionsTaken >= numActionsTaken + 2,
    );
    table.append(await rows('a', [1]));
    await until('a scheduled poll has delivered', () => firehose.files()['file-a-2027-01-01.csv']);

    await api.call('DELETE', `/v1/configs/${firehose.id}`, {});
    assert.equal(await describe(), undefined);
  });

  it('delivers each file once when the worker is killed part way', async () => {
    const { firehose, ids, takenAtKill } = interrupted;
    assert.ok(takenAtKill > 0 && takenAtKill < ids.length);
    const expected = Object.fromEntries(ids.map((id) => [`file-${id}-${DAY}.csv`, csv([1])]));
    assert.deepEqual(await firehose.settled(), expected);
  });

  it('takes a configuration while Temporal is out of reach, and polls after the next sweep', async () => {
    const cutOff = await stack.serve('api', { TEMPORAL_ADDRESS: '127.0.0.1:0' });
    const firehose = await follow(
      orders().append(await rows('a', [1])),
      {},
      {},
      new FirehoseApi(cutOff.url, api.token),
    );
    assert.match(cutOff.stderr, /its input waits for Temporal/);
    await stack.services.temporal.schedule.getHandle('sweep').trigger('BUFFER_ONE');
    await until('it is delivered', () => firehose.files()['file-a-2027-01-01.csv']);
  });

  it("keeps tokens and signed URLs out of histories, the bucket, logs, replies and files' requests", async () => {
    const downloads = sharing.requests.filter(({ kind }) => kind === 'file');
    const replies = await Promise.all(['/v1/configs', '/v1/firehoses'].map((path) => api.call('GET', path)));
    assert.ok(downloads.length > 0 && replies.every(({ status }) => status === 200));
    assert.ok(downloads.every(({ headers }) => !headers.authorization));
    for (const secret of [sharing.token, 'refused-token-value', 'signature=']) {
      assert.ok(!JSON.stringify([replies, downloads.map(({ headers }) => headers)]).includes(secret));
      assert.deepEqual(await findSecret(stack, secret), []);
    }
  });
});
