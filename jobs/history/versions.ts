import { createHash } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import { historyPrefix, INTERNAL, timestampInKey, type Timestamp } from '../../domain/layout.js';
import type { Metadata, Store, StoredObject } from '../../platform/store/store.js';
import { wholeSecond, type AskedTime } from './parse-time.js';

/** How a version came to be. A `copy` starts a new feed from the newest version of its sibling. */
export const ORIGINS = ['pull', 'ingest', 'replay', 'copy'] as const;

/** One file as it was received. */
export interface RawVersion {
  feed: string;
  at: Timestamp;
  /** Of its keys under `raw/`: empty, or with its dot. */
  extension: string;
  /** The file's own name, with its folders if the source is recursive. */
  name: string;
  size: number;
  sha256: string;
  /** The remote file's own time, and no later than the run that fetched it. A replay has its original's. */
  modifiedMs?: number;
  /** For a replay, the version that was first received, through any chain of replays. */
  replayOf?: Timestamp;
}

/** What lies under a feed's pending prefix, as `<at>.json`, until the version is transformed and loaded. */
export interface PendingVersion extends RawVersion {
  /** It is older than the feed's newest file: it is history, and not the feed's present state. */
  superseded: boolean;
  /** The name of that newest file. */
  olderThan?: string;
  /** Set by `replay --allow-deletions`. */
  allowDeletions: boolean;
  /** Who ran the pull, the ingest or the replay. */
  by?: string;
}

export interface ListedVersion {
  at: Timestamp;
  key: string;
  size: number;
}

/** A version's hash is in its object's metadata. One that was uploaded while it still downloaded has it here instead. */
export const LATE_HASHES = `${INTERNAL}hashes/`;
export const lateHashKey = (rawKey: string): string => rawKey.replace('raw/', LATE_HASHES);

/** A feed's raw versions, oldest first. */
export async function listVersions(store: Store, feed: string): Promise<ListedVersion[]> {
  const prefix = historyPrefix('raw', feed);
  return (await store.listAll(prefix)).flatMap(({ key, size }) => {
    const at = timestampInKey(key);
    return at && key.startsWith(prefix + at) ? [{ at, key, size }] : [];
  });
}

/** `key` is a history object's, under `raw/`. */
export async function describeVersion(store: Store, feed: string, key: string): Promise<RawVersion | undefined> {
  const object = await store.stat(key);
  return object && describeObject(store, feed, object);
}

export async function describeObject(
  store: Store,
  feed: string,
  object: StoredObject & { metadata: Metadata },
): Promise<RawVersion | undefined> {
  const { key } = object;
  const at = timestampInKey(key);
  if (!at) return undefined;
  const sha256 =
    object.metadata.sha256 ?? (await store.get(lateHashKey(key)))?.toString() ?? (await hashAndNote(store, key));
  const extension = key.slice(key.lastIndexOf(at) + at.length);
  const { name = '', modified, original } = object.metadata;
  return {
    feed,
    at,
    extension,
    name,
    size: object.size,
    sha256,
    ...(modified && { modifiedMs: Number(modified) }),
    ...(original && { replayOf: original }),
  };
}

/** For a version whose writer died between the object and its hash. */
async function hashAndNote(store: Store, key: string): Promise<string> {
  const hash = createHash('sha256');
  await pipeline((await store.openStream(key)) ?? [], hash);
  const sha256 = hash.digest('hex');
  await store.put(lateHashKey(key), sha256);
  return sha256;
}

/** Of versions listed oldest first, the one that was current at the given time. */
export const versionAt = <Version extends { at: Timestamp }>(
  versions: Version[],
  time: AskedTime,
): Version | undefined => versions.findLast(({ at }) => at <= wholeSecond(time));
