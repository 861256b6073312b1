import { equal } from 'node:assert/strict';
import { fileURLToPath } from 'node:url';
import { startServerProcess } from '../../test/support/sftp-server.js';
import { seconds, type Bench } from '../bench.js';
import { applyLoad } from './load.js';
import { orderMaker } from './messages.js';
import { redisStreamRate } from './redis.js';
import { flush, withRig } from './rig.js';

const WARM_UP_MS = 2_000;

interface Intake {
  batch: number;
  connections: number;
  forMs: number;
  target: number;
  gzip?: boolean;
}

/** Durable intake, with a worker compacting beside it, against a server that parses and discards. */
export function intake({ batch, connections, forMs, target, gzip }: Intake) {
  return (bench: Bench) =>
    withRig(0, async (rig) => {
      const { api, partner } = rig;
      const order = orderMaker(bench);
      const body = batch === 1 ? order(0) : `[${Array.from({ length: batch }, (_, number) => order(number)).join()}]`;
      const id = await api.create(partner);
      const { token } = (await api.call<{ token: string }>('POST', '/v1/tokens', { firehoses: [id] })).body;

      const pace = { connections, warmUpMs: WARM_UP_MS, forMs: WARM_UP_MS + forMs };

      async function rateAt(base: string, tally = { messages: 0 }): Promise<number> {
        const url = `${base}/v1/webhook?firehose-ids=${id}`;
        const { accepted, rate } = await applyLoad({ url, token, body, gzip, ...pace });
        tally.messages += accepted * batch;
        return rate * batch;
      }

      async function discardingRate(...flags: string[]): Promise<number> {
        const program = fileURLToPath(new URL('discarding-server.js', import.meta.url));
        const peer = await startServerProcess([process.execPath, program, ...flags], /listening at \S+ now/);
        return bench.median(() => rateAt(/at (\S+)/.exec(peer.log())![1]!)).finally(peer.stop);
      }

      const peers: Record<string, number> = {};
      if (batch === 1) peers['bare node:http, parse and discard'] = await discardingRate('--bare');
      peers['Fastify, parse and discard'] = await discardingRate(...(gzip ? ['--gzip'] : []));
      if (batch === 1)
        peers['Redis Streams, a sync on each write'] = await bench.median(() => redisStreamRate(body, pace));
      const tally = { messages: 0 };
      const ours = await bench.median(() => rateAt(api.url, tally));
      await flush(api, id);
      equal((await api.status(id)).totals.rows, tally.messages);
      const what = `Intake: ${batch === 1 ? 'lone messages' : `${gzip ? 'gzipped ' : ''}batches of ${batch}`}, ${connections} connections`;
      const [first, ...references] = Object.entries(peers).map(([name, rate]) => ({ [name]: rate }));
      bench.compare({ what, unit: 'messages/s', ours, peers: first!, target, note: await rig.memory() });
      for (const peers of references) bench.compare({ what, unit: 'messages/s', ours, peers });
    });
}

/** A message is answered once it is stored, so the limit is a PUT of the same bytes. */
export const awaited = (bench: Bench) =>
  withRig(0, async ({ api, partner, stack }) => {
    const [count, body] = [bench.scaled(900), orderMaker(bench)(0)];
    const msEach = (all: (run: number) => Promise<unknown>) =>
      bench.median(async (run) => (1000 * (await seconds(() => all(run)))) / count);
    const put = await msEach(async (run) => {
      for (let number = 0; number < count; number++) await stack.services.store.put(`peer/${run}-${number}`, body);
    });
    const id = await api.create(partner);
    const url = `${api.url}/v1/webhook?firehose-ids=${id}`;
    const ours = await msEach(() => applyLoad({ url, token: api.token, body, connections: 1, requests: count }));
    await flush(api, id);
    equal((await api.status(id)).totals.rows, count * bench.runs);
    bench.compare({ what: 'Intake: one message, awaited', unit: 'ms', ours, peers: { 'a bare PUT': put } });
  });
