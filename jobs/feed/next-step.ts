import type { FailureType } from '../../domain/failures.js';
import { resultKey, type Timestamp } from '../../domain/layout.js';
import type { StepFailure } from '../../domain/workflow-steps.js';
import type { Services } from '../../platform/services.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';
import { actionForBlock } from './block.js';
import { cachedFeedJournal, markerKey, pendingFile, pendingVersions } from './feed-journal.js';
import { awaitedBy, wakeDependents } from './needs.js';
import { isFinished } from './state.js';
import { failureOfBlock } from './step-report.js';

export type FeedStep =
  | { action: 'transform'; at: Timestamp; file?: string; attempt?: number }
  | { action: 'load'; changes?: number; file?: string; attempt?: number }
  | {
      action: 'wait';
      waitMs: number;
      /** The needed feed that it waits for. */
      feed?: string;
      /** The failed attempt that it waits after. */
      after?: { attempt: number; type: FailureType; isStopped: boolean };
    }
  | { action: 'none'; blocked?: StepFailure };

const MARKERS_AT_ONCE = 100;
/** The needed feed wakes this one when it is done. The timer is for a wake-up that is lost. */
const LOOK_AT_NEEDS_AGAIN_MS = 10 * 60_000;

/** An interrupted load or version comes first, then the pending versions, then whatever else the target lacks. */
export async function nextStep(services: Services, feed: string): Promise<FeedStep> {
  const { store, vault } = services;
  const [declared, state, pending] = await Promise.all([
    findDeclaredFeed(vault, feed),
    cachedFeedJournal(store, feed).refresh(),
    pendingVersions(store, feed, MARKERS_AT_ONCE),
  ]);
  // Its versions stay pending, in case it is declared again.
  if (!declared) return { action: 'none' };
  const done: Timestamp[] = [];
  for (const at of pending) {
    if (!(isFinished(state, at) ?? (await store.stat(resultKey(feed, at, 'error'))))) break;
    done.push(at);
  }
  await store.remove(done.map((at) => markerKey(feed, at)));
  if (done.length === MARKERS_AT_ONCE) return { action: 'wait', waitMs: 0 };

  const first = pending.find((each) => each === (state.begun?.at ?? state.rereadAt)) ?? pending[done.length];
  const isWaiting =
    first === state.block?.at && (await actionForBlock({ store, vault }, declared.source, feed, state)) === 'wait';
  const at = isWaiting ? undefined : first;
  const { plan, setback: retryState, isRetryWanted } = state;
  if (!(plan || at || isRetryWanted)) {
    await wakeDependents(services, declared.source, feed);
    return { action: 'none', blocked: isWaiting && state.block ? failureOfBlock(feed, state.block) : undefined };
  }
  const awaited = !plan && (await awaitedBy(store, declared.source, feed));
  if (awaited) return { action: 'wait', waitMs: LOOK_AT_NEEDS_AGAIN_MS, feed: awaited.feed };
  if (
    retryState &&
    retryState.retryAtMs > Date.now() &&
    retryState.fingerprint === vault.fingerprint(declared.source)
  ) {
    const { retryAtMs, attempts: attempt, failure, isStopped } = retryState;
    return { action: 'wait', waitMs: retryAtMs - Date.now(), after: { attempt, type: failure.type, isStopped } };
  }
  const attempt = (retryState?.attempts ?? 0) + 1;
  if (at && !plan) return { action: 'transform', at, file: await pendingFile(store, feed, at), attempt };
  const file = plan?.kind === 'version' ? plan.next.file?.name : undefined;
  return { action: 'load', changes: plan?.changes, file, attempt };
}
