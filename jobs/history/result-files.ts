import { readFile, stat } from 'node:fs/promises';
import { resultKey, type ResultKind, type Timestamp } from '../../domain/layout.js';
import type { Counts, ErrorEntry } from '../../domain/outcome.js';
import { LineIndex } from '../../formats/diff/line-index.js';
import { errorFile } from '../../formats/records/json-array.js';
import { fileBytes } from '../../platform/file-ranges.js';
import type { Metadata, Store } from '../../platform/store/store.js';

// Each result file has its `LineIndex` in the metadata `lines`, and `_error` also has the version's `counts`.

/** `records` is absent if the version could not be read. */
export type VersionCounts = Omit<Counts, 'records' | 'refused'> & { records?: number };

/** Up to this size a create-only write spares asking whether the object exists. */
const ONE_REQUEST_BYTES = 1_000_000;
const COUNTED = ['created', 'updated', 'deleted', 'errors', 'records'] as const;

/** `_error` goes last, so that whoever sees it finds the others. */
export async function storeResults(
  store: Store,
  { feed, at }: { feed: string; at: Timestamp },
  files: Record<ResultKind, string>,
  counts: VersionCounts,
): Promise<void> {
  async function put(kind: ResultKind, metadata?: Metadata): Promise<void> {
    const [key, path] = [resultKey(feed, at, kind), files[kind]];
    const { size } = await stat(path);
    if (size <= ONE_REQUEST_BYTES) return create(store, key, await readFile(path), metadata);
    const [isStored, lines] = await Promise.all([store.stat(key), LineIndex.of(size, fileBytes(path)(0, size))]);
    if (!isStored) await store.putFile(key, path, { ...metadata, lines: String(lines) });
  }
  await Promise.all([put('created'), put('updated'), put('deleted')]);
  await put('error', metadataOf(counts));
}

/** For a version that has no other results. */
export const storeError = (store: Store, feed: string, at: Timestamp, entry: ErrorEntry): Promise<void> =>
  create(
    store,
    resultKey(feed, at, 'error'),
    Buffer.from(errorFile(entry)),
    metadataOf({ created: 0, updated: 0, deleted: 0, errors: 1 }),
  );

/** Takes one request. Resolves to nothing if the version has no results yet, or if release 0.1.0 wrote them. */
export async function storedCounts(store: Store, feed: string, at: Timestamp): Promise<VersionCounts | undefined> {
  const counts = (await store.stat(resultKey(feed, at, 'error')))?.metadata.counts;
  if (!counts) return undefined;
  return Object.fromEntries(counts.split('.').map((count, place) => [COUNTED[place], Number(count)])) as VersionCounts;
}

const metadataOf = (counts: VersionCounts): Metadata => ({
  counts: COUNTED.flatMap((name) => counts[name] ?? []).join('.'),
});

async function create(store: Store, key: string, body: Buffer, metadata?: Metadata): Promise<void> {
  await store.create(key, body, { ...metadata, lines: String(await LineIndex.of(body.length, [body])) });
}
