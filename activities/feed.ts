import { unlessAborted } from '../domain/concurrency.js';
import type { Timestamp } from '../domain/layout.js';
import { afterPull, type PullEnd } from '../jobs/feed/after-pull.js';
import { FeedWork } from '../jobs/feed/feed-work.js';
import { loadChanges } from '../jobs/feed/load/load-changes.js';
import { nextStep, type FeedStep } from '../jobs/feed/next-step.js';
import { reportOnStep, type StepReport } from '../jobs/feed/step-report.js';
import { targetOf } from '../jobs/sources/feed-schema.js';
import { findDeclaredFeed } from '../jobs/sources/stored-sources.js';
import type { Services } from '../platform/services.js';
import { currentStep, failIfFailed } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

type StepResult = StepReport & { next?: FeedStep };

export function createFeedActivities(services: Services, turns: PartnerTurns) {
  async function runStep(feed: string, step: (work: FeedWork) => Promise<void>): Promise<StepResult | undefined> {
    const context = currentStep();
    const report = await FeedWork.with(services, feed, context, (work) =>
      reportOnStep(work, () => step(work)).then(failIfFailed),
    );
    // A local activity for this would cost more than the look itself. If the look fails, the workflow runs one.
    const next = await unlessAborted(nextStep(services, feed), context.signal).catch(() => undefined);
    return report && { ...report, next };
  }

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
