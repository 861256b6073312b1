import { findNewFiles } from '../../adapters/delta-sharing/find-new-files.js';
import { inPoll } from '../../adapters/delta-sharing/poll.js';
import { mendSchedules } from '../../adapters/delta-sharing/schedule.js';
import { sendNewFiles } from '../../adapters/delta-sharing/send-new-files.js';
import type { Services } from '../../adapters/services.js';
import { activitySignal } from '../activity-context.js';

export function createDeltaSharingActivities(services: Services) {
  return {
    findNewFiles: (id: string) => inPoll(services, id, activitySignal(), findNewFiles),

    sendNewFiles: (id: string) => inPoll(services, id, activitySignal(), sendNewFiles),

    /** Resolves to the number of schedules that were made, changed or removed. */
    mendInputSchedules: () => mendSchedules(services),
  };
}

export type DeltaSharingActivities = ReturnType<typeof createDeltaSharingActivities>;
