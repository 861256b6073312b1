import pLimit from 'p-limit';
import { aggregate } from '../../adapters/firehose/aggregate.js';
import { dropSpentClaims } from '../../adapters/firehose/delivery/claims-journal.js';
import { deliver, type DeliverStep } from '../../adapters/firehose/delivery/deliver.js';
import { progressLimitMsOf } from '../../adapters/firehose/delivery/progress.js';
import { expireFirehose, removeOrphans } from '../../adapters/firehose/expire.js';
import { connectionOf, findFirehose, listFirehoses } from '../../adapters/firehose/firehoses.js';
import { sftpPartner } from '../../adapters/partners.js';
import type { Services } from '../../adapters/services.js';
import { allOf } from '../../domain/all-of.js';
import { sumOf } from '../../domain/grouping.js';
import { activitySignal } from '../activity-context.js';
import type { PartnerTurns } from '../partner-turns.js';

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
