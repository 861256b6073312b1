import { equal } from 'node:assert/strict';
import type { FaultMenu } from '../support/chaos.js';
import type { FirehoseApi } from '../support/firehose-api.js';
import { FirehoseTraffic, type TrafficOptions } from '../support/firehose-traffic.js';
import type { Destination } from './destinations.js';

/** The status shows 100 unconfirmed files at a time. */
const MOST_REVIEWS = 100;

/** Messages and documents for one destination. Its operator calls the first of the API's nodes. */
export class PlaceTraffic {
  private constructor(
    readonly name: string,
    private readonly place: Destination,
    private readonly api: FirehoseApi,
    private readonly id: string,
    private readonly traffic: FirehoseTraffic,
  ) {}

  static async start(
    name: string,
    place: Destination,
    nodes: FirehoseApi[],
    random: () => number,
    { retention, ...options }: TrafficOptions & { retention?: string },
  ): Promise<PlaceTraffic> {
    const [api] = nodes as [FirehoseApi];
    const output = place.outputOf({ file: { path: 'file.csv', period: '1m', max_size_mb: 1 }, retention });
    const { status, body } = await api.call<{ id: string }>('POST', '/v1/configs', { output });
    equal(status, 201, JSON.stringify(body));
    const traffic = new FirehoseTraffic(nodes, body.id, place.partner, random, { ...options, uniqueNames: true });
    return new PlaceTraffic(name, place, api, body.id, traffic);
  }

  get faults(): FaultMenu {
    return this.place.faultsOf(this.api, this.id);
  }

  stop(): Promise<void> {
    return this.traffic.stop();
  }

  /** Throws if a message is lost, doubled or cut. */
  async verify() {
    try {
      await this.traffic.stop();
      const review = await this.reviewUnconfirmed();
      await this.traffic.verify();
      return { ...this.traffic.counts, ...review };
    } catch (cause) {
      throw new Error(`Delivery to ${this.name} went wrong: ${String(cause)}`, { cause });
    }
  }

  /** Does what the manual tells an operator: asks the partner about each unconfirmed file, and dismisses or resends it. */
  private async reviewUnconfirmed() {
    const { place, api, id } = this;
    const counts = { dismissed: 0, resent: 0 };
    for (let review = 0; review < MOST_REVIEWS; review++) {
      await api.flush(id, '100s');
      await place.partner.sweep();
      const { unconfirmed } = await api.status(id);
      if (unconfirmed.length === 0) break;
      for (const { number, path } of unconfirmed) {
        const isResent = place.needsResends && !this.traffic.takenPaths.has(path);
        await api.call('POST', `/v1/configs/${id}/${isResent ? 'resend' : 'dismiss'}`, { file: number });
        counts[isResent ? 'resent' : 'dismissed']++;
      }
    }
    return counts;
  }
}
