import pLimit from 'p-limit';
import type { KeepReason } from '../../domain/keep-reasons.js';
import type { Timestamp } from '../../domain/layout.js';
import type { Store } from '../../platform/store/store.js';
import { readBatches } from '../feed/appended-files.js';
import { FeedJournal, markerKey, pendingVersions } from '../feed/feed-journal.js';
import type { FeedState } from '../feed/state.js';
import { APPENDED } from '../feed/target.js';
import { keysToForward } from '../firehose/forwarding.js';
import type { SourceJournal } from '../history/source-journal.js';
import type { PendingVersion } from '../history/versions.js';

/** What one feed still needs of its history. */
interface FeedNeeds {
  /** Versions that are needed in every stage. */
  versions: Map<Timestamp, KeepReason>;
  /** The oldest version that is not done with. */
  unfinishedFrom?: Timestamp;
}

export interface HistoryObject {
  stage: 'raw' | 'json' | 'result';
  key: string;
  size: number;
  feed: string;
  /** Absent for `latest`. */
  at?: Timestamp;
}

interface Scope {
  withRecords: Set<string>;
  /** These feeds go with their newest version. */
  expiring?: Set<string>;
  /** Retention does not keep them, because a feed with `append` would then never lose a row from the bucket. */
  keepsAppended?: boolean;
}

/**
 * Resolves to a function that says why one of the objects must stay, if it must. List them first: a version that becomes
 * needed later was then reserved or pending, or is not in the list. A version moves from its reservation to its marker and
 * on to the feed's state, so reading in that order misses none.
 */
export async function findNeeds(
  store: Store,
  journal: SourceJournal,
  objects: HistoryObject[],
  { withRecords, expiring, keepsAppended }: Scope,
): Promise<(object: HistoryObject) => KeepReason | undefined> {
  await journal.refresh();
  const feeds = new Map<string, FeedNeeds>();
  const keys = new Map<string, KeepReason>();
  const needsOf = (feed: string) => feeds.get(feed) ?? feeds.set(feed, { versions: new Map() }).get(feed)!;
  /** A later reason replaces an earlier one, so the most telling comes last. */
  function keep(feed: string, reason: KeepReason, times: (Timestamp | undefined)[]): void {
    for (const at of times) if (at) needsOf(feed).versions.set(at, reason);
  }

  // Keys are listed in order, so the last of a feed in a stage is its newest.
  const newest = new Map(
    objects.flatMap((one) => (one.at && one.stage !== 'result' ? [[one.stage + one.feed, one]] : [])),
  );
  for (const { feed, at } of newest.values()) if (!expiring?.has(feed)) keep(feed, 'newest', [at]);
  for (const [feed, { latest, open }] of journal.feeds) {
    if (!expiring?.has(feed)) keep(feed, 'newest', [latest?.at]);
    for (const { at, replayOf, shared, recorded } of open) {
      keep(feed, 'replayed', [replayOf]);
      keep(feed, 'pending', [at]);
      if (shared && !recorded) keys.set(shared.key, 'sibling');
      if (!recorded && withRecords.has(feed)) needsOf(feed).unfinishedFrom ??= at;
    }
  }

  for (const feed of withRecords) {
    const pending = await pendingVersions(store, feed);
    const markers = await pLimit(16).map(pending, (at) => store.getJson<PendingVersion>(markerKey(feed, at)));
    const state = await new FeedJournal(store, feed).refresh();
    const { loaded, latest, gaps, block, begun, plan } = state;
    keep(
      feed,
      'replayed',
      markers.map((marker) => marker?.replayOf),
    );
    keep(feed, 'newest', [latest]);
    keep(feed, 'pending', [
      ...pending,
      begun?.at,
      plan?.at,
      plan?.next.at,
      ...(plan?.followers ?? []).map(({ at }) => at),
    ]);
    keep(feed, 'loaded', [loaded?.at]);
    keep(
      feed,
      'problem',
      [...gaps, ...(block ? [block] : [])].flatMap(({ at, replayOf }) => [at, replayOf]),
    );
    if (keepsAppended) for (const key of await appendedKeys(store, feed, state)) keys.set(key, 'appended');
    const needs = needsOf(feed);
    [needs.unfinishedFrom] = [needs.unfinishedFrom, pending[0]].filter((at) => at !== undefined).sort();
  }

  await journal.refresh();
  for (const key of await keysToForward(store, journal)) keys.set(key, 'forwarded');
  return ({ feed, key, at = '' }) => {
    const { versions, unfinishedFrom } = feeds.get(feed) ?? {};
    return versions?.get(at) ?? (unfinishedFrom && at > unfinishedFrom ? 'after_pending' : keys.get(key));
  };
}

/** Under `append`, a reload reads each file's records, and so does the comparison with a file that comes again. */
async function appendedKeys(store: Store, feed: string, { loaded }: FeedState): Promise<string[]> {
  const batches = loaded?.keyedBy === APPENDED ? await readBatches(store, feed, loaded) : [];
  return batches.map(({ recordsKey }) => recordsKey);
}
