import { fireFaults, seededRandom, startCluster, uploadFaults } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { Stack } from '../support/stack.js';

/** Sends through a cluster while every part of it is killed in turn. Throws if a message is lost, doubled or cut. */
export async function crashFirehose({ seed, forMs }: { seed: number; forMs: number }) {
  const env = { QUAYSIDE_DELIVERY_DELAY: '100ms', QUAYSIDE_SWEEP_EVERY: '5s' };
  const [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
  let traffic: FirehoseTraffic | undefined;
  try {
    const { apiUrls, faults } = await startCluster(stack);
    const nodes = apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    const id = await nodes[0]!.create(partner, { period: '1m', max_size_mb: 1 });
    traffic = new FirehoseTraffic(nodes, id, partner, seededRandom(-seed));
    // Side by side, so that a process may die while a cut is being mended.
    const tallies = await Promise.all(
      [faults, uploadFaults(partner)].map((menu, place) =>
        fireFaults(menu, seededRandom(seed + place / 2), { forMs, longestPauseMs: 2_000 }),
      ),
    );
    await traffic.verify();
    const { unconfirmed_count: unconfirmed } = await nodes[0]!.status(id);
    return { fired: Object.assign({}, ...tallies) as Record<string, number>, ...traffic.counts, unconfirmed };
  } finally {
    await traffic?.stop().catch(() => {});
    await Promise.all([stack.stop(), partner.stop()]);
  }
}
