import { equal, ok } from 'node:assert/strict';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { segmentsPrefix } from '../../jobs/firehose/keys.js';
import { pathsIn } from '../../test/support/firehose-api.js';
import type { Bench } from '../bench.js';
import { applyLoad } from './load.js';
import { batchesOf, orderMaker } from './messages.js';
import { checkOrders, flush, NDJSON, withRig, type Rig } from './rig.js';

type Measure = (rig: Rig, id: string, folder: string, size: number, bench: Bench) => Promise<number>;

/** Time is linear if the whole takes about ten times what a tenth of it does. */
function growth(what: string, fullSize: number, measure: Measure) {
  return (bench: Bench) =>
    withRig(0, async (rig) => {
      async function timeAt(size: number): Promise<number> {
        const folder = join(rig.partner.folder, 'out');
        const taken = await measure(
          rig,
          await rig.api.create(rig.partner, { path: 'out/orders.csv' }),
          folder,
          size,
          bench,
        );
        rmSync(folder, { recursive: true });
        return taken;
      }
      const size = bench.scaled(fullSize);
      // Or the tenth would pay for the first login and the cold code, and flatter the whole.
      await timeAt(Math.ceil(size / 100));
      const tenth = await bench.median(() => timeAt(Math.ceil(size / 10)));
      const ours = await bench.median(() => timeAt(size));
      const peers = { 'ten times a tenth': 10 * tenth };
      bench.compare({
        what: `${size.toLocaleString('en')} ${what}`,
        ours,
        peers,
        target: 0.8,
        note: await rig.memory(),
      });
    });
}

export const manyMessages = growth(
  'messages in one window, flush to delivered',
  10_000_000,
  async (rig, id, folder, size, bench) => {
    const { api } = rig;
    for (const batch of batchesOf(orderMaker(bench), size, 20_000)) await api.send(id, batch, NDJSON);
    const taken = await rig.time(() => flush(api, id));
    await checkOrders(folder, size);
    return taken;
  },
);

export const oneAtATime = growth(
  'messages one at a time, first request to delivered',
  // Compaction runs every 1,000 segments.
  6_000,
  async (rig, id, _folder, size, bench) => {
    const { api } = rig;
    const url = `${api.url}/v1/webhook?firehose-ids=${id}`;
    const load = { url, token: api.token, body: orderMaker(bench)(0), connections: 1, requests: size };
    const taken = await rig.time(async () => {
      await applyLoad(load);
      // This is what keeps a longer run linear too.
      const { length } = await rig.stack.keys(segmentsPrefix(id, 'messages'));
      ok(length < 3_000, `${length} segments were left uncompacted`);
      await flush(api, id);
    });
    equal((await api.status(id)).totals.rows, size);
    return taken;
  },
);

export const manyPaths = growth(
  'file-path values of 1,000 messages each, first request to delivered',
  1_000,
  async (rig, id, folder, size, bench) => {
    const { api } = rig;
    const batches = [...batchesOf(orderMaker(bench), size * 1_000, 500)];
    const taken = await rig.time(async () => {
      for (const [place, batch] of batches.entries())
        await api.send(id, batch, { ...NDJSON, 'file-path': `out/${place % size}.csv` });
      await flush(api, id);
    });
    equal(pathsIn(folder).length, size);
    await checkOrders(folder, size * 1_000);
    return taken;
  },
);
