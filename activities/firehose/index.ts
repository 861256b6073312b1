import pLimit from 'p-limit';
import { aggregate } from '../../adapters/firehose/aggregate.js';
import { deliver } from '../../adapters/firehose/delivery/deliver.js';
import { expireFirehose } from '../../adapters/firehose/expire.js';
import { listFirehoses } from '../../adapters/firehose/firehoses.js';
import type { Services } from '../../adapters/services.js';
import { sumOf } from '../../domain/grouping.js';
import { activitySignal } from '../activity-context.js';

export function createFirehoseActivities(services: Services) {
  return {
    sealDueWindows: (id: string) => aggregate(services, id, { mayBeHeavy: false, signal: activitySignal() }),

    sealLargeWindows: (id: string) => aggregate(services, id, { mayBeHeavy: true, signal: activitySignal() }),

    sendOutbox: (id: string) => deliver(services, id, activitySignal()),

    /** Resolves to the number of objects removed. */
    async expireFirehoseData(): Promise<number> {
      const firehoses = await listFirehoses(services.vault);
      const counts = await pLimit(4).map(firehoses, (firehose) => expireFirehose(services, firehose));
      return sumOf(counts, (count) => count);
    },
  };
}

export type FirehoseActivities = ReturnType<typeof createFirehoseActivities>;
