import { publishingDuring } from '../jobs/events/record-events.js';
import { deliver, type DeliverStep } from '../jobs/firehose/delivery/deliver.js';
import { progressLimitMsOf } from '../jobs/firehose/delivery/progress.js';
import { expireFirehoseData } from '../jobs/firehose/expire.js';
import { findFirehose } from '../jobs/firehose/firehoses.js';
import { publishLedgerEvents } from '../jobs/firehose/ledger-events.js';
import { placeOfFirehose } from '../jobs/firehose/schema.js';
import { aggregate } from '../jobs/firehose/seal/aggregate.js';
import type { Services } from '../platform/services.js';
import { currentStep } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

export function createFirehoseActivities(services: Services, turns: PartnerTurns) {
  // Validated here, so that a bad setting stops the worker at startup instead of failing each delivery.
  progressLimitMsOf(services.settings);

  return {
    sealDueWindows: (id: string) => aggregate(services, id, { mayBeHeavy: false, signal: currentStep().signal }),

    sealLargeWindows: (id: string) => aggregate(services, id, { mayBeHeavy: true, signal: currentStep().signal }),

    async sendOutbox(id: string): Promise<DeliverStep> {
      const firehose = await findFirehose(services.vault, id);
      const partner = firehose && placeOfFirehose(firehose.config).partner;
      const { signal } = currentStep();
      const publish = () => publishLedgerEvents(services, id);
      const step = await turns.run(partner, () =>
        publishingDuring(publish, signal, () => deliver(services, id, signal)),
      );
      return 'next' in step ? step : { next: step };
    },

    /** Resolves to the number of objects removed. */
    expireFirehoseData: () => expireFirehoseData(services),
  };
}

export type FirehoseActivities = ReturnType<typeof createFirehoseActivities>;
