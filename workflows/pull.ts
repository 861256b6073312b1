import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import {
  ActivityFailure,
  ApplicationFailure,
  CancellationScope,
  executeChild,
  isCancellation,
  log,
  patched,
  proxyActivities,
  proxyLocalActivities,
  setCurrentDetails,
  sleep,
  TimeoutFailure,
  upsertMemo,
  workflowInfo,
} from '@temporalio/workflow';
import type { FeedActivities } from '../activities/feed.js';
import type { PullActivities } from '../activities/pull.js';
import { afterFailure, type RetryPolicy } from '../domain/backoff.js';
import { failureOf, type Failure } from '../domain/failures.js';
import { timestampOf } from '../domain/layout.js';
import {
  pullWorkflowId,
  retryInMemo,
  type AttemptResult,
  type PullAttempt,
  type PullRequest,
  type PullRetry,
  type PullSummary,
} from '../domain/pull-run.js';
import { counted } from '../domain/text.js';
import { PATIENT, QUICK } from './activity-options.js';
import { inTurn } from './in-turn.js';

const { planPull } = proxyLocalActivities<PullActivities>({ ...QUICK, summary: 'Read the source' });
const { finishPull } = proxyActivities<PullActivities>({ ...PATIENT, summary: 'Note the outcome' });
const { afterPull } = proxyActivities<FeedActivities>({ ...PATIENT, summary: 'Hand over to the feeds' });

/** A further try is needed only if another pull took the id the moment that it was free. */
const MOST_TRIES = 100;

const { freePullId } = proxyActivities<PullActivities>({
  ...PATIENT,
  summary: 'See whether the running pull is alive',
});

/** Downloads a source's files and records them, then hands its declared feeds on to be transformed and loaded. */
export async function pull(request: PullRequest): Promise<PullSummary> {
  const { retry, hasFeeds } = await planPull(request.source);
  const { runId, startTime } = workflowInfo();
  const current: PullAttempt = {
    ...request,
    runId,
    startedMs: startTime.getTime(),
    attempt: 1,
    attempts: retry.attempts,
  };

  const finish = (outcome: { summary?: PullSummary; failure?: Failure }) =>
    CancellationScope.nonCancellable(async () => {
      const { source, startedMs, attempt: attempts } = current;
      const failure = outcome.failure?.type === 'Cancelled' ? undefined : outcome.failure;
      await Promise.all([
        finishPull(source, { runId, startedMs, attempts, ...outcome }),
        hasFeeds && afterPull({ source, runAt: timestampOf(startedMs), failure }),
      ]);
    });

  const { isFinished, ...summary } = await attemptUntilDone(current, retry).catch(async (error: unknown) => {
    const failure = failureOf(error);
    await finish({ failure: failure.type === 'Cancelled' ? cancellationAfter(current.previousFailure) : failure });
    throw isCancellation(error) ? error : ApplicationFailure.nonRetryable(failure.message, failure.type);
  });
  const failure = summary.unreadable ? ({ type: 'FilesUnreadable', message: summary.unreadable } as const) : undefined;
  if (!isFinished) await finish({ summary, failure });
  if (failure) throw ApplicationFailure.nonRetryable(failure.message, failure.type, summary);
  setCurrentDetails(`Fetched ${counted(summary.files, 'file')}, with ${counted(summary.versions, 'new version')}.`);
  return summary;
}

/** The loop is here, and not in Temporal's retries, so that each attempt and each wait is a row of its own in the UI. */
async function attemptUntilDone(current: PullAttempt, retry: RetryPolicy): Promise<AttemptResult> {
  for (;;) {
    const label = `attempt ${current.attempt} of ${current.attempts}`;
    try {
      return await attemptPull(current, label);
    } catch (error) {
      const failure = causeOf(error);
      const next = afterFailure(failure, current.attempt, retry);
      if (next.action === 'stop') throw error;
      if (next.action === 'give up') throw retriesExhausted(current, failure);
      current.previousFailure = failure;
      noteRetry(current, failure, next.waitMs);
      await waitBeforeRetry(current.source, label, failure, next.waitMs);
      if (next.usesAttempt) current.attempt++;
    }
  }
}

function attemptPull(attempt: PullAttempt, label: string): Promise<AttemptResult> {
  const options = { ...PATIENT, retry: { maximumAttempts: 1 }, summary: `Download, ${label}` };
  return inTurn(attempt.source, () => {
    setCurrentDetails(`Downloading: ${label}.`);
    return proxyActivities<PullActivities>(options).attemptPull(attempt);
  });
}

function noteRetry({ attempt, attempts }: PullAttempt, failure: Failure, waitMs: number): void {
  if (!patched('retry-in-memo')) return;
  const sinceMs = retryInMemo(workflowInfo().memo)?.sinceMs ?? Date.now();
  upsertMemo({ retry: { failure, attempt, attempts, sinceMs, nextTryMs: Date.now() + waitMs } satisfies PullRetry });
}

function waitBeforeRetry(source: string, label: string, { type }: Failure, waitMs: number): Promise<void> {
  const summary = `Wait ${waitMs / 1000} s after ${label} failed: ${type}`;
  log.warn(`${source}: ${label} failed (${type}); trying again in ${waitMs / 1000} s`);
  setCurrentDetails(`${summary}.`);
  return sleep(waitMs, { summary });
}

function causeOf(error: unknown): Failure {
  const hasTimedOut = error instanceof ActivityFailure && error.cause instanceof TimeoutFailure;
  return hasTimedOut ? { type: 'Unexpected', message: 'The worker stopped answering.' } : failureOf(error);
}

const cancellationAfter = (last: Failure | undefined): Failure => ({
  type: 'Cancelled',
  message: last ? `Cancelled after a failed attempt. ${last.type}: ${last.message}` : 'Cancelled.',
});

function retriesExhausted({ source, attempts }: PullAttempt, last: Failure): ApplicationFailure {
  return ApplicationFailure.nonRetryable(
    `${source}: gave up after ${counted(attempts, 'attempt')}. The last cause: ${last.message}`,
    'RetriesExhausted',
  );
}

/** A Schedule's workflow ids carry a timestamp, so the pull is a child, under the one id that manual runs use too. */
export async function scheduledPull(source: string): Promise<PullSummary | { skipped: string }> {
  const ours = workflowInfo()
    .typedSearchAttributes.getAll()
    .filter(({ key }) => key.name.startsWith('Quayside'));
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    try {
      return await executeChild(pull, {
        workflowId: pullWorkflowId(source),
        args: [{ source, scheduled: true }],
        staticSummary: `Pull ${source}`,
        typedSearchAttributes: ours,
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
    if (!(await freePullId(source))) break;
  }
  return { skipped: `${source} is being pulled already` };
}
