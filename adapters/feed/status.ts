import type { Failure } from '../../domain/failures.js';
import type { Outcome } from '../../domain/feed/outcome.js';
import type { Timestamp } from '../../domain/layout.js';
import type { Store } from '../store/store.js';
import { FeedJournal, pendingVersions } from './feed-journal.js';

export interface FeedStatus {
  /** The last 30, oldest first. */
  outcomes: Outcome[];
  /** The next comparison reads this version's `json` object. `refused` records wait for the next run. */
  loaded?: { at: Timestamp; records: number; refused: number };
  /** The deletion guard holds this version. */
  held?: { at: Timestamp; failure: Failure };
  /** The last try at this version failed, and later versions wait behind it. */
  failing?: { at: Timestamp; failure: Failure; retryAtMs: number; isStopped: boolean };
  pending: number;
  /** The versions still to be loaded, oldest first. */
  pendingAt: Timestamp[];
}

/** Whoever asks again and again saves requests by keeping the `journal`. */
export async function feedStatus(
  store: Store,
  feed: string,
  journal = new FeedJournal(store, feed),
  mayHavePending = true,
): Promise<FeedStatus> {
  // In this order, a version that finishes meanwhile shows as pending or as loaded, and never as neither.
  const pendingAt = mayHavePending ? await pendingVersions(store, feed) : [];
  const { outcomes, loaded, held, setback } = await journal.refresh();
  return {
    outcomes,
    loaded: loaded && {
      at: loaded.at,
      records: loaded.versionRecords + loaded.keptRecords,
      refused: loaded.refused?.count ?? 0,
    },
    held,
    failing: setback && {
      at: setback.at,
      failure: setback.failure,
      retryAtMs: setback.retryAtMs,
      isStopped: setback.isStopped,
    },
    pending: pendingAt.length,
    pendingAt,
  };
}
