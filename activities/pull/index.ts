import { broughtMs, Ledger } from '../../adapters/history/ledger.js';
import { saveLastRun } from '../../adapters/last-run.js';
import { partnerOfSource } from '../../adapters/partners.js';
import type { Services } from '../../adapters/services.js';
import { getSource, requirePullable } from '../../adapters/sources.js';
import { endAbandonedPull } from '../../adapters/temporal/pulls.js';
import type { Vault } from '../../adapters/vault.js';
import type { RetryPolicy } from '../../domain/backoff.js';
import type { LastRun, PullAttempt, PullSummary } from '../../domain/pull/run.js';
import type { Source } from '../../domain/schemas/source.js';
import { declaredFeeds } from '../../domain/source-feeds.js';
import type { NoTurn } from '../../domain/task-queues.js';
import type { PartnerTurns } from '../partner-turns.js';
import { prepareAttempt } from './attempt-context.js';
import { pullOverSftp } from './sftp-attempt.js';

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
        else if (source.url) await (await import('./url-attempt.js')).pullFromUrl(context, source.url);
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
  const ledger = new Ledger(store, source);
  await ledger.refresh();
  return [...ledger.feeds.values()].some(({ files }) => [...files.values()].some((file) => broughtMs(file) >= sinceMs));
}

export type PullActivities = ReturnType<typeof createPullActivities>;
