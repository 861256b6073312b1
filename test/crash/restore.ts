import { deepEqual, equal, ok } from 'node:assert/strict';
import { randomUUID } from 'node:crypto';
import { setTimeout as sleep } from 'node:timers/promises';
import { PENDING } from '../../domain/layout.js';
import { MAIN_QUEUE } from '../../domain/task-queues.js';
import { FeedJournal } from '../../jobs/feed/feed-journal.js';
import { findSource, removeSource } from '../../jobs/sources/stored-sources.js';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { seededRandom } from '../support/chaos.js';
import { startFaultServer, type FaultServer } from '../support/fault-server.js';
import { TestFeed } from '../support/feeds.js';
import { FirehoseApi, pathsIn } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import type { QuaysideProcess } from '../support/quayside-process.js';
import { Stack } from '../support/stack.js';
import { keepDeletedObjects } from '../support/versioned-bucket.js';
import { until } from '../support/wait.js';

/** Longer than a ledger keeps its marks, and than anything of a deleted firehose is kept. */
const JUMP_MS = 3 * 86_400_000;
const SHORT_RETENTION = { retention: '1d' };

/** One `quayside up` on a fixed address, whose clock can be put forward. */
class Installation {
  aheadMs = 0;
  readonly api: FirehoseApi;
  private running: QuaysideProcess | undefined;

  constructor(
    readonly stack: Stack,
    private readonly address: string,
  ) {
    this.api = new FirehoseApi(`http://${address}`, stack.env.QUAYSIDE_TOKEN);
  }

  /** Requests to the store are signed with `new Date()`, which stays true. */
  async start(): Promise<void> {
    const clock = `const { now } = Date; Date.now = () => now() + ${this.aheadMs};`;
    const NODE_OPTIONS = `--import=data:text/javascript,${encodeURIComponent(clock)}`;
    this.running = await this.stack.serve('up', { QUAYSIDE_LISTEN: this.address, NODE_OPTIONS });
  }

  async stop(signal?: NodeJS.Signals): Promise<void> {
    await this.running?.stop(signal);
  }

  async applyRetention(): Promise<void> {
    const options = { taskQueue: MAIN_QUEUE, workflowId: randomUUID() };
    const { failed } = (await this.stack.services.temporal.workflow.execute('retention', options)) as {
      failed: number;
    };
    equal(failed, 0);
  }
}

/** Uses a token, a firehose and a source, and removes each. The function that it gives throws if one is back. */
async function useAndRemove({ stack, api }: Installation, partner: FaultServer, lasting: string, source: string) {
  const id = await api.create(partner, { path: `${source}/file.csv` }, SHORT_RETENTION);
  const request = { name: source, firehoses: [id, lasting] };
  const { body: token } = await api.call<{ id: string; token: string }>('POST', '/v1/tokens', request);
  const producer = new FirehoseApi(api.url, token.token);
  await producer.send(id, { n: 1 });
  await producer.send(id, 'a document', { 'content-type': 'text/plain' });
  equal((await api.flush(id)).state, 'delivered');
  await TestFeed.declare(stack, source, {});
  await removeSource(stack.services.vault, source);
  for (const path of [`/v1/tokens/${token.id}`, `/v1/configs/${id}`])
    equal((await api.call('DELETE', path)).status, 204);
  const files = pathsIn(partner.folder);

  const requireGone = async () =>
    deepEqual(
      {
        token: (await producer.post(lasting, { n: -1 })).status,
        firehose: (await api.call('GET', `/v1/configs/${id}/status`)).status,
        source: await findSource(stack.services.vault, source),
        files: pathsIn(partner.folder),
      },
      { token: 401, firehose: 404, source: undefined, files },
    );
  return { id, requireGone };
}

/**
 * Lets days pass, and then, under traffic, brings back every object that was ever deleted. Throws if a message or a
 * version comes twice, if anything that was removed works again, or if the leftovers stay.
 */
export async function crashRestore({ seed, forMs }: { seed: number; forMs: number }) {
  const env = { QUAYSIDE_DELIVERY_DELAY: '100ms', QUAYSIDE_SWEEP_EVERY: '2s' };
  const [stack, partner, former] = await Promise.all([Stack.start({ env }), startFaultServer(), startFaultServer()]);
  const { store } = stack.services;
  const random = seededRandom(seed);
  const counts = { restores: 0, accepted: 0, revived: { segments: 0, documents: 0, markers: 0, blobs: 0 } };
  let traffic: FirehoseTraffic | undefined;
  try {
    const undoDeletions = await keepDeletedObjects(store.settings);
    const installation = new Installation(stack, `${LOOPBACK}:${await freePort()}`);
    const { api } = installation;
    await installation.start();
    const id = await api.create(partner, { period: '1m' }, SHORT_RETENTION);
    const feed = await TestFeed.declare(stack, 'stock', { key: ['sku'] });
    const outcomes = async () => (await new FeedJournal(store, feed.name).refresh()).outcomes;
    const startTraffic = () => (traffic = new FirehoseTraffic([api], id, partner, random));
    const deliverSome = async (running: FirehoseTraffic) => {
      const before = running.counts.files;
      await until('files have arrived', () => running.counts.files > before + 3);
      await api.flush(id);
    };

    for (const endMs = Date.now() + forMs; counts.restores === 0 || Date.now() < endMs; counts.restores++) {
      const before = startTraffic();
      const removed = await useAndRemove(installation, former, id, `former-${counts.restores}`);
      for (const amount of [1, 2]) await feed.add(`sku,amount\nA,${counts.restores}.${amount}\n`);
      await before.verify();
      await installation.stop();

      installation.aheadMs += JUMP_MS;
      await installation.start();
      const during = startTraffic();
      await deliverSome(during);
      await installation.applyRetention();
      await removed.requireGone();
      const loaded = await outcomes();
      await sleep(random() * 500);
      await installation.stop(counts.restores % 2 === 0 ? 'SIGTERM' : 'SIGKILL');

      const revived = await undoDeletions();
      const parts = {
        segments: '/segments/',
        documents: '/vault/documents/',
        markers: '/pending/feed/',
        blobs: '/blobs/',
      };
      for (const kind of Object.keys(parts) as (keyof typeof parts)[])
        counts.revived[kind] += revived.filter((key) => key.includes(parts[kind])).length;
      ok(revived.some((key) => key.includes(removed.id)));
      await installation.start();
      await removed.requireGone();
      await deliverSome(during);
      await during.verify();
      await installation.applyRetention();
      await until('the leftovers are gone', async () => {
        const keys = await stack.keys();
        return !keys.some((key) => key.startsWith(PENDING) || key.includes(removed.id));
      });
      await during.verify();
      await removed.requireGone();
      deepEqual(await outcomes(), loaded);
      counts.accepted += before.counts.accepted + during.counts.accepted;

      // The next round's requests have the same idempotency keys.
      if (Date.now() >= endMs) continue;
      await installation.stop();
      installation.aheadMs += JUMP_MS;
      await installation.start();
    }
    return counts;
  } finally {
    await traffic?.stop().catch(() => {});
    await Promise.all([stack.stop(), partner.stop(), former.stop()]);
  }
}
