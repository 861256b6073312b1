import type { RetryPolicy } from '../domain/backoff.js';
import type { LastRun, PullAttempt, PullSummary } from '../domain/pull-run.js';
import type { NoTurn } from '../domain/task-queues.js';
import { broughtMs, SourceJournal } from '../jobs/history/source-journal.js';
import { prepareAttempt } from '../jobs/pull/attempt-context.js';
import { saveLastRun } from '../jobs/pull/last-run.js';
import { endAbandonedPull } from '../jobs/pull/pull-workflows.js';
import { pullOverSftp } from '../jobs/pull/sftp-attempt.js';
import { partnerOfSource } from '../jobs/sources/partners.js';
import type { Source } from '../jobs/sources/schema.js';
import { declaredFeeds } from '../jobs/sources/source-feeds.js';
import { getSource, requirePullable } from '../jobs/sources/stored-sources.js';
import type { Services } from '../platform/services.js';
import type { Vault } from '../platform/vault/vault.js';
import type { PartnerTurns } from './partner-turns.js';

export interface PullPlan {
  retry: RetryPolicy;
  hasFeeds: boolean;
}

/** What `quayside download` brings in place of a stored source. */
export interface OneOffPull {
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
      requirePullable(source);
      const { attempts, base_delay: baseDelayMs, max_delay: maxDelayMs } = source.retry;
      return { retry: { attempts, baseDelayMs, maxDelayMs }, hasFeeds: declaredFeeds(source).length > 0 };
    },

    async attemptPull(attempt: PullAttempt): Promise<PullSummary | NoTurn> {
      const { source, open } = await prepareAttempt(services, attempt, sourceNamed, oneOff?.trace);
      async function download(): Promise<PullSummary> {
        const context = await open();
        if (source.sftp) await pullOverSftp(context, source.sftp);
        else if (source.url) await (await import('../jobs/pull/url-attempt.js')).pullFromUrl(context, source.url);
        return context.summary;
      }
      return turns ? turns.run(partnerOfSource(source), download) : download();
    },

    async finishPull(name: string, run: Omit<LastRun, 'finishedMs'>): Promise<void> {
      const finishedMs = Date.now();
      // An attempt that failed says nothing of the versions that it did bring.
      const broughtVersions =
        run.summary?.versions ||
        ((run.failure || run.attempts > 1) && (await hasVersionSince(services, name, run.startedMs)));
      await saveLastRun(services.store, name, {
        ...run,
        finishedMs,
        lastVersionMs: broughtVersions ? finishedMs : undefined,
      });
    },

    freePullId: (name: string): Promise<boolean> => endAbandonedPull(services.temporal, name),
  };
}

async function hasVersionSince({ store }: Services, source: string, sinceMs: number): Promise<boolean> {
  const journal = new SourceJournal(store, source);
  await journal.refresh();
  return [...journal.feeds.values()].some(({ files }) =>
    [...files.values()].some((file) => broughtMs(file) >= sinceMs),
  );
}

export type PullActivities = ReturnType<typeof createPullActivities>;
