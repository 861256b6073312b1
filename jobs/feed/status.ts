import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import type { ChangeCounts, Outcome } from '../../domain/outcome.js';
import type { Store } from '../../platform/store/store.js';
import { FeedJournal, pendingFile, pendingVersions } from './feed-journal.js';
import type { Gap } from './gaps.js';
import { isHold } from './guards.js';
import { changesOfLastDay } from './recent-changes.js';
import { recordsIn, type FeedRetryState } from './state.js';

interface FeedStatus {
  /** The last 30, oldest first. */
  outcomes: Outcome[];
  lastDay: ChangeCounts;
  /** The next comparison reads this version's `json` object. `refused` records wait for the next run. */
  loaded?: { at: Timestamp; records: number; refused: number; refusal?: Failure };
  /** A guard holds this version. */
  held?: { at: Timestamp; failure: Failure };
  /** Later versions wait behind this one, which is unreadable or held. */
  block?: Gap;
  gaps: Gap[];
  /** The last try at this version failed, and later versions wait behind it. */
  failing?: FeedRetryState & { file?: string; records?: number; changes?: ChangeCounts; sent?: number };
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
  const { outcomes, recentChanges, loaded, plan, gaps, setback: retryState, block: found } = await journal.refresh();
  const block = found?.decision === 'skip' || found?.decision === 'load' ? undefined : found;
  const held = [...gaps, ...(block ? [block] : [])].findLast(({ failure }) => isHold(failure));
  return {
    outcomes,
    lastDay: changesOfLastDay(recentChanges, Date.now()),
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
      ...retryState,
      records: plan?.report?.records,
      changes: plan?.counts,
      sent: plan && plan.sent + (plan.applied?.length ?? 0),
      file: await pendingFile(store, feed, retryState.at),
    },
    pending: pendingAt.length,
    pendingAt,
  };
}
