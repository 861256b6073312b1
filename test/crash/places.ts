import { fireFaults, seededRandom, startCluster } from '../support/chaos.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { Stack } from '../support/stack.js';
import { DESTINATIONS } from './destinations.js';
import { PlaceTraffic } from './place-traffic.js';

const TRAFFIC = { producers: 1, longestWindowMs: 400 };
/** The lines are cut for this long, and then the workers are killed. */
const CUTS_MS = 4_000;

/**
 * Delivers to a folder, an FTPS server and a bucket, whose partners take each file as it shows. The lines are cut at seeded
 * bytes, and the workers are killed in the middle of deliveries. Throws if a message is lost, doubled or cut.
 */
export async function crashPlaces({ seed, forMs }: { seed: number; forMs: number }) {
  const stack = await Stack.start({ env: { QUAYSIDE_DELIVERY_DELAY: '50ms', QUAYSIDE_SWEEP_EVERY: '5s' } });
  const stops: (() => Promise<unknown>)[] = [];
  try {
    const cluster = startCluster(stack);
    cluster.catch(() => {});
    const lanes = await Promise.all(
      Object.entries(DESTINATIONS).map(async ([name, start], index) => {
        const random = seededRandom(seed + index / 4);
        const place = await start(random);
        stops.push(() => place.stop());
        const nodes = (await cluster).apiUrls.map((url) => new FirehoseApi(url, stack.env.QUAYSIDE_TOKEN));
        const traffic = await PlaceTraffic.start(name, place, nodes, seededRandom(-seed - index / 4), TRAFFIC);
        stops.unshift(() => traffic.stop());
        return { name, place, traffic, random };
      }),
    );

    const { faults } = await cluster;
    const random = seededRandom(seed + 0.9);
    const fired: Record<string, number> = {};
    const tally = (counts: Record<string, number>, prefix = '') => {
      for (const [name, count] of Object.entries(counts)) fired[prefix + name] = (fired[prefix + name] ?? 0) + count;
    };
    const endMs = Date.now() + forMs;
    do {
      await Promise.all([
        ...lanes.map(async ({ name, traffic, random }) =>
          tally(await fireFaults(traffic.faults, random, { forMs: CUTS_MS, longestPauseMs: 100 }), `${name}: `),
        ),
        // Each killed part holds deliveries up for 15 s, which the short form has time for once.
        forMs > 0 && fireFaults(faults, random).then(tally),
      ]);
      // A stalled line holds its delivery still. Nothing holds a folder's, so that one is caught last.
      for (const { place } of lanes.toReversed()) await place.catchDelivery();
      await Promise.all([faults['kill worker 1']!(), faults['kill worker 2']!()]);
      tally({ 'kill both workers during deliveries': 1 });
    } while (Date.now() < endMs);

    const results = await Promise.all(lanes.map(async ({ name, traffic }) => [name, await traffic.verify()] as const));
    return { fired, places: Object.fromEntries(results) };
  } finally {
    for (const stop of stops) await stop().catch(() => {});
    await stack.stop();
  }
}
