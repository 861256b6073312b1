import { raiseAlerts } from '../adapters/alerts/raise-alerts.js';
import { alertUrlOf } from '../adapters/alerts/webhook.js';
import type { Services } from '../adapters/services.js';
import { lagLimitMsOf } from '../adapters/status/read-status.js';
import { wakePending } from '../adapters/wake-pending.js';

export function createSweepActivities(services: Services) {
  const { settings } = services;
  // A bad setting stops the worker now, and not silently the first alert.
  const alertUrl = alertUrlOf(settings.env);
  lagLimitMsOf(settings);

  return {
    wakePending: () => wakePending(services),

    /** Resolves to the number of notices sent. */
    sendAlerts: async (): Promise<number> => (alertUrl ? raiseAlerts(services, alertUrl) : 0),
  };
}

export type SweepActivities = ReturnType<typeof createSweepActivities>;
