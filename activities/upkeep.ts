import type { Notifier } from '../jobs/events/notifier.js';
import { extendIndexes } from '../jobs/past/record-index.js';
import { findSource, listSources } from '../jobs/sources/stored-sources.js';
import { alertUrlOf, raiseAlerts } from '../jobs/status/alerts.js';
import { lagLimitMsOf } from '../jobs/status/read-status.js';
import { expireVersions } from '../jobs/upkeep/expire-versions.js';
import { wakePending } from '../jobs/upkeep/wake-pending.js';
import type { Services } from '../platform/services.js';
import { currentStep } from './activity-context.js';

export function createRetentionActivities({ store, vault, settings, log }: Services) {
  return {
    sourcesWithRetention: async (): Promise<string[]> =>
      (await listSources(vault)).flatMap(({ name, retention }) => (retention === undefined ? [] : [name])),

    /** Resolves to the number of objects removed. */
    async expireSource(name: string): Promise<number> {
      const source = await findSource(vault, name);
      const { signal } = currentStep();
      return source ? expireVersions(store.with({ signal }), source, Date.now(), settings.inputsDir) : 0;
    },

    /** Resolves to the number of feeds that failed. */
    indexRecords: (): Promise<number> =>
      extendIndexes({ store: store.with({ signal: currentStep().signal }), vault, log }),
  };
}

export type RetentionActivities = ReturnType<typeof createRetentionActivities>;

export function createSweepActivities(services: Services, notifier?: Pick<Notifier, 'wake'>) {
  const { settings } = services;
  // Validated here, so that a bad setting stops the worker at startup instead of losing the first alert.
  const alertUrl = alertUrlOf(settings.env);
  lagLimitMsOf(settings);

  return {
    wakePending: () => wakePending(services),

    /** Resolves to the number of alerts sent. */
    sendAlerts: (): Promise<number> => {
      notifier?.wake();
      return raiseAlerts(services, alertUrl);
    },
  };
}

export type SweepActivities = ReturnType<typeof createSweepActivities>;
