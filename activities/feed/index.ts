import type { Services } from '../../adapters/services.js';

export function createFeedActivities(_services: Services) {
  return {};
}

export type FeedActivities = ReturnType<typeof createFeedActivities>;
