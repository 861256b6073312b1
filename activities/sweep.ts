import pLimit from 'p-limit';
import { raiseAlerts } from '../adapters/alerts/raise-alerts.js';
import { alertUrlOf } from '../adapters/alerts/webhook.js';
import type { Services } from '../adapters/services.js';
import { lagLimitMsOf } from '../adapters/status/read-status.js';
import { wake } from '../adapters/temporal/wake.js';
import { DRAINERS, PENDING } from '../domain/layout.js';

export function createSweepActivities(services: Services) {
  const { settings, store, temporal } = services;
  // A bad setting stops the worker now, and not silently the first alert.
  const alertUrl = alertUrlOf(settings.env);
  lagLimitMsOf(settings);

  return {
    /** Resolves to the number of workflows woken. */
    async wakePending(): Promise<number> {
      let woken = 0;
      for (const drainer of DRAINERS) {
        const folders = await store.folders(`${PENDING}${drainer}/`);
        await pLimit(4).map(folders, (folder) => wake(temporal, drainer, decodeURIComponent(folder)));
        woken += folders.length;
      }
      return woken;
    },

    /** Resolves to the number of notices sent. */
    sendAlerts: async (): Promise<number> => (alertUrl ? raiseAlerts(services, alertUrl) : 0),
  };
}

export type SweepActivities = ReturnType<typeof createSweepActivities>;
