import { join } from 'node:path';
import { Ledger } from '../../adapters/history/ledger.js';
import { RawHistory } from '../../adapters/history/raw-history.js';
import { saveLastRun } from '../../adapters/last-run.js';
import type { Services } from '../../adapters/services.js';
import { getSource } from '../../adapters/sources.js';
import { endAbandonedPull } from '../../adapters/temporal/pulls.js';
import { Vault } from '../../adapters/vault.js';
import type { RetryPolicy } from '../../domain/backoff.js';
import { QuaysideError, type Failure } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import type { LastRun, PullAttempt, PullProgress, PullSummary } from '../../domain/pull/run.js';
import type { Source } from '../../domain/schemas/source.js';
import { declaredFeeds } from '../../domain/source-feeds.js';
import { activitySignal, showProgress } from '../activity-context.js';
import type { AttemptContext } from './attempt-context.js';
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

const REPEAT_WARNING_MS = 10_000;

export function createPullActivities(services: Services, oneOff?: OneOffPull) {
  const sourceNamed = async (vault: Vault, name: string) => oneOff?.source ?? getSource(vault, name);

  return {
    async planPull(name: string): Promise<PullPlan> {
      const source = await sourceNamed(services.vault, name);
      if (!source.sftp && !source.url)
        throw new QuaysideError(
          'BadConfiguration',
          `${name} has neither sftp nor url. Give it files with \`quayside ingest\`.`,
        );
      const { attempts, base_delay: baseDelayMs, max_delay: maxDelayMs } = source.retry;
      return { retry: { attempts, baseDelayMs, maxDelayMs }, hasFeeds: declaredFeeds(source).length > 0 };
    },

    async attemptPull(attempt: PullAttempt): Promise<PullSummary> {
      const { settings } = services;
      const { source: name, startedMs, attempts, previousFailure } = attempt;
      const log = services.log.child({ source: name }, { msgPrefix: `${name}: ` });
      log.info(`attempt ${attempt.attempt} of ${attempts}`);
      const progress: PullProgress = {
        attempt: attempt.attempt,
        attempts,
        previousFailure,
        files: 0,
        totalFiles: 0,
        bytes: 0,
        totalBytes: 0,
      };
      showProgress(progress);

      const signal = activitySignal();
      const onRetry = ({ message }: Failure) => {
        if (Date.now() - (progress.storeFailure?.atMs ?? 0) < REPEAT_WARNING_MS) return;
        progress.storeFailure = { message, atMs: Date.now() };
        log.warn(`${message}; waiting for it`);
      };
      const store = services.store.with({ signal, attempts: Infinity, onRetry });
      const vault = new Vault(store, settings.secretKeys);
      const source = await sourceNamed(vault, name);
      const history = await RawHistory.open(store, source, startedMs);
      const summary: PullSummary = {
        source: name,
        startedMs,
        attempts: attempt.attempt,
        localFolder: join(settings.inputsDir, name),
        files: 0,
        bytes: 0,
        versions: 0,
        skipped: 0,
        notReady: 0,
        feeds: declaredFeeds(source).map((feed) => feed.name),
      };
      const context: AttemptContext = {
        settings,
        log,
        store,
        vault,
        attempt,
        source,
        history,
        signal,
        progress,
        summary,
        trace: oneOff?.trace,
      };
      if (source.sftp) await pullOverSftp(context, source.sftp);
      else if (source.url) await (await import('./url-attempt.js')).pullFromUrl(context, source.url);
      return summary;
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
  return [...ledger.feeds.values()].some(({ latest }) => latest && latest.at >= timestampOf(sinceMs));
}

export type PullActivities = ReturnType<typeof createPullActivities>;
