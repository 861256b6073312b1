import { fireFaults, seededRandom, startCluster, uploadFaults } from '../support/chaos.js';
import { startFaultServer } from '../support/fault-server.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { Stack } from '../support/stack.js';
import { ForwardTraffic } from './forward-traffic.js';

/** Sends and forwards through a cluster while each part of it is killed. Throws if a message or a file is lost, doubled or cut. */
export async function crashFirehose({ seed, forMs }: { seed: number; forMs: number }) {
  const env = { QUAYSIDE_DELIVERY_DELAY: '100ms', QUAYSIDE_SWEEP_EVERY: '5s' };
  const [stack, partner] = await Promise.all([Stack.start({ env }), startFaultServer()]);
  let traffic: FirehoseTraffic | undefined;
  const forwarding = new ForwardTraffic(stack, seededRandom(seed + 0.25));
  try {
    const { apiUrls, faults } = await startCluster(stack);
    const nodes = apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
    const id = await nodes[0]!.create(partner, { period: '1m', max_size_mb: 1 });
    traffic = new FirehoseTraffic(nodes, id, partner, seededRandom(-seed));
    await forwarding.start();
    // Side by side, so that a process may die while a cut is being mended.
    const tallies = await Promise.all(
      [faults, uploadFaults(partner)].map((menu, place) =>
        fireFaults(menu, seededRandom(seed + place / 2), { forMs, longestPauseMs: 2_000 }),
      ),
    );
    const [, forwarded] = await Promise.all([traffic.verify(), forwarding.verify()]);
    const { unconfirmed_count: unconfirmed } = await nodes[0]!.status(id);
    return {
      fired: Object.assign({}, ...tallies) as Record<string, number>,
      ...traffic.counts,
      ...forwarded,
      unconfirmed,
    };
  } finally {
    await traffic?.stop().catch(() => {});
    await forwarding.stop();
    await Promise.all([stack.stop(), partner.stop()]);
  }
}
