import assert from 'node:assert/strict';
import { listPending } from '#dist/jobs/firehose/pending.js';
import { removeSource } from '#dist/jobs/sources/stored-sources.js';
import { wakePending } from '#dist/jobs/upkeep/wake-pending.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { until } from '#dist/test/support/wait.js';
import { freePort } from '#dist/worker/local/ports.js';
import { clientOf, rows } from '../status/helpers.js';

describe('the sweep', () => {
  let stack, client;
  const handleOf = (id) => stack.services.temporal.workflow.getHandle(id);
  const isRunning = (id) =>
    handleOf(id)
      .describe()
      .then(
        ({ status }) => status.name === 'RUNNING',
        () => false,
      );
  /** Nothing is delivered, since no worker runs. */
  async function firehoseWith(messages) {
    const connection = { host: '127.0.0.1', port: await freePort(), username: 'nobody', password: 'never sent' };
    const { id } = await client.firehoses.create(firehoseDocument({ connection }));
    for (let n = 0; n < messages; n++) await client.send(id, { n });
    return id;
  }

  before(async () => {
    stack = await Stack.start();
    client = clientOf(stack, await stack.serve('api'));
  });
  afterEach(async () => stack.services.store.remove(await stack.keys('_quayside/pending/')));
  after(() => stack.stop());

  it('leaves the versions of a pruned source alone, until it is declared again', async () => {
    const feed = await TestFeed.declare(stack, 'pruned', { key: ['sku'] });
    await feed.record(rows(1));
    await removeSource(stack.services.vault, 'pruned');
    assert.equal(await wakePending(stack.services), 0);
    await feed.configure({ key: ['sku'] });
    assert.deepEqual([await wakePending(stack.services), await isRunning('feed/pruned')], [1, true]);
    assert.equal(await wakePending(stack.services), 0, 'it waits for a worker already');
  });

  it('wakes a firehose that is flushed, deleted, crowded or overdue, and none that only gathers', async () => {
    const { store } = stack.services;
    const ids = await Promise.all([1, 1, 1, 100, 1].map(firehoseWith));
    const [, flushed, deleted, crowded, overdue] = ids;
    await client.firehoses.flush(flushed, { waitMs: 0 });
    await client.firehoses.delete(deleted);
    const [{ key, startMs, endMs }] = (await listPending(store, overdue, 'messages')).segments;
    await store.put(key.replace(`${startMs}-${endMs}`, '1000000000000-1000086400000'), await store.get(key));
    for (const id of ids) {
      await until('the API has woken it', () => isRunning(`aggregate/${id}`));
      await handleOf(`aggregate/${id}`).terminate('As if its wake-up were lost');
    }
    assert.equal(await wakePending(stack.services), 4);
    for (const id of [flushed, deleted, crowded, overdue]) assert.ok(await isRunning(`aggregate/${id}`));
  });
});
