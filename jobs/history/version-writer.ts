import { LRUCache } from 'lru-cache';
import { allOf } from '../../domain/concurrency.js';
import { rawKey, rawLatestKey, type Timestamp } from '../../domain/layout.js';
import { bulkWriter, SMALL_OBJECT_BYTES } from '../../platform/store/bulk-writer.js';
import type { ByteSource, Metadata, Store } from '../../platform/store/store.js';
import { holdingLastByte } from '../../platform/store/upload-stream.js';
import type { FeedRecord, SourceJournal, Reservation } from './source-journal.js';
import { lateHashKey } from './versions.js';

/** Bytes that are in memory only while `use` runs, which may have to wait for its turn. */
export interface LentBytes {
  lend: (use: (body: Buffer) => Promise<void>) => Promise<void>;
}

export interface VersionBody {
  /** A promise if the file is still arriving. If that rejects, nothing is written. */
  sha256: string | Promise<string>;
  /** Its bytes, or the key of an earlier raw version to take again. */
  content: Buffer | LentBytes | ByteSource | { replayOf: string };
}

type Version = NonNullable<FeedRecord['latest']>;

/** S3 takes 2 kB of metadata, and the file's name needs most of that. */
const MOST_BY_BYTES = 120;

/** Small files that are about to be forwarded. The delivery would otherwise read each back with a request of its own. */
const justWritten = new LRUCache<string, Buffer>({
  maxSize: 32_000_000,
  sizeCalculation: ({ buffer }) => buffer.byteLength + 1,
  ttl: 60_000,
  ttlAutopurge: true,
});
const cacheKey = ({ settings: { endpoint, bucket } }: Store, key: string): string => `${endpoint}/${bucket}/${key}`;

/** The bytes of a version, if this process has just written them for `forward`. */
export const justWrittenAt = (store: Store, key: string): Buffer | undefined => justWritten.get(cacheKey(store, key));

/** Gives the function that writes a version's history object, and then `latest`. */
export function versionWriter(store: Store): (reservation: Reservation, body: VersionBody) => Promise<void> {
  const [smallHistory, smallLatest] = [bulkWriter(store), bulkWriter(store)];

  return async (reservation, { content, sha256 }) => {
    const { feed, at, extension, name, size, superseded, modifiedMs, replayOf, reservedMs, behind } = reservation;
    const { origin, by } = reservation;
    const [key, latestKey] = [rawKey(feed, at, extension), rawLatestKey(feed, extension)];
    const metadata: Metadata = {
      name,
      version: at,
      arrived: String(reservedMs),
      ...(behind && { behind }),
      ...(typeof sha256 === 'string' && { sha256 }),
      ...(modifiedMs && { modified: String(modifiedMs) }),
      ...(replayOf && { original: replayOf }),
      ...(origin && { origin }),
      ...(by && { by: Buffer.from(by).toString('utf8', 0, MOST_BY_BYTES) }),
    };

    async function putBoth(body: Buffer): Promise<void> {
      const isSmall = size <= SMALL_OBJECT_BYTES;
      await (isSmall ? smallHistory({ key, body, metadata }) : store.put(key, body, metadata));
      if (superseded) return;
      await (isSmall ? smallLatest({ key: latestKey, body, metadata }) : store.put(latestKey, body, metadata));
    }

    /**
     * Uploads both objects in parallel. The last byte of each is held back, so the history object appears only after
     * the hash is known, and `latest` after that.
     */
    async function streamBoth(source: ByteSource): Promise<void> {
      const putAfter = async (target: string, turn: Promise<unknown>) => {
        if (size === 0) await turn;
        await store.putStream(target, size, holdingLastByte(source, size, turn), metadata);
      };
      const inHistory = putAfter(key, Promise.resolve(sha256));
      await allOf([inHistory, ...(superseded ? [] : [putAfter(latestKey, inHistory)])]);
    }

    if (Buffer.isBuffer(content)) await putBoth(content);
    else if ('lend' in content) await content.lend(putBoth);
    else if ('replayOf' in content) await streamBoth((start, end) => store.readRange(content.replayOf, start, end));
    else await streamBoth(content);
    if (reservation.forward && Buffer.isBuffer(content)) justWritten.set(cacheKey(store, key), content);
    if (typeof sha256 !== 'string') await store.put(lateHashKey(key), await sha256);
  };
}

/**
 * Makes a feed's raw `latest` its newest version, and removes any `latest` with another extension. A write may have
 * overwritten a newer one, so each write is followed by another check. `written` is the version that the caller has
 * just put there, if any.
 */
export async function settleLatest(
  store: Store,
  journal: SourceJournal,
  feed: string,
  written?: Version,
): Promise<void> {
  for (let standing = written; ;) {
    const stale =
      journal.feeds.get(feed)?.extensions.filter((extension) => standing && extension !== standing.extension) ?? [];
    await store.remove(stale.map((extension) => rawLatestKey(feed, extension)));
    await journal.refresh();
    const newest = await newestAfter(store, feed, journal.feeds.get(feed), standing?.at ?? '');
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
