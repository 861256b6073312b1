import { findFirehose } from '../jobs/firehose/firehoses.js';
import { liveInputOf, pollInput } from '../jobs/firehose/input/poll.js';
import { mendSchedules } from '../jobs/firehose/input/schedule.js';
import type { Services } from '../platform/services.js';
import { currentStep } from './activity-context.js';
import { PartnerTurns } from './partner-turns.js';

export function createInputActivities(services: Services, turns: PartnerTurns, heavySlots: number) {
  const partnerOf = async (id: string) => liveInputOf(await findFirehose(services.vault, id))?.partner;
  return {
    findNewFiles: async (id: string, retryInMs?: number) =>
      turns.run(await partnerOf(id), () => pollInput(services, id, 'findNew', currentStep().signal, retryInMs)),

    /** Downloads and queries use the few slots for heavy work, so the inputs of one server always leave one of those slots free. */
    async sendNewFiles(id: string, retryInMs?: number) {
      const server = await partnerOf(id);
      const partner = server && { address: `the files of ${server.address}`, turns: heavySlots - 1 };
      return turns.run(partner, () => pollInput(services, id, 'sendNew', currentStep().signal, retryInMs));
    },

    /** Resolves to the number of schedules that were made, changed or removed. */
    mendInputSchedules: () => mendSchedules(services),
  };
}

export type InputActivities = ReturnType<typeof createInputActivities>;
