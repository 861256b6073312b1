import { equal } from 'node:assert/strict';
import { fireFaults, seededRandom, startCluster } from '../support/chaos.js';
import { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic } from '../support/firehose-traffic.js';
import { Stack } from '../support/stack.js';
import { DESTINATIONS, type Destination } from './destinations.js';

const TRAFFIC = { producers: 1, longestWindowMs: 400, uniqueNames: true };
/** The lines are cut for this long, and then the workers are killed. */
const CUTS_MS = 4_000;
/** The status shows 100 unconfirmed files at a time. */
const MOST_REVIEWS = 100;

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
        const [api] = nodes as [FirehoseApi];
        const output = place.outputOf({ path: 'file.csv', period: '1m', max_size_mb: 1 });
        const { status, body } = await api.call<{ id: string }>('POST', '/v1/configs', { output });
        equal(status, 201, JSON.stringify(body));
        const traffic = new FirehoseTraffic(nodes, body.id, place.partner, seededRandom(-seed - index / 4), TRAFFIC);
        stops.unshift(() => traffic.stop());
        return { name, place, api, id: body.id, traffic, random };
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
        ...lanes.map(async ({ name, place, api, id, random }) =>
          tally(
            await fireFaults(place.faultsOf(api, id), random, { forMs: CUTS_MS, longestPauseMs: 100 }),
            `${name}: `,
          ),
        ),
        // Each killed part holds deliveries up for 15 s, which the short form has time for once.
        forMs > 0 && fireFaults(faults, random).then(tally),
      ]);
      // A stalled line holds its delivery still. Nothing holds a folder's, so that one is caught last.
      for (const { place } of lanes.toReversed()) await place.catchDelivery();
      await Promise.all([faults['kill worker 1']!(), faults['kill worker 2']!()]);
      tally({ 'kill both workers during deliveries': 1 });
    } while (Date.now() < endMs);

    const results = await Promise.all(
      lanes.map(async ({ name, place, api, id, traffic }) => {
        try {
          await traffic.stop();
          const review = await reviewUnconfirmed(place, api, id, traffic.takenPaths);
          await traffic.verify();
          return [name, { ...traffic.counts, ...review }] as const;
        } catch (cause) {
          throw new Error(`Delivery to ${name} went wrong with seed ${seed}: ${String(cause)}`, { cause });
        }
      }),
    );
    return { fired, places: Object.fromEntries(results) };
  } finally {
    for (const stop of stops) await stop().catch(() => {});
    await stack.stop();
  }
}

/** Does what the manual tells an operator: asks the partner about each unconfirmed file, and dismisses or resends it. */
async function reviewUnconfirmed(place: Destination, api: FirehoseApi, id: string, takenPaths: Set<string>) {
  const counts = { dismissed: 0, resent: 0 };
  for (let review = 0; review < MOST_REVIEWS; review++) {
    await api.flush(id, '100s');
    await place.partner.sweep();
    const { unconfirmed } = await api.status(id);
    if (unconfirmed.length === 0) break;
    for (const { number, path } of unconfirmed) {
      const isResent = place.needsResends && !takenPaths.has(path);
      await api.call('POST', `/v1/configs/${id}/${isResent ? 'resend' : 'dismiss'}`, { file: number });
      counts[isResent ? 'resent' : 'dismissed']++;
    }
  }
  return counts;
}
