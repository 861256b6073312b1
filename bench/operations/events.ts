import assert from 'node:assert/strict';
import { json } from 'node:stream/consumers';
import type { QuaysideEvent } from '../../domain/events.js';
import { eventLogOf } from '../../jobs/events/event-log.js';
import { putReceiver } from '../../jobs/events/receivers.js';
import { TestFeed } from '../../test/support/feeds.js';
import { Stack } from '../../test/support/stack.js';
import { startStoreProxy } from '../../test/support/store-proxy.js';
import { until } from '../../test/support/wait.js';
import { seconds, type Bench } from '../bench.js';

const YEAR_MS = 365 * 86_400_000;

/** How soon a load reaches a receiver, and how long the command takes to read a log of a year. */
export async function events(bench: Bench): Promise<void> {
  const [stack, hook] = await Promise.all([Stack.start(), startStoreProxy('')]);
  try {
    const count = bench.scaled(100_000);
    const startMs = Date.now() - YEAR_MS;
    const year = Array.from({ length: count }, (_, n) => {
      const atMs = startMs + Math.floor((n * YEAR_MS) / count);
      return { type: 'run', subject: `source${n % 100}`, by: 'admin', atMs } as const;
    });
    await eventLogOf(stack.services.store).add([{ events: year }]);

    const arrivedMs = new Map<string | undefined, number>();
    hook.handle = async (incoming, reply) => {
      arrivedMs.set(((await json(incoming)) as QuaysideEvent).version, Date.now());
      reply.end();
    };
    const secret = bench.bytes(32).toString('base64');
    await putReceiver(stack.services, { name: 'hook', url: hook.endpoint, secret, events: ['version.loaded'] });
    const [feed] = await Promise.all([TestFeed.declare(stack, 'shop', { key: ['sku'] }), stack.serve('worker')]);
    const delay = await bench.median(async (run) => {
      const { at, finishedMs } = (await feed.add(`sku;price\na;${run}\n`)).outcome!;
      return ((await until('the receiver has the load', () => arrivedMs.get(at))) - finishedMs) / 1_000;
    });
    bench.compare({ what: 'From the end of a load to its webhook', ours: delay, peers: {} });

    for (const options of [[], ['--since', '1d']]) {
      const read = async () => assert.match(await stack.output(['events', ...options]), /version\.loaded/);
      const what = `\`${['events', ...options].join(' ')}\`, of ${count.toLocaleString('en')} events`;
      bench.compare({ what, ours: await bench.median(() => seconds(read)), peers: {} });
    }
  } finally {
    hook.stop();
    await stack.stop();
  }
}
