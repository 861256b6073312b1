import { partnerOfFeed } from '../../adapters/partners.js';
import type { Services } from '../../adapters/services.js';
import { findDeclaredFeed } from '../../adapters/sources.js';
import type { Timestamp } from '../../domain/layout.js';
import type { PartnerTurns } from '../partner-turns.js';
import { afterPull, type PullEnd } from './after-pull.js';
import { FeedWork } from './feed-work.js';
import { loadChanges } from './load-changes.js';
import { nextStep } from './next-step.js';

export function createFeedActivities(services: Services, turns: PartnerTurns) {
  return {
    afterPull: (end: PullEnd) => afterPull(services, end),
    nextFeedStep: (feed: string) => nextStep(services, feed),
    // Imported on use, so that a worker that never transforms never loads DuckDB.
    transformVersion: (feed: string, at: Timestamp) =>
      FeedWork.with(services, feed, async (work) =>
        (await import('./transform-version.js')).transformVersion(work, at),
      ),
    async loadChanges(feed: string) {
      const declared = await findDeclaredFeed(services.vault, feed);
      return turns.run(declared && partnerOfFeed(declared.settings), () => FeedWork.with(services, feed, loadChanges));
    },
  };
}

export type FeedActivities = ReturnType<typeof createFeedActivities>;
