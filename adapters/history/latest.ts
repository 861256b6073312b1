import { rawKey, rawLatestKey, type Timestamp } from '../../domain/layout.js';
import type { Store } from '../store/store.js';
import type { FeedRecord, Ledger } from './ledger.js';

type Version = NonNullable<FeedRecord['latest']>;

/**
 * Makes a feed's raw `latest` its newest version, under that version's extension alone. Any write may have overtaken a
 * newer one, so each is followed by another look; whoever writes last therefore leaves the newest.
 *
 * `written` is the version that the caller has just put there, if any.
 */
export async function settleLatest(store: Store, ledger: Ledger, feed: string, written?: Version): Promise<void> {
  for (let standing = written; ;) {
    const stale =
      ledger.feeds.get(feed)?.extensions.filter((extension) => standing && extension !== standing.extension) ?? [];
    await store.remove(stale.map((extension) => rawLatestKey(feed, extension)));
    await ledger.refresh();
    const newest = await newestAfter(store, feed, ledger.feeds.get(feed), standing?.at ?? '');
    if (!newest) return;
    const latestKey = rawLatestKey(feed, newest.extension);
    if ((await store.stat(latestKey))?.metadata.version !== newest.at)
      await store.copy(rawKey(feed, newest.at, newest.extension), latestKey);
    standing = newest;
  }
}

/** An open reservation counts once its object exists: its writer may have put it in `latest` already. */
async function newestAfter(
  store: Store,
  feed: string,
  record: FeedRecord | undefined,
  after: Timestamp,
): Promise<Version | undefined> {
  const recorded = record?.latest && record.latest.at > after ? record.latest : undefined;
  for (const open of record?.open.toReversed() ?? []) {
    if (open.superseded || open.at <= (recorded?.at ?? after)) continue;
    if (await store.stat(rawKey(feed, open.at, open.extension))) return open;
  }
  return recorded;
}
