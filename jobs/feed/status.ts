import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import type { Outcome } from '../../domain/outcome.js';
import type { Store } from '../../platform/store/store.js';
import { FeedJournal, pendingVersions } from './feed-journal.js';
import type { Gap } from './gaps.js';
import { isHold } from './guards.js';
import { recordsIn } from './state.js';

interface FeedStatus {
  /** The last 30, oldest first. */
  outcomes: Outcome[];
  /** The next comparison reads this version's `json` object. `refused` records wait for the next run. */
  loaded?: { at: Timestamp; records: number; refused: number; refusal?: Failure };
  /** A guard holds this version. */
  held?: { at: Timestamp; failure: Failure };
  /** Later versions wait behind this one, which is unreadable or held. */
  block?: Gap;
  gaps: Gap[];
  /** The last try at this version failed, and later versions wait behind it. */
  failing?: { at: Timestamp; failure: Failure; sinceMs?: number; retryAtMs: number; isStopped: boolean };
  pending: number;
  /** The versions still to be loaded, oldest first. */
  pendingAt: Timestamp[];
}

/** A caller that polls saves requests by reusing the `journal`. */
export async function feedStatus(
  store: Store,
  feed: string,
  journal = new FeedJournal(store, feed),
  mayHavePending = true,
): Promise<FeedStatus> {
  // In this order, a version that finishes meanwhile shows as pending or as loaded, and never as neither.
  const pendingAt = mayHavePending ? await pendingVersions(store, feed) : [];
  const { outcomes, loaded, gaps, setback: retryState, block: found } = await journal.refresh();
  const block = found?.decision === 'skip' || found?.decision === 'load' ? undefined : found;
  const held = [...gaps, ...(block ? [block] : [])].findLast(({ failure }) => isHold(failure));
  return {
    outcomes,
    loaded: loaded && {
      at: loaded.at,
      records: recordsIn(loaded),
      refused: loaded.refused?.count ?? 0,
      refusal: loaded.refused && (loaded.refused.failure ?? outcomes.findLast(({ refused }) => refused > 0)?.failure),
    },
    held: held && { at: held.at, failure: held.failure },
    block,
    gaps,
    failing: retryState && {
      at: retryState.at,
      failure: retryState.failure,
      sinceMs: retryState.sinceMs,
      retryAtMs: retryState.retryAtMs,
      isStopped: retryState.isStopped,
    },
    pending: pendingAt.length,
    pendingAt,
  };
}
