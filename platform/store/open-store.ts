import { randomUUID } from 'node:crypto';
import { allOf } from '../../domain/concurrency.js';
import { QuaysideError } from '../../domain/failures.js';
import { FORMAT_KEY, FORMAT_VERSION, INTERNAL } from '../../domain/layout.js';
import { proxyForOwnServer } from '../http/proxy.js';
import type { StoreSettings } from '../settings.js';
import { BucketRequests } from './bucket-requests.js';
import { createMinioClient, s3CodeOf } from './minio-client.js';
import { Store } from './store.js';

const RACES = 3;
const WRITERS = 4;

/** The content of the bucket's `format.json`. */
export interface Format {
  version: number;
  migratedFrom?: number;
  /** The id of the backup that is being restored into it. */
  restoring?: string;
}

/** Opens the bucket, setting it up if it is new. Refuses one that a newer release has written, or that is half restored. */
export async function openStore(settings: StoreSettings, { toRestore = false } = {}): Promise<Store> {
  const requests = new BucketRequests(createMinioClient(settings, { route: proxyForOwnServer }), settings);
  const store = new Store(requests);
  const format = await store.getJson<Format>(FORMAT_KEY).catch(async (error: unknown) => {
    if (s3CodeOf((error as Error).cause) !== 'NoSuchBucket') throw error;
    await createBucket(requests);
    return store.getJson<Format>(FORMAT_KEY);
  });
  if (!format) {
    await requireCreateOnlyWrites(store);
    await store.create(FORMAT_KEY, JSON.stringify({ version: FORMAT_VERSION }));
  } else if (format.version > FORMAT_VERSION) {
    throw new QuaysideError(
      'BadConfiguration',
      `The bucket ${settings.bucket} is in format ${format.version}, and this release knows format ${FORMAT_VERSION}. Upgrade Quayside.`,
    );
  } else if (format.restoring && !toRestore) {
    throw new QuaysideError(
      'BadConfiguration',
      `The restore into the bucket ${settings.bucket} has not finished. Wait for it, or run \`quayside restore\` again.`,
    );
  }
  return store;
}

/** Several commands may try to create the bucket at the same time. */
function createBucket(requests: BucketRequests): Promise<void> {
  const { bucket, region } = requests.settings;
  return requests.retrying('', () =>
    requests.client.makeBucket(bucket, region).catch((error: unknown) => {
      if (s3CodeOf(error) !== 'BucketAlreadyOwnedByYou') throw error;
    }),
  );
}

/**
 * Every commit rests on create-only writes. Some S3 stores ignore the header that asks for them, and others look for the
 * object and then write it, so that writers who arrive together all succeed.
 */
export async function requireCreateOnlyWrites(store: Store): Promise<void> {
  const keys = Array.from({ length: RACES }, probeKey);
  const races = keys.map((key) => countWinners(store, key));
  await allOf(races);
  const winners = await Promise.all(races);
  const isSound = winners.every((count) => count === 1);
  const isIgnored = !isSound && (await store.create(keys[0]!, 'latecomer'));
  await store.remove(keys);
  if (isSound) return;
  const fault = isIgnored
    ? 'ignores "If-None-Match: *"'
    : `let ${winners.find((count) => count !== 1)} of ${WRITERS} writers create one object at once, despite "If-None-Match: *"`;
  throw new QuaysideError(
    'BadConfiguration',
    `The store at ${store.settings.endpoint} ${fault}, so history could be overwritten. Use one with create-only writes.`,
  );
}

async function countWinners(store: Store, key: string): Promise<number> {
  const writes = Array.from({ length: WRITERS }, (_, writer) => store.create(key, `writer ${writer}`));
  return (await Promise.all(writes)).filter(Boolean).length;
}

export const probeKey = (): string => `${INTERNAL}probes/${randomUUID()}`;
