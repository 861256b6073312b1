import pLimit from 'p-limit';
import { allOf } from '../domain/concurrency.js';
import { sumOf } from '../domain/grouping.js';
import { deliver, type DeliverStep } from '../jobs/firehose/delivery/deliver.js';
import { dropSpentClaims } from '../jobs/firehose/delivery/name-claims.js';
import { progressLimitMsOf } from '../jobs/firehose/delivery/progress.js';
import { expireFirehose, removeOrphans } from '../jobs/firehose/expire.js';
import { connectionOf, findFirehose, listFirehoses } from '../jobs/firehose/firehoses.js';
import { aggregate } from '../jobs/firehose/seal/aggregate.js';
import { sftpPartner } from '../jobs/sources/partners.js';
import type { Services } from '../platform/services.js';
import { activitySignal } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

export function createFirehoseActivities(services: Services, turns: PartnerTurns) {
  // A bad setting stops the worker now, and not each delivery.
  progressLimitMsOf(services.settings);

  return {
    sealDueWindows: (id: string) => aggregate(services, id, { mayBeHeavy: false, signal: activitySignal() }),

    sealLargeWindows: (id: string) => aggregate(services, id, { mayBeHeavy: true, signal: activitySignal() }),

    async sendOutbox(id: string): Promise<DeliverStep> {
      const firehose = await findFirehose(services.vault, id);
      const partner = firehose && sftpPartner(connectionOf(firehose.config));
      const step = await turns.run(partner, () => deliver(services, id, activitySignal()));
      return 'next' in step ? step : { next: step };
    },

    /** Resolves to the number of objects removed. */
    async expireFirehoseData(): Promise<number> {
      const firehoses = await listFirehoses(services.vault);
      const limit = pLimit(4);
      const chores = [
        ...firehoses.map((firehose) => limit(expireFirehose, services, firehose)),
        removeOrphans(services),
        services.vault.removeLeftovers(),
      ];
      await allOf([...chores, dropSpentClaims(services.store)]);
      return sumOf(await Promise.all(chores), (count) => count);
    },
  };
}

export type FirehoseActivities = ReturnType<typeof createFirehoseActivities>;
