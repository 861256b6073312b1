import type { Timestamp } from '../domain/layout.js';
import { afterPull, type PullEnd } from '../jobs/feed/after-pull.js';
import { FeedWork } from '../jobs/feed/feed-work.js';
import { loadChanges } from '../jobs/feed/load/load-changes.js';
import { nextStep } from '../jobs/feed/next-step.js';
import { reportOnStep } from '../jobs/feed/step-report.js';
import { targetOf } from '../jobs/sources/feed-schema.js';
import { findDeclaredFeed } from '../jobs/sources/stored-sources.js';
import type { Services } from '../platform/services.js';
import { currentStep, failIfFailed } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

export function createFeedActivities(services: Services, turns: PartnerTurns) {
  const runStep = (feed: string, step: (work: FeedWork) => Promise<void>) =>
    FeedWork.with(services, feed, currentStep(), (work) => reportOnStep(work, () => step(work)).then(failIfFailed));

  return {
    afterPull: (end: PullEnd) => afterPull(services, end),
    nextFeedStep: (feed: string) => nextStep(services, feed),
    // Imported on use, so that a worker that never transforms never loads the code for it.
    transformVersion: (feed: string, at: Timestamp) =>
      runStep(feed, async (work) =>
        (await import('../jobs/feed/transform/transform-version.js')).transformVersion(work, at),
      ),
    async loadChanges(feed: string) {
      const declared = await findDeclaredFeed(services.vault, feed);
      return turns.run(declared && targetOf(declared.settings)?.partner, () => runStep(feed, loadChanges));
    },
  };
}

export type FeedActivities = ReturnType<typeof createFeedActivities>;
