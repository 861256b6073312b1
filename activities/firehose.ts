import { withoutRows } from '../domain/workflow-steps.js';
import { publishingDuring } from '../jobs/events/record-events.js';
import { deliver } from '../jobs/firehose/delivery/deliver.js';
import { progressLimitMsOf } from '../jobs/firehose/delivery/progress.js';
import { expireFirehoseData } from '../jobs/firehose/expire.js';
import { findFirehose } from '../jobs/firehose/firehoses.js';
import { publishLedgerEvents } from '../jobs/firehose/ledger-events.js';
import { ledgerOf } from '../jobs/firehose/ledger-journal.js';
import { placeOfFirehose } from '../jobs/firehose/schema.js';
import { aggregate } from '../jobs/firehose/seal/aggregate.js';
import type { Services } from '../platform/services.js';
import { currentStep, failIfFailed } from './activity-context.js';
import { reporterFrom, type DeliveryReport } from './delivery-report.js';
import type { PartnerTurns } from './partner-turns.js';

export function createFirehoseActivities(services: Services, turns: PartnerTurns) {
  // Validated here, so that a bad setting stops the worker at startup instead of failing each delivery.
  progressLimitMsOf(services.settings);

  async function seal(id: string, mayBeHeavy: boolean) {
    const step = await aggregate(services, id, { mayBeHeavy, signal: currentStep().signal });
    if (typeof step === 'string') return step;
    const { failure } = ledgerOf(services.store, id).state.lanes.messages;
    return failIfFailed({
      ...step,
      failure: failure && withoutRows('The messages cannot be made into files', failure),
    });
  }

  return {
    sealDueWindows: (id: string) => seal(id, false),

    sealLargeWindows: (id: string) => seal(id, true),

    async sendOutbox(id: string): Promise<DeliveryReport> {
      const ledger = ledgerOf(services.store, id);
      const [firehose] = await Promise.all([findFirehose(services.vault, id), ledger.refresh()]);
      if (!firehose) return { next: 'idle' };
      const report = reporterFrom(firehose, ledger.state);
      const { signal } = currentStep();
      const publish = () => publishLedgerEvents(services, id);
      const step = await turns.run(placeOfFirehose(firehose.config).partner, () =>
        publishingDuring(publish, signal, () => deliver(services, id, signal)),
      );
      return 'next' in step ? failIfFailed(report(ledger.state, step)) : { next: step };
    },

    /** Resolves to the number of objects removed. */
    expireFirehoseData: () => expireFirehoseData(services),
  };
}

export type FirehoseActivities = ReturnType<typeof createFirehoseActivities>;
