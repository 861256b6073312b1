import assert from 'node:assert/strict';
import { QuaysideProcess } from '../../test/support/quayside-process.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { Stack } from '../../test/support/stack.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import { seconds, type Bench } from '../bench.js';

/** From an empty folder. The limit is the two servers' own start, with nothing of Quayside's. */
export async function startUp(bench: Bench): Promise<void> {
  const stops: number[] = [];
  const ours = await bench.median(async () => {
    const up = new QuaysideProcess(['up'], { cwd: scratchFolder('up'), env: { QUAYSIDE_LISTEN: `${LOOPBACK}:0` } });
    try {
      const taken = await seconds(() => up.ready());
      assert.equal((await fetch(`${up.url}/readyz`)).status, 200);
      return taken;
    } finally {
      stops.push(await seconds(() => up.stop()));
    }
  });
  const servers = await bench.median(async () => {
    let stack!: Stack;
    const taken = await seconds(async () => (stack = await Stack.start()));
    await stack.stop();
    return taken;
  });
  bench.compare({ what: 'quayside up, until ready', ours, peers: { 'the limit: Temporal and MinIO alone': servers } });
  bench.compare({ what: 'quayside up, stopping', ours: await bench.median(async (run) => stops[run]!), peers: {} });
}
