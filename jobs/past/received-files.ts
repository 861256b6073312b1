import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { matchesPattern } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import { rawKey, timestampInKey } from '../../domain/layout.js';
import { foldName } from '../../domain/text.js';
import type { StoreServices } from '../../platform/services.js';
import { cachedPerStore } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { feedsOfSource, type Feeds } from '../history/source-journal.js';
import { getSource } from '../sources/stored-sources.js';
import { arrivalOf, REQUESTS_AT_ONCE } from './version-list.js';
import type { ReceivedFiles } from './version-reports.js';

export interface FileSearch {
  /** A part of the name, in any letter case. `*` stands for any text. */
  name?: string;
  limit: number;
  /** The `next` of the page before. */
  after?: string;
}

interface Entry {
  key: string;
  feed: string;
  atMs: number;
  /** A listing has no names. The source's journal knows the last version of each, and the others cost a request. */
  foldedName?: string;
}

/** A search that has asked for this many names returns what it has, so that no request takes long. */
const MOST_LOOKUPS = 3_000;

/** Keys sort by feed, so the order of time needs the whole listing. It serves until the source receives another file. */
const listingsOf = cachedPerStore(
  () => new LRUCache<string, Promise<Entry[]>>({ max: 1, ttl: 10 * 60_000, ttlAutopurge: true }),
);

/** The versions of all of a source's feeds, declared or not, newest first. */
export async function receivedFiles(
  { store, vault }: Pick<StoreServices, 'store' | 'vault'>,
  source: string,
  { name, limit, after }: FileSearch,
): Promise<ReceivedFiles> {
  const start = after === undefined ? undefined : positionIn(after);
  await getSource(vault, source);
  const pattern = `*${foldName(name ?? '')}*`;
  const mayMatch = ({ foldedName }: Entry) => foldedName === undefined || matchesPattern(pattern, foldedName);
  const candidates = (await entriesOf(store, source)).filter(
    (entry) => (!start || newestFirst(start, entry) < 0) && mayMatch(entry),
  );

  const found: ReceivedFiles['files'] = [];
  let seen = 0;
  // One more than a page tells whether there is a next page.
  while (found.length <= limit && seen < Math.min(candidates.length, MOST_LOOKUPS)) {
    const batch = candidates.slice(
      seen,
      (seen += Math.min(Math.max(limit + 1 - found.length, REQUESTS_AT_ONCE), MOST_LOOKUPS)),
    );
    const files = await pLimit(REQUESTS_AT_ONCE).map(batch, async (entry) => {
      const arrival = await arrivalOf(store, entry.feed, entry.key);
      entry.foldedName = arrival && foldName(arrival.name);
      return arrival && mayMatch(entry) ? [{ feed: entry.feed, ...arrival }] : [];
    });
    found.push(...files.flat());
  }
  const files = found.slice(0, limit);
  if (found.length > limit) return { files, next: `${files.at(-1)!.at} ${files.at(-1)!.feed}` };
  const last = seen < candidates.length && candidates[seen - 1]!;
  return { files, next: last ? `${timestampInKey(last.key)} ${last.feed}` : undefined };
}

type Position = Pick<Entry, 'atMs' | 'feed'>;

const newestFirst = (one: Position, other: Position): number =>
  other.atMs - one.atMs || (one.feed < other.feed ? -1 : Number(one.feed > other.feed));

function positionIn(cursor: string): Position {
  const [, at = '', feed = ''] = /^(\S+Z) (.+)$/s.exec(cursor) ?? [];
  const atMs = Date.parse(at);
  if (Number.isNaN(atMs))
    throw new QuaysideError('BadConfiguration', '`after` is not valid. Give it the `next` of the page before.');
  return { atMs, feed };
}

async function entriesOf(store: Store, source: string): Promise<Entry[]> {
  const feeds = await feedsOfSource(store, source);
  const [listings, mark] = [listingsOf(store, source), markOf(feeds)];
  const listing = listings.get(mark) ?? listEntries(store, source, feeds);
  listings.set(mark, listing, { noUpdateTTL: true });
  return listing.catch((error: unknown) => {
    listings.delete(mark);
    throw error;
  });
}

/** It changes when a version is reserved, and again when the version has been written. */
function markOf(feeds: Feeds): string {
  let [seconds, unwritten] = [0, 0];
  for (const { clock, open } of feeds.values()) {
    seconds += Date.parse(clock) / 1_000 || 0;
    unwritten += open.filter(({ recorded }) => !recorded).length;
  }
  return `${seconds} ${unwritten}`;
}

async function listEntries(store: Store, source: string, feeds: Feeds): Promise<Entry[]> {
  const names = new Map<string, string>();
  for (const [feed, { files }] of feeds)
    for (const [name, { at, extension, isInherited }] of files)
      if (!isInherited) names.set(rawKey(feed, at, extension), name);
  const entries: Entry[] = [];
  for await (const { key } of store.list(`raw/${source}/`)) {
    const [at, name] = [timestampInKey(key), names.get(key)];
    const feed = key.slice('raw/'.length, key.lastIndexOf('/history/'));
    if (at) entries.push({ key, feed, atMs: Date.parse(at), foldedName: name && foldName(name) });
  }
  return entries.sort(newestFirst);
}
