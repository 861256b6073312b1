import assert from 'node:assert/strict';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { lookAtTarget } from '#dist/jobs/feed/target.js';
import { cancelPull } from '#dist/jobs/pull/operate.js';
import { readStatus } from '#dist/jobs/status/read-status.js';
import { readPartnerQueues } from '#dist/platform/partner-queues.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { FirehoseApi, pathsIn } from '#dist/test/support/firehose-api.js';
import { startSilentHost } from '#dist/test/support/silent-host.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from './helpers.js';

const TURNS = 16;
const MANY = TURNS + 4;
const LIMIT_MS = 2_000;

describe("turns at a partner's server", () => {
  let stack, api, worker, silent, server;
  const queues = () => readPartnerQueues(stack.services.store, 60_000);
  const queuedOf = async (kind) => (await queues()).flatMap(({ queued }) => queued.filter((id) => id.startsWith(kind)));
  const many = (make) => pLimit(8).map(Array.from({ length: MANY }), (_, index) => make(index));
  const problemsOf = async (subjects) =>
    (await readStatus(stack.services)).problems.filter(({ subject }) => subjects.includes(subject));

  before(async () => {
    stack = await Stack.start({ env: { QUAYSIDE_PROGRESS_LIMIT: `${LIMIT_MS}ms`, QUAYSIDE_DELIVERY_DELAY: '50ms' } });
    const [node, first] = await Promise.all([stack.serve('api'), stack.serve('worker')]);
    worker = first;
    api = new FirehoseApi(node.url, stack.env.QUAYSIDE_TOKEN);
  });
  beforeEach(async () => ([silent, server] = await Promise.all([startSilentHost(), startFaultServer()])));
  afterEach(() => Promise.all([silent.stop(), server.stop()]));
  after(() => stack.stop());

  it('lets every source through once a silent host answers, and ends their problems', async () => {
    putFiles(server.folder, { 'a.csv': 'whole' });
    const sources = await many(() => TestSource.create(stack, server, { port: silent.port }));
    const names = sources.map(({ name }) => name);
    const pulls = Promise.all(sources.map((source) => source.pull()));
    await until('all are problems', async () => (await problemsOf(names)).length === MANY);
    silent.recover(server.port);
    assert.deepEqual(new Set((await pulls).map(({ files }) => files)), new Set([1]));
    assert.deepEqual(await problemsOf(names), []);
    const timelines = await Promise.all(sources.map((source) => source.timeline()));
    assert.ok(timelines.some(({ rows }) => rows.includes('Wait for a turn at the server')));
  });

  it('wakes the waiting sources when their worker stops', async () => {
    putFiles(server.folder, { 'a.csv': 'whole' });
    const sources = await many(() => TestSource.create(stack, server, { port: silent.port }));
    const pulls = Promise.all(sources.map((source) => source.pull()));
    await until('the others are queued', async () => {
      const queued = await queuedOf('pull/');
      return sources.filter(({ name }) => queued.includes(`pull/${name}`)).length === MANY - TURNS;
    });
    const queued = (await queuedOf('pull/')).filter((id) => sources.some(({ name }) => id === `pull/${name}`));
    const stopped = worker.stop();
    for (const id of queued) {
      await until(`${id} is woken`, async () => {
        const { events } = await stack.services.temporal.workflow.getHandle(id).fetchHistory();
        return events.some((event) => event.workflowExecutionSignaledEventAttributes);
      });
    }
    silent.recover(server.port);
    assert.equal((await stopped).status, 0);
    worker = await stack.serve('worker');
    assert.deepEqual(new Set((await pulls).map(({ files }) => files)), new Set([1]));
  });

  it('sees no problem in a long queue that moves', async () => {
    putFiles(server.folder, { 'a.csv': Buffer.alloc(50_000) });
    let isSlow = true;
    server.faults.shortReads = () => (isSlow ? 1 : 32_768);
    server.faults.before = () => (isSlow ? new Promise((resolve) => setTimeout(resolve, 20)) : undefined);
    const sources = await many(() => TestSource.create(stack, server, { max_connections: 1 }));
    const pulls = Promise.all(sources.map((source) => source.pull()));
    await until('some are queued', async () => (await queuedOf('pull/')).length >= MANY - 13);
    for (const endMs = Date.now() + 2 * LIMIT_MS; Date.now() < endMs;)
      assert.deepEqual(await problemsOf(sources.map(({ name }) => name)), []);
    isSlow = false;
    assert.deepEqual(new Set((await pulls).map(({ attempts }) => attempts)), new Set([1]));
    assert.equal(server.counts.mostOpenSockets, 1);
  });

  it('sees no problem in one slow reply, and one in a lone source whose host says nothing', async () => {
    const slow = new TestSource(stack, 'export');
    await slow.configure({ url: `http://127.0.0.1:${silent.port}/export.csv` });
    const slowPull = slow.pull();
    await until('the request is there', () => silent.held() === 1);
    server.faults.silentConnections = 1;
    const lone = await TestSource.create(stack, server);
    const lonePull = lone.pull();
    await until('the lone source is a problem', async () => (await problemsOf([lone.name])).length === 1);
    assert.deepEqual(await problemsOf([slow.name]), []);
    await Promise.all([slow, lone].map(({ name }) => cancelPull(stack.services.temporal, name)));
    await Promise.all([slowPull, lonePull]);
  });

  it('keeps URL sources on a silent host to their turns, and reports them', async () => {
    const sources = await many(async (index) => {
      const source = new TestSource(stack, `web${index}`);
      await source.configure({ url: `http://127.0.0.1:${silent.port}/${index}.csv` });
      return source;
    });
    const pulls = Promise.all(sources.map((source) => source.pull()));
    await until('all are problems', async () => (await problemsOf(sources.map(({ name }) => name))).length === MANY);
    await until('the turns are taken', () => silent.held() >= TURNS);
    assert.equal(silent.held(), TURNS);
    await silent.stop();
    assert.deepEqual(new Set((await pulls).map(({ type }) => type)), new Set(['RetriesExhausted']));
  });

  it('keeps firehoses on a silent host to their turns, names the host, and delivers them all later', async () => {
    const partner = { connection: { ...server.connection, port: silent.port } };
    const ids = await many(async (index) => {
      const id = await api.create(partner, { path: `in/${index}-orders.csv` });
      await api.send(id, { sku: index });
      await api.flush(id, '10ms');
      return id;
    });
    await until('the others are queued', async () => (await queuedOf('deliver/')).length === MANY - TURNS);
    const [queuedId] = await queuedOf('deliver/');
    await until('a queued one names the host', async () =>
      (await api.status(queuedId.slice('deliver/'.length))).problem?.failure.message.includes('does not answer'),
    );
    // They share an account, so one login goes first.
    assert.equal(silent.held(), 1);
    silent.recover(server.port);
    await until(
      'all have arrived',
      () => pathsIn(server.folder).filter((path) => path.endsWith('.csv')).length === ids.length,
    );
  });

  it('waits for a silent database once, and not for each of its feeds', async () => {
    const connection_string = `postgres://shop@127.0.0.1:${silent.port}/shop`;
    const look = (patienceMs) =>
      lookAtTarget({ load: { postgres: { connection_string, table: 't' } } }, [], patienceMs);
    await assert.rejects(look(100), /PostgreSQL is unavailable: timeout/);
    for (let feed = 0; feed < MANY; feed++) await assert.rejects(look(3_600_000), /PostgreSQL is unavailable: timeout/);
    assert.equal(silent.held(), 1);
    await silent.stop();
    await until('it is asked again', () => look(100).catch(({ message }) => message.includes('ECONNREFUSED')));
  });

  it('keeps feeds on a silent target to their turns', async () => {
    const load = { http: { create: `POST http://127.0.0.1:${silent.port}/products` } };
    const feeds = Array.from({ length: MANY }, (_, index) => [`f${index}`, { match: `${index}.csv`, key: 'id', load }]);
    putFiles(server.folder, Object.fromEntries(feeds.map((_, index) => [`${index}.csv`, 'id\n1\n'])));
    await (await TestSource.create(stack, server, {}, { feeds: Object.fromEntries(feeds) })).pull();
    await until('the others are queued', async () => (await queuedOf('feed/')).length === MANY - TURNS, 150_000);
    await until('the turns are taken', () => silent.held() >= TURNS);
    assert.equal(silent.held(), TURNS);

    writeFileSync(join(stack.folder, 'other.csv'), 'id\n1\n');
    await new TestSource(stack, 'other').configure({ feed: { key: 'id' } });
    assert.match(await stack.output(['ingest', 'other', 'other.csv']), /1 created/);
  });
});
