import { setTimeout as sleep } from 'node:timers/promises';
import { ApplicationFailure, WorkflowFailedError } from '@temporalio/client';
import { failureOf, QuaysideError, type Failure } from '../../domain/failures.js';
import { NO_COUNTS, type Outcome } from '../../domain/outcome.js';
import type { Services } from '../../platform/services.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';
import { actionForBlock } from './block.js';
import { cachedFeedJournal, pendingVersions } from './feed-journal.js';
import { feedAt, holdsUpOthers } from './guards.js';
import { awaitedBy, isRelativeAtWork, waitsFor } from './needs.js';
import { isFinished, type FeedState } from './state.js';
import { firehoseForVersions } from './target.js';

export interface FeedOutcome extends Outcome {
  feed: string;
}

const POLL_MS = { first: 15, longest: 250 };
const CHECK_WORKFLOW_EVERY_MS = 2_000;

/** The followers of one process share its rate of polls, or they would slow down the work that they wait for. */
let sleepers = 0;

/** Returns a test for outcomes that are newer than this state. It compares no times, so clock skew does not matter. */
export function outcomesFromNow({ outcomes }: FeedState): (outcome: Outcome) => boolean {
  const earlier = new Set(outcomes.map(({ at }) => at));
  return ({ at }) => !earlier.has(at);
}

/** Waits until the feeds have nothing pending, or are stopped. Resolves to what they finished since `sinceMs`. */
export async function followFeeds(
  services: Services,
  feeds: string[],
  sinceMs: number,
  signal: AbortSignal,
): Promise<FeedOutcome[]> {
  const isNew = ({ finishedMs }: Outcome) => finishedMs >= sinceMs;
  const outcomes = (await Promise.all(feeds.map((feed) => followFeed(services, feed, isNew, signal)))).flat();
  // A retry may have waited for another feed's version.
  const lastOf = new Map(outcomes.map((outcome) => [outcome.feed, outcome]));
  const isLastRetry = (outcome: FeedOutcome) => outcome.kind === 'retry' && lastOf.get(outcome.feed) === outcome;
  return [...outcomes.filter((outcome) => !isLastRetry(outcome)), ...outcomes.filter(isLastRetry)];
}

export async function followFeed(
  services: Services,
  feed: string,
  isNew: (outcome: Outcome) => boolean,
  signal?: AbortSignal,
): Promise<FeedOutcome[]> {
  const { store, log } = services;
  const journal = cachedFeedJournal(store, feed);
  const outcomes = new Map<string, FeedOutcome>();
  const startedMs = Date.now();
  const [declared, pendingAtFirst] = await Promise.all([
    findDeclaredFeed(services.vault, feed),
    pendingVersions(store, feed),
  ]);
  let [pending, checkedMs, shownRetryAtMs] = [pendingAtFirst, startedMs, 0];
  /** Whether the refused records are not about to be tried again. */
  const isRefusalFinal = async ({ turn }: FeedState) =>
    !declared || (!(await isRelativeAtWork(store, declared.source, feed)) && (await journal.refresh()).turn === turn);
  const stoppedBy = (at: string, failure: Failure): FeedOutcome[] => [
    ...outcomes.values(),
    { feed, at, kind: 'version', ...NO_COUNTS, failure, finishedMs: Date.now() },
  ];
  for (;;) {
    // A worker in this process changes the same state.
    const state = { ...(await journal.refresh()) };
    const { plan, setback: retryState, block, isRetryWanted } = state;
    for (const outcome of state.outcomes)
      if (outcome.kind !== 'pull' && isNew(outcome)) outcomes.set(outcome.at, { feed, ...outcome });
    pending = pending.filter((at) => !isFinished(state, at));
    const isIdle = !plan && !isRetryWanted;
    if (isIdle && pending.length === 0 && (!state.loaded?.refused || (await isRefusalFinal(state)))) {
      // If the last version had a problem, running again with the same file must fail again.
      const gap =
        ![...outcomes.values()].some(({ kind }) => kind === 'version') &&
        state.gaps.find(({ at }) => at === state.finished.at(-1));
      const toReplay = gap && declared && firehoseForVersions(declared.settings) ? feedAt(feed, gap.at) : feed;
      const advice = `This file was read earlier. If you have changed the settings since, run \`quayside replay ${toReplay}\`.`;
      if (gap) return stoppedBy(gap.at, { ...gap.failure, message: `${gap.failure.message} ${advice}` });
      if (state.gaps.some(({ at }) => !outcomes.has(at)))
        log.warn(`${feed}: an earlier version is still not loaded in full. \`quayside status\` says which.`);
      return [...outcomes.values()].map((outcome) => asItStands(outcome, state));
    }
    if (isIdle && block && (await isWaiting(services, feed, state)))
      return stoppedBy(block.at, holdsUpOthers(feed, block.failure));
    if (retryState?.isStopped) return stoppedBy(retryState.at, retryState.failure);
    const awaited =
      declared && !plan && (pending.length > 0 || isRetryWanted) && (await awaitedBy(store, declared.source, feed));
    if (awaited && awaited.failure)
      return stoppedBy(pending[0] ?? state.loaded?.at ?? '', waitsFor(awaited.feed, awaited.failure));
    if (retryState && retryState.retryAtMs !== shownRetryAtMs)
      log.warn(`${feed}: attempt ${retryState.attempts} failed: ${retryState.failure.message}`);
    shownRetryAtMs = retryState?.retryAtMs ?? 0;

    if (Date.now() - checkedMs > CHECK_WORKFLOW_EVERY_MS) {
      const failure = await workflowFailure(services, feed);
      if (failure) return stoppedBy(plan?.at ?? pending[0] ?? '', failure);
      [pending, checkedMs] = [await pendingVersions(store, feed), Date.now()];
    }
    const waitMs = Math.min(POLL_MS.longest, POLL_MS.first * ++sleepers + (Date.now() - startedMs) / 60);
    await sleep(waitMs, undefined, { signal })
      .finally(() => sleepers--)
      .catch(() => {
        throw new QuaysideError('Cancelled', `Stopped following ${feed}. The workers continue to process it.`);
      });
  }
}

/** Records that were refused may have loaded since, such as a parent's deletion once its children were deleted. */
function asItStands(outcome: FeedOutcome, { loaded, gaps }: FeedState): FeedOutcome {
  if (outcome.refused === 0 || loaded?.refused) return outcome;
  return { ...outcome, failure: gaps.find(({ at }) => at === outcome.at)?.failure };
}

async function isWaiting(services: Services, feed: string, state: FeedState): Promise<boolean> {
  const declared = await findDeclaredFeed(services.vault, feed);
  const action = declared ? await actionForBlock(services, declared.source, feed, state) : 'wait';
  // Meanwhile a worker may have finished the blocking version and its correction.
  return action === 'wait' && (await cachedFeedJournal(services.store, feed).refresh()).turn === state.turn;
}

async function workflowFailure({ temporal }: Services, feed: string): Promise<Failure | undefined> {
  const handle = temporal.workflow.getHandle(`feed/${feed}`);
  const status = (await handle.describe().catch(() => undefined))?.status.name;
  if (status === 'CANCELLED' || status === 'TERMINATED')
    return { type: 'Cancelled', message: 'Its workflow was cancelled.' };
  const error =
    status === 'FAILED' &&
    (await handle.result().then(
      () => undefined,
      (error: unknown) => error,
    ));
  // The workflow also fails to show what the journal says, and that may be about an earlier version.
  const isInJournal = error instanceof WorkflowFailedError && error.cause instanceof ApplicationFailure;
  return error && !isInJournal ? failureOf(error) : undefined;
}
