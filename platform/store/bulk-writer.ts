import pLimit from 'p-limit';
import { groupCommit } from '../../domain/concurrency.js';
import { isFailure } from '../../domain/failures.js';
import { probeKey } from './open-store.js';
import { headersFor, type Metadata, type Store } from './store.js';

interface SmallObject {
  key: string;
  /** At most `SMALL_OBJECT_BYTES`. */
  body: Buffer;
  metadata: Metadata;
}

/** MinIO unpacks larger entries one at a time. */
export const SMALL_OBJECT_BYTES = 128 << 10;
const MIN_OBJECTS_PER_ARCHIVE = 8;
const PUTS_AT_ONCE = 16;
const UNPACK = { 'snowball-auto-extract': 'true' };

const canUnpackByBucket = new Map<string, boolean>();

/**
 * Gives a function that writes one small object. MinIO can unpack a tar archive into objects, at less than half the cost
 * of a request for each, so those that arrive together go that way. Any other store gets plain PUTs.
 */
export function bulkWriter(store: Store): (object: SmallObject) => Promise<void> {
  return groupCommit(async (objects: SmallObject[]) => {
    if (
      objects.length >= MIN_OBJECTS_PER_ARCHIVE &&
      (await unpacksArchives(store)) &&
      (await putPacked(store, probeKey(), objects))
    )
      return;
    await pLimit(PUTS_AT_ONCE).map(objects, ({ key, body, metadata }) => store.put(key, body, metadata));
  });
}

/** Resolves to false if the archive is refused, which is also how MinIO reports a passing fault in one entry. */
async function putPacked(store: Store, archiveKey: string, objects: SmallObject[]): Promise<boolean> {
  const archive = (await import('tar-stream')).pack();
  const chunks: Uint8Array[] = [];
  for (const { key, body, metadata } of objects) {
    const pax = Object.fromEntries(
      Object.entries(headersFor(key, metadata)).map(([name, value]) => [`minio.metadata.${name}`, value]),
    );
    // With no time of its own, an entry takes the store's.
    archive.entry({ name: key, mtime: new Date(0), pax } as { name: string }, body);
  }
  archive.finalize();
  for await (const chunk of archive) chunks.push(chunk as Uint8Array);
  return store.put(archiveKey, Buffer.concat(chunks), UNPACK).then(
    () => true,
    (error: unknown) => (isFailure(error, 'StoreRefused') ? false : Promise.reject(error)),
  );
}

/** A store that does not know the header keeps the archive as it is, and answers just the same. So it is tried. */
async function unpacksArchives(store: Store): Promise<boolean> {
  const place = `${store.settings.endpoint}/${store.settings.bucket}`;
  if (!canUnpackByBucket.has(place)) {
    const [archiveKey, key] = [probeKey(), probeKey()];
    await putPacked(store, archiveKey, [{ key, body: Buffer.from('probe'), metadata: { kept: 'yes' } }]);
    canUnpackByBucket.set(place, (await store.stat(key))?.metadata.kept === 'yes');
    await store.remove([archiveKey, key]);
  }
  return canUnpackByBucket.get(place) === true;
}
