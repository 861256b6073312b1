import assert from 'node:assert/strict';
import pLimit from 'p-limit';
import { failureOf } from '#dist/domain/failures.js';
import { cancelPull } from '#dist/jobs/pull/operate.js';
import { startPull } from '#dist/jobs/pull/pull-workflows.js';
import { readStatus } from '#dist/jobs/status/read-status.js';
import { readPartnerQueues } from '#dist/platform/partner-queues.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { startSilentHost } from '#dist/test/support/silent-host.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { putFiles, TestSource } from './helpers.js';

const SOURCES = 500;

describe(`${SOURCES} sources that wait for one silent host`, () => {
  let stack, api, silent, healthy, waiting;
  const queued = async () => (await readPartnerQueues(stack.services.store, 60_000)).flatMap((queue) => queue.queued);
  const outcomeOf = (handle) => handle.result().catch((error) => failureOf(error).type);

  before(async function () {
    this.timeout(600_000);
    [stack, silent, healthy] = await Promise.all([
      Stack.start({ env: { QUAYSIDE_PROGRESS_LIMIT: '9s' } }),
      startSilentHost(),
      startFaultServer(),
    ]);
    const sftp = { port: silent.port, login_timeout: '1h' };
    const [up, sources] = await Promise.all([
      stack.serve('up'),
      pLimit(8).map(Array.from({ length: SOURCES }), () => TestSource.create(stack, healthy, sftp)),
    ]);
    api = new FirehoseApi(up.url, stack.env.QUAYSIDE_TOKEN);
    waiting = await pLimit(8).map(sources, async ({ name }) => ({
      name,
      handle: await startPull(stack.services.temporal, name),
    }));
    await until('all have asked for a turn', async () => (await queued()).length === SOURCES - 16, 500_000);
  });
  afterEach(() => assert.equal(silent.held(), 4, 'the silent host still holds max_connections sockets'));
  after(() => Promise.all([stack.stop(), silent.stop(), healthy.stop()]));

  it('do not hold up a healthy pull', async () => {
    putFiles(healthy.folder, { 'out/a.csv': 'whole' });
    const source = await TestSource.create(stack, healthy, { directory: '/out' });
    assert.equal((await source.pull()).files, 1);
    await source.assertHolds({ 'a.csv': 'whole' });
  });

  it('do not hold up a flush', async () => {
    const id = await api.create(healthy, { path: 'in/orders.csv' });
    await api.send(id, { sku: 'A1' });
    await api.flush(id);
    assert.deepEqual(Object.values(filesIn(`${healthy.folder}/in`)), ['sku\nA1\n']);
  });

  it('do not hold up the cancel of a healthy pull', async () => {
    putFiles(healthy.folder, { 'slow/a.csv': 'whole' });
    healthy.faults.stall = { during: 'read', offset: 0 };
    const { name } = await TestSource.create(stack, healthy, { directory: '/slow', stall_timeout: '1h' });
    const handle = await startPull(stack.services.temporal, name);
    await until('it is in the middle of its file', () => healthy.fired.includes('stall'));
    await cancelPull(stack.services.temporal, name);
    assert.equal(await outcomeOf(handle), 'Cancelled');
  });

  it('can be cancelled, with a turn or without', async () => {
    const ids = await queued();
    for (const hasTurn of [false, true]) {
      const place = waiting.findIndex(({ name }) => ids.includes(`pull/${name}`) !== hasTurn);
      const [{ name, handle }] = waiting.splice(place, 1);
      await cancelPull(stack.services.temporal, name);
      assert.equal(await outcomeOf(handle), 'Cancelled');
    }
    await until('another has the connection', () => silent.held() === 4);
  });

  it('are each a problem, with the cause, unless they were cancelled', async () => {
    const problems = await until('the status has problems', async () => {
      const status = await readStatus(stack.services);
      return status.problems.length > 0 && status.problems;
    });
    assert.deepEqual(
      problems.map(({ kind, subject }) => `${kind} ${subject}`).sort(),
      waiting.map(({ name }) => `source_waiting ${name}`).sort(),
    );
    assert.match(problems[0].message, new RegExp(`127.0.0.1:${silent.port} does not answer. Check the address`));
  });
});
