import type { RetryPolicy } from '../domain/backoff.js';
import { allOf } from '../domain/concurrency.js';
import { timestampOf } from '../domain/layout.js';
import type { AttemptResult, LastRun, PullAttempt, PullSummary } from '../domain/pull-run.js';
import type { NoTurn } from '../domain/task-queues.js';
import { publishEvents, publishingDuring } from '../jobs/events/record-events.js';
import { afterPull } from '../jobs/feed/after-pull.js';
import { pullFrom } from '../jobs/pull/attempt.js';
import { prepareAttempt } from '../jobs/pull/attempt-context.js';
import { saveLastRun } from '../jobs/pull/last-run.js';
import { endAbandonedPull } from '../jobs/pull/pull-workflows.js';
import { requirePlace, retryPolicyOf, type Source } from '../jobs/sources/schema.js';
import { declaredFeeds } from '../jobs/sources/source-feeds.js';
import { getSource } from '../jobs/sources/stored-sources.js';
import { collectFromSource } from '../jobs/status/collect-events.js';
import type { Services } from '../platform/services.js';
import type { HasOutbox } from '../platform/store/journal.js';
import type { Vault } from '../platform/vault/vault.js';
import { currentStep } from './activity-context.js';
import type { PartnerTurns } from './partner-turns.js';

export interface PullPlan {
  retry: RetryPolicy;
  hasFeeds: boolean;
}

/** `quayside download` passes this instead of a stored source. */
interface OneOffPull {
  source: Source;
  trace?: (line: string) => void;
}

export function createPullActivities(
  services: Services,
  { turns, oneOff }: { turns?: PartnerTurns; oneOff?: OneOffPull },
) {
  const sourceNamed = async (vault: Vault, name: string) => oneOff?.source ?? getSource(vault, name);

  return {
    async planPull(name: string): Promise<PullPlan> {
      const source = await sourceNamed(services.vault, name);
      requirePlace(source);
      return { retry: retryPolicyOf(source), hasFeeds: declaredFeeds(source).length > 0 };
    },

    async attemptPull(attempt: PullAttempt): Promise<AttemptResult | NoTurn> {
      const step = currentStep();
      const { source, run } = await prepareAttempt(services, attempt, step, sourceNamed, oneOff?.trace);
      const place = requirePlace(source);
      const download = () =>
        run((context) => {
          const publish = () => publishEvents(context, runEventOf(attempt), context.history.journal.events);
          return publishingDuring(publish, context.signal, () => pullFrom(context, place));
        });
      const result = await (turns ? turns.run(place.partner, download) : download());
      return 'waitMs' in result || result.unreadable || step.signal.aborted
        ? result
        : finishEarly(services, attempt, result);
    },

    async finishPull(name: string, run: Omit<LastRun, 'finishedMs'>): Promise<void> {
      await saveLastRun(services.store, name, run);
      // The last attempt may have been killed.
      if (run.failure) await collectFromSource(services, name);
    },

    freePullId: (name: string): Promise<boolean> => endAbandonedPull(services.temporal, name),
  };
}

export type PullActivities = ReturnType<typeof createPullActivities>;

/** Two more activities would cost more than a small pull. If this fails, the workflow runs them, and they are retried. */
function finishEarly(services: Services, attempt: PullAttempt, summary: PullSummary): Promise<AttemptResult> {
  const { source, runId, startedMs, attempt: attempts } = attempt;
  return allOf([
    saveLastRun(services.store, source, { runId, startedMs, attempts, summary }),
    ...(summary.feeds.length > 0 ? [afterPull(services, { source, runAt: timestampOf(startedMs) })] : []),
  ]).then(
    () => ({ ...summary, isFinished: true }),
    () => summary,
  );
}

/** Every attempt offers it under the number of its run, so the log takes it once. */
function runEventOf({ source, by, startedMs }: PullAttempt): HasOutbox {
  const events = by ? [{ type: 'run', subject: source, by, about: 'source', atMs: startedMs } as const] : [];
  return { outbox: () => ({ id: `run/${source}`, first: startedMs, events }), release: async () => {} };
}
