import assert from 'node:assert/strict';
import fc from 'fast-check';
import { feedStatus } from '#dist/jobs/feed/status.js';
import { wake } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';

const csvOf = (records) => `id,v\n${[...records].map(([id, v]) => `${id},${v}\n`).join('')}`;
const numbered = (count, v) => Array.from({ length: count }, (_, id) => [String(id), v]);
const valuesIn = (api) => new Map([...api.records].map(([id, { v }]) => [id, v]));
const TOKEN = 'token-3f9c1b7a55e2';

describe('a load', () => {
  let stack, up, api;
  before(async () => {
    stack = await Stack.start();
    up = await stack.serve();
  });
  beforeEach(async () => (api = await RecordApi.start('id')));
  afterEach(() => api.stop());
  after(() => stack.stop());

  const intoApi = (name, feed, http) =>
    TestFeed.declare(stack, name, {
      key: 'id',
      load: { http: { ...api.settings, headers: { Authorization: `Bearer ${TOKEN}` }, ...http } },
      ...feed,
    });

  for (const deletes of [true, false]) {
    it(`converges through bad rows, refusals and outages, and its results add up (deletes: ${deletes})`, async () => {
      const id = fc.constantFrom('a', 'b', 'c', 'd é', 'e/f', 'g');
      const step = fc.record({
        rows: fc.array(fc.tuple(id, fc.constantFrom('1', '2', '3', '')), { maxLength: 6 }),
        refused: fc.array(id, { maxLength: 2 }),
        downAfter: fc.option(fc.nat(2), { freq: 2 }),
      });
      const feed = await TestFeed.declare(stack, `model-${deletes}`, {
        key: 'id',
        deletes,
        max_deletions: '100%',
        columns: { v: { required: true } },
        load: { http: api.settings },
      });
      const [wanted, fromResults, fired] = [new Map(), new Map(), new Set()];
      const addUp = ({ created, updated, deleted }) => {
        for (const record of created) assert.ok(!fromResults.has(record.id) && fromResults.set(record.id, record.v));
        for (const { before, after } of updated)
          assert.ok(fromResults.get(before.id) === before.v && fromResults.set(after.id, after.v));
        for (const record of deleted)
          assert.ok(fromResults.get(record.id) === record.v && fromResults.delete(record.id));
        assert.deepEqual(fromResults, valuesIn(api));
      };

      for (const { rows, refused, downAfter } of fc.sample(step, { seed: 7, numRuns: 10 })) {
        rows.push(['always', '1']);
        if (deletes) for (const key of wanted.keys()) if (!rows.some(([other]) => other === key)) wanted.delete(key);
        for (const [key, v] of rows.toReversed()) if (v) wanted.set(key, v);
        let left = downAfter ?? Infinity;
        api.intercept = (request) => {
          const status = left-- <= 0 ? 403 : refused.includes(request.id) ? 422 : undefined;
          return fired.add(status) && status;
        };
        let result = await feed.add(csvOf(rows));
        left = Infinity;
        addUp(result.created ? result : (result = await feed.run()));
        for (const key of new Set([...wanted.keys(), ...api.records.keys()]))
          if (!refused.includes(key)) assert.equal(valuesIn(api).get(key), wanted.get(key));
        assert.equal(result.error.filter(({ stage }) => stage === 'load').length, result.outcome.refused);
      }
      api.intercept = () => undefined;
      await feed.run();
      assert.deepEqual(valuesIn(api), wanted);
      assert.ok(fired.has(403) && fired.has(422));
    });
  }

  it('tries a refused record again though the file is unchanged, under a new idempotency key', async () => {
    const feed = await intoApi('refusing');
    api.intercept = ({ id }) => (id === '1' ? { status: 422, body: `no, ${TOKEN}` } : undefined);
    const first = await feed.ingest(csvOf(numbered(3, 'x')), 'a.csv', ['--json']);
    const { created, error } = await feed.results(JSON.parse(first.stdout).version);
    assert.deepEqual([first.status, created.length], [6, 2]);
    assert.deepEqual(error, [
      { stage: 'load', reason: 'POST was answered 422: no, ***', line: 3, record: { id: '1', v: 'x' } },
    ]);
    api.intercept = () => undefined;
    assert.match((await feed.ingest(csvOf(numbered(3, 'x')), 'a.csv')).stdout, /tried again, 1 created/);
    assert.deepEqual(
      [api.requests.length, new Set(api.requests.map(({ headers }) => headers['idempotency-key'])).size],
      [4, 4],
    );
    assert.equal((await stack.keys('raw/refusing/history/')).length, 1);
  });

  it('sends nothing again that was applied after a record whose tries ran out', async () => {
    const feed = await intoApi('interrupted');
    let failures = 0;
    api.intercept = ({ id }) =>
      id === '5' && api.records.size < 39
        ? until('the others have arrived', () => api.records.size === 39).then(() => (failures++, 403))
        : undefined;
    assert.equal((await feed.add(csvOf(numbered(40, 'x')))).outcome.failure.type, 'LoadRefused');
    await feed.run();
    assert.deepEqual([failures, api.records.size, api.requests.length], [1, 40, 41]);
  });

  it('goes one batch past a slow answer and no further, and sends nothing again that was applied there', async () => {
    const feed = await intoApi('sliding', {}, { concurrency: 2 });
    const twoBatches = 32;
    api.intercept = ({ id }) =>
      id === '1'
        ? until('the others have arrived', () => api.records.size >= twoBatches - 1).then(() => 403)
        : undefined;
    assert.equal((await feed.add(csvOf(numbered(60, 'x')))).outcome.failure.type, 'LoadRefused');
    assert.equal(api.requests.length, twoBatches);
    api.intercept = () => undefined;
    assert.equal((await feed.run()).created.length, 60);
    assert.deepEqual({ records: api.records.size, requests: api.requests.length }, { records: 60, requests: 61 });
  });

  it('sends no other change until every deletion is answered', async () => {
    const feed = await intoApi('deleting', { max_deletions: '100%' });
    await feed.add('id,v\na,1\nb,1\n');
    const troubles = [503];
    api.intercept = ({ id }) => (id === 'b' ? troubles.shift() : undefined);
    await feed.add('id,v\nc,1\n');
    assert.deepEqual(api.requests.map(({ id }) => id).slice(2), ['a', 'b', 'b', 'c']);
  });

  it('stops at one 401, and is not started again by the sweep', async () => {
    const feed = await intoApi('locked');
    api.intercept = () => 401;
    assert.equal((await feed.add(csvOf(numbered(50, 'x')))).outcome.failure.type, 'LoadRefused');
    const workflow = await wake(stack.services.temporal, 'feed', 'locked');
    const timers = async () =>
      (await workflow.fetchHistory()).events.filter((event) => event.timerStartedEventAttributes).length;
    await until('it waits', timers);
    await wake(stack.services.temporal, 'feed', 'locked');
    await until('it waits again', async () => (await timers()) > 1);
    const { failing, pending } = await feedStatus(stack.services.store, 'locked');
    assert.deepEqual([api.requests.length, failing.isStopped, pending], [1, true, 1]);
    api.intercept = () => undefined;
    assert.equal((await feed.run()).created.length, 50);
  });

  it('waits out a 429 and a 5xx, takes 404 on a delete as done, and keeps values within their URL', async () => {
    const feed = await intoApi('patient');
    const troubles = [() => 429, () => 503, (apply) => apply() && 500];
    api.intercept = (_, apply) => troubles.shift()?.(apply);
    assert.equal((await feed.add('id,v\na?b,1\n..,1\nc,1\n')).created.length, 3);
    api.records.delete('a?b');
    const { deleted, error } = await feed.add('id,v\nc,1\n');
    assert.deepEqual([troubles, deleted, api.requests.at(-1).path], [[], [{ id: 'a?b', v: '1' }], '/records/a%3Fb']);
    assert.match(error[0].reason, /cannot be used in a URL/);
  });

  it('sends every record to a target that is added later', async () => {
    await (await TestFeed.declare(stack, 'later', { key: 'id' })).add(csvOf(numbered(3, 'x')));
    await (await intoApi('later')).add(csvOf(numbered(3, 'x')));
    assert.deepEqual([api.records.size, api.requests[0].headers['user-agent']], [3, 'Quayside']);
  });

  it("sends a URL's login as a header", async () => {
    const create = `POST ${api.url.replace('//', '//cms:p%40ss-7c1e@')}`;
    await (await TestFeed.declare(stack, 'login', { key: 'id', load: { http: { create } } })).add('id,v\na,1\n');
    assert.equal(api.requests[0].headers.authorization, `Basic ${btoa('cms:p@ss-7c1e')}`);
  });

  it('gives a firehose one message for each change', async () => {
    const partner = await startFaultServer();
    try {
      const firehoses = new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN);
      const firehose = await firehoses.create(partner);
      const feed = await TestFeed.declare(stack, 'onward', { key: 'id', load: { firehose } });
      await feed.add('id,v\na,1\nb,1\n');
      await feed.add('id,v\nb,2\n');
      await firehoses.flush(firehose);
      assert.deepEqual(Object.values(filesIn(partner.folder)), [
        'id;v;_change\na;1;created\nb;1;created\na;1;deleted\nb;2;updated\n',
      ]);
    } finally {
      await partner.stop();
    }
  });

  describe('into PostgreSQL', () => {
    let postgres;
    before(async () => (postgres = await Postgres.start()));
    after(() => postgres.stop());
    const into = (table, feed) =>
      TestFeed.declare(stack, table, {
        key: 'id',
        load: { postgres: { connection_string: postgres.url, table } },
        ...feed,
      });

    it('keeps the values of a column that the partner spells anew or renames', async () => {
      const feed = await into('renamed');
      await feed.add('id,in_stock,price\n1,yes,5\n');
      await feed.add('id,In stock,price\n1,no,5\n');
      assert.deepEqual(await postgres.query('SELECT * FROM renamed'), [{ id: '1', in_stock: 'no', price: '5' }]);
      const { outcome } = await feed.add('id,In stock,unit_price\n1,no,6\n');
      assert.match(outcome.failure.message, /erase "price" in the table renamed.*"unit_price"/);
      await stack.output(['replay', 'renamed', '--allow-deletions']);
      assert.deepEqual(await postgres.query('SELECT * FROM renamed'), [
        { id: '1', in_stock: 'no', price: null, unit_price: '6' },
      ]);
    });

    it("holds a version that would erase a column of the user's table which the partner renamed", async () => {
      await postgres.query('CREATE TABLE priced (id int PRIMARY KEY, price int, note text)');
      const feed = await into('priced');
      const prices = async () => (await postgres.query('SELECT price FROM priced ORDER BY id')).map((row) => row.price);
      await feed.add('id,price\n1,5\n2,6\n');
      const { outcome, error } = await feed.add('id,unit_price\n1,5\n2,7\n');
      assert.deepEqual([outcome.failure?.type, await prices()], ['TooManyDeletions', [5, 6]]);
      assert.match(error[0].reason, /erase "price" in the table priced.*"unit_price"/);

      await into('priced', { columns: { price: { from: 'unit_price' } } });
      await stack.output(['replay', 'priced']);
      assert.deepEqual(await prices(), [5, 7]);
    });

    it('also holds a renaming in two steps, but not a field that only some records have', async () => {
      await postgres.query('CREATE TABLE stepped (id int PRIMARY KEY, price int, note text, size int)');
      const feed = await into('stepped');
      const failureAt = async (...records) =>
        (await feed.add(JSON.stringify(records.map((record, id) => ({ id, ...record }))))).outcome.failure?.type;
      const both = { price: 5, unit_price: 5 };
      assert.equal(await failureAt({ price: 5, note: 'rare' }, { price: 5, size: 1 }), undefined);
      assert.equal(await failureAt({ price: 5, note: 'rare' }, { price: 5 }), undefined);
      assert.equal(await failureAt({ ...both, note: 'rare' }, both), undefined);
      assert.equal(await failureAt(both, both), undefined);
      assert.equal(await failureAt({ unit_price: 5 }, { unit_price: 5 }), 'TooManyDeletions');
      await stack.output(['replay', 'stepped', '--allow-deletions']);
      assert.deepEqual(await postgres.query('SELECT DISTINCT price FROM stepped'), [{ price: null }]);
      assert.equal(await failureAt({ unit_price: 6 }, { unit_price: 5 }), undefined);
    });

    it('makes its table, and keeps names and values as data', async () => {
      const hostile = `x"); DROP TABLE made; --'$1`;
      const feed = await into('made', { columns: { n: { type: 'number' } } });
      await feed.add(
        JSON.stringify([
          { id: hostile, [hostile]: hostile, n: '1,5' },
          { id: 'b', n: 2 },
          { id: 'c', n: 3 },
        ]),
      );
      await feed.add(
        JSON.stringify([
          { id: hostile, [hostile]: hostile, n: '1,5' },
          { id: 'b', n: 4 },
        ]),
      );
      assert.deepEqual(await postgres.query('SELECT * FROM made ORDER BY n'), [
        { id: hostile, [hostile]: hostile, n: '1.5' },
        { id: 'b', [hostile]: null, n: '4' },
      ]);
    });

    it('sets aside the rows that a table refuses, and catches up in order after an outage', async () => {
      await postgres.query(
        'CREATE TABLE stock (id int PRIMARY KEY, in_stock int CHECK (in_stock >= 0), own text DEFAULT 7)',
      );
      const feed = await into('stock');
      const first = await feed.add('ID,In stock,extra\n1,5,x\n2,-1,x\n3,many,x\n4,,x\n');
      assert.deepEqual([first.created.length, first.error.map(({ line }) => line)], [2, [3, 4]]);
      await postgres.pause();
      assert.equal(
        (await feed.add('ID,In stock,extra\n1,6,x\n2,1,x\n4,,x\n')).outcome.failure.type,
        'RetriesExhausted',
      );
      await feed.record('ID,In stock,extra\n1,7,x\n2,1,x\n');
      await postgres.resume();
      await feed.run();
      assert.deepEqual(await postgres.query('SELECT * FROM stock ORDER BY id'), [
        { id: 1, in_stock: 7, own: '7' },
        { id: 2, in_stock: 1, own: '7' },
      ]);
      assert.deepEqual([await findSecret(stack, postgres.password), await findSecret(stack, TOKEN)], [[], []]);
    });
  });

  it('is finished by another worker after a kill, before the next version is compared', async () => {
    const feed = await intoApi('killed', {}, { concurrency: 2 });
    let killing;
    api.intercept = ({ id }, apply) =>
      id === '100' && !killing ? (killing = (apply(), up.stop('SIGKILL'))).then(() => 201) : undefined;
    const at = await feed.record(csvOf(numbered(150, 'old')));
    await feed.record(csvOf(numbered(140, 'new')));
    await wake(stack.services.temporal, 'feed', 'killed');
    await until('the worker is killed', () => killing);
    await stack.serve('worker');
    const { outcome } = await feed.run();
    assert.deepEqual([(await feed.results(at)).created.length, outcome.updated, outcome.deleted], [150, 140, 10]);
    assert.deepEqual(valuesIn(api), new Map(numbered(140, 'new')));
    assert.equal(api.requests.filter(({ id }) => id === '0').length, 2, 'what was noted as sent is not sent again');
    const values = api.requests.flatMap(({ body }) => body?.v ?? []);
    assert.ok(values.lastIndexOf('old') < values.indexOf('new'));
  });
});
