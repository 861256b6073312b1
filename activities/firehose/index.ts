import type { Services } from '../../adapters/services.js';

export function createFirehoseActivities(_services: Services) {
  return {};
}

export type FirehoseActivities = ReturnType<typeof createFirehoseActivities>;
