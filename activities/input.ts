import { findNewFiles } from '../connectors/delta-sharing/find-new-files.js';
import { inPoll } from '../connectors/delta-sharing/poll.js';
import { inputOf, mendSchedules } from '../connectors/delta-sharing/schedule.js';
import { parseProfile } from '../connectors/delta-sharing/schema.js';
import { sendNewFiles } from '../connectors/delta-sharing/send-new-files.js';
import { findFirehose } from '../jobs/firehose/firehoses.js';
import { urlPartner } from '../jobs/sources/partners.js';
import type { Services } from '../platform/services.js';
import { activitySignal } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

export function createDeltaSharingActivities(services: Services, turns: PartnerTurns, heavySlots: number) {
  async function serverOf(id: string) {
    const input = inputOf(await findFirehose(services.vault, id));
    return input && urlPartner(parseProfile(input.config).data!.endpoint);
  }

  return {
    findNewFiles: async (id: string) =>
      turns.run(await serverOf(id), () => inPoll(services, id, activitySignal(), findNewFiles)),

    /** It downloads in one of the few slots for heavy work, so a server's tables always leave one of those free. */
    async sendNewFiles(id: string) {
      const server = await serverOf(id);
      const partner = server && { address: `the files of ${server.address}`, turns: heavySlots - 1 };
      return turns.run(partner, () => inPoll(services, id, activitySignal(), sendNewFiles));
    },

    /** Resolves to the number of schedules that were made, changed or removed. */
    mendInputSchedules: () => mendSchedules(services),
  };
}

export type DeltaSharingActivities = ReturnType<typeof createDeltaSharingActivities>;
