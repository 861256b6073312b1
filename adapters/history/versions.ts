import { createHash } from 'node:crypto';
import { pipeline } from 'node:stream/promises';
import { historyPrefix, INTERNAL, timestampInKey, type Timestamp } from '../../domain/layout.js';
import { wholeSecond, type AskedTime } from '../../domain/parse-time.js';
import type { RawVersion } from '../../domain/versions.js';
import type { Store } from '../store/store.js';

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
  const at = timestampInKey(key);
  if (!object || !at) return undefined;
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

/** Of versions listed oldest first, the one that stood at the given time. */
export const versionAt = <Version extends { at: Timestamp }>(
  versions: Version[],
  time: AskedTime,
): Version | undefined => versions.findLast(({ at }) => at <= wholeSecond(time));
