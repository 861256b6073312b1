import assert from 'node:assert/strict';
import { cancelPull, startRun } from '#dist/jobs/pull/operate.js';
import { addLinks } from '#dist/jobs/status/temporal-links.js';
import { wakePending } from '#dist/jobs/upkeep/wake-pending.js';
import { wake } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { findSecret } from '#dist/test/support/find-secret.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { RecordApi } from '#dist/test/support/record-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { clientOf, rows, sftpOf } from '../jobs/status/helpers.js';

describe('what Temporal has of the work', () => {
  let stack, client, partner, api;
  const handleOf = (id) => stack.services.temporal.workflow.getHandle(id);
  const textOf = (payload) => JSON.parse(Buffer.from(payload.data));

  /** The last run's summary, its labelled rows, and the failures of its activities. */
  async function timelineOf(id) {
    const { events } = await handleOf(id).fetchHistory();
    const [summary, ...labels] = events
      .filter((event) => event.userMetadata?.summary && !event.markerRecordedEventAttributes)
      .map((event) => textOf(event.userMetadata.summary));
    const failures = events.flatMap((event) => event.activityTaskFailedEventAttributes?.failure ?? []);
    return { summary, labels, failures: failures.map((one) => `${one.applicationFailureInfo.type}: ${one.message}`) };
  }
  const untilRow = (id, pattern) =>
    until(`${id} has the row ${pattern}`, async () => {
      const timeline = await timelineOf(id).catch(() => undefined);
      return timeline?.labels.some((label) => pattern.test(label)) && timeline;
    });
  const failureOf = (id) =>
    handleOf(id)
      .result()
      .then(assert.fail, ({ cause }) => cause);
  const firehoseNamed = async (name, connection) =>
    (await client.firehoses.create({ name, ...firehoseDocument({ connection }, { path: `${name}.csv` }) })).id;
  async function wokenBySweep() {
    const { temporal } = stack.services;
    const woken = [];
    const workflow = { getHandle: handleOf, signalWithStart: (type) => void woken.push(type) };
    await wakePending({ ...stack.services, temporal: Object.create(temporal, { workflow: { value: workflow } }) });
    return woken.filter((type) => type !== 'aggregate');
  }
  const linkOf = async (id) => (await client.status()).firehoses.find((one) => one.id === id).url;

  before(async () => {
    const env = { QUAYSIDE_SWEEP_EVERY: '1y', QUAYSIDE_DELIVERY_DELAY: '200ms' };
    [stack, partner, api] = await Promise.all([Stack.start({ env }), startFaultServer(), RecordApi.start('sku')]);
    client = clientOf(stack, await stack.serve('up'));
  });
  after(() => Promise.all([stack.stop(), partner.stop(), api.stop()]));

  it('is each attempt and wait of a delivery, and what it sent, for as long as there is a link', async () => {
    const id = await firehoseNamed('orders', partner.connection);
    assert.equal(await linkOf(id), undefined, 'an unused firehose has no workflow');
    partner.faults.dropConnections = Infinity;
    await client.send(id, [{ n: 1 }, { n: 2 }]);
    await client.firehoses.flush(id, { waitMs: 0 });
    await untilRow(`deliver/${id}`, /^Wait \d+ s after attempt \d+ failed: NetworkError$/);
    const { summary, labels, failures } = await untilRow(`deliver/${id}`, /^Send orders-.*csv, attempt \d+$/);
    assert.deepEqual([summary, labels[0]], ['Send the outbox of orders', 'Send the outbox of orders, attempt 1']);
    assert.match(
      failures[0],
      /^NetworkError: orders: attempt 1 failed, with orders-.*csv waiting. The next try is at /,
    );
    const [{ work, label, failure, attempt, next_try }] = (await client.status()).retrying;
    assert.deepEqual([work, label, failure.type], ['delivery', 'orders', 'NetworkError']);
    assert.ok(attempt > 0 && next_try);

    partner.faults.dropConnections = 0;
    const result = await handleOf(`deliver/${id}`).result();
    const [{ path, bytes }] = (await client.firehoses.status(id)).recent;
    assert.deepEqual(result, { firehose: 'orders', files: 1, rows: 2, bytes, paths: [path] });
    assert.equal(await linkOf(id), `${stack.env.TEMPORAL_UI_URL}/namespaces/default/workflows/deliver%2F${id}`);
    // After the namespace's retention, the bucket knows of deliveries that Temporal has no workflow for.
    const status = await client.status();
    status.firehoses[0].id = 'expired';
    await addLinks(status, stack.services.temporal, stack.env);
    assert.equal(status.firehoses[0].url, undefined);
  });

  it('is a failure for a parked firehose, which still wakes', async () => {
    const id = await firehoseNamed('invoices', { ...partner.connection, password: 'not-the-password' });
    await client.send(id, { n: 1 });
    assert.equal((await client.firehoses.flush(id, { waitMs: 60_000 })).state, 'parked');
    const { type, message } = await failureOf(`deliver/${id}`);
    assert.equal(type, 'AuthenticationFailed');
    assert.match(message, /^invoices is parked after attempt 1, with invoices-.*csv waiting\. /);
    assert.deepEqual(await wokenBySweep(), []);

    await client.firehoses.update(id, { name: 'invoices', ...firehoseDocument(partner, { path: 'invoices.csv' }) });
    assert.equal((await client.firehoses.flush(id, { waitMs: 60_000 })).state, 'delivered');
  });

  it('is each attempt of a load, without the record that the target quotes', async () => {
    const feed = await TestFeed.declare(stack, 'prices', { key: 'sku', load: { http: api.settings } });
    assert.equal((await client.status()).feeds[0].url, undefined, 'an unused feed has no workflow');
    api.intercept = ({ body }) => ({ status: 503, body: JSON.stringify(body) });
    const at = await feed.record(rows(3, 'confidential'), 'monday.csv');
    assert.equal((await feed.settle()).failure.type, 'RetriesExhausted');
    const { labels, failures } = await untilRow('feed/prices', /^Stopped until .* after attempt 2 failed/);
    assert.deepEqual(
      labels.filter((label) => label.includes('monday.csv')),
      [
        `Read and compare monday.csv of ${at}, attempt 1`,
        'Send 3 changes of monday.csv, attempt 1',
        'Send 3 changes of monday.csv, attempt 2',
      ],
    );
    assert.deepEqual(
      failures.map((text) => text.split(':')[0]),
      ['NetworkError', 'RetriesExhausted'],
    );
    assert.match((await client.status()).feeds[0].failing.failure.message, /confidential/);
    assert.deepEqual(await wokenBySweep(), []);

    api.intercept = () => undefined;
    assert.equal(await client.replay('prices'), at);
    const counts = { records: 3, created: 3, updated: 0, deleted: 0, errors: 0, refused: 0 };
    assert.deepEqual(await handleOf('feed/prices').result(), {
      feed: 'prices',
      loads: [{ at, file: 'monday.csv', ...counts }],
    });

    api.intercept = ({ body }) => ({ status: 422, body: JSON.stringify(body) });
    await feed.record(rows(3, 'confidential') + 'new;confidential\n', `${'価'.repeat(200)}tuesday.csv`);
    assert.match((await feed.settle()).failure.message, /confidential/);
    const { type, message, details } = await failureOf('feed/prices');
    assert.deepEqual([type, details[0].loads.at(-1).refused], ['LoadRefused', 1]);
    assert.match(message, /^prices: 価+tuesday.csv of .* is not loaded in full/);
    const places = await findSecret(stack, 'confidential', partner.password);
    assert.deepEqual(
      places.filter((place) => place.startsWith('history')),
      [],
    );
  });

  it('is one look at what is pending for a whole load, and another after a wake-up', async () => {
    const feed = await TestFeed.declare(stack, 'stock', {
      key: 'sku',
      load: { http: { create: api.settings.create } },
    });
    const wakeUp = () => wake(stack.services.temporal, 'feed', 'stock');
    async function looksFor(text) {
      await feed.record(text);
      const handle = await wakeUp();
      assert.equal((await handle.result()).loads.length, 1);
      return (await handle.fetchHistory()).events.filter(
        (event) => event.markerRecordedEventAttributes?.markerName === 'core_local_activity',
      ).length;
    }
    api.intercept = () => 201;
    assert.equal(await looksFor(rows(1)), 1);
    api.intercept = () => wakeUp().then(() => 201);
    assert.equal(await looksFor(rows(2)), 2);
  });

  it('agrees with the answer to a cancellation that comes as the pull ends', async () => {
    await TestFeed.declare(stack, 'quick', {}, { sftp: sftpOf(partner, { include: 'orders*' }) });
    const { temporal } = stack.services;
    let release;
    const frozen = new Promise((resolve) => (release = resolve));
    partner.faults.before = () => frozen;
    // The pull ends between the look at it and the request to cancel it.
    function getHandle(...names) {
      const handle = temporal.workflow.getHandle(...names);
      return { ...handle, cancel: () => (release(), handle.result().then(() => handle.cancel())) };
    }
    await startRun(stack.services, 'quick');
    const late = Object.create(temporal, { workflow: { value: { getHandle } } });
    assert.deepEqual(await cancelPull(late, 'quick'), { source: 'quick', cancelled: false, ended: 'succeeded' });
  });

  it('gives the status the next try of an input that is down', async () => {
    const connection_string = `postgres://reader:unused-password@127.0.0.1:${await freePort()}/shop`;
    const input = { type: 'SQL', sql: { connection_string, query: 'select 1 as one' } };
    const { id } = await client.firehoses.create({ ...firehoseDocument(partner), input });
    await client.firehoses.run(id, { waitMs: 0 });
    const retryOf = async () => (await client.status()).retrying.find(({ subject }) => subject === id);
    const { work, failure, attempt, since, next_try } = await until('it is retried', retryOf);
    assert.deepEqual([work, failure.type], ['input', 'NetworkError']);
    assert.ok(attempt > 0 && next_try > since);
  });
});
