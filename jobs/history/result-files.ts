import { readFile, stat } from 'node:fs/promises';
import type { FailureType } from '../../domain/failures.js';
import { resultKey, type ResultKind, type Timestamp } from '../../domain/layout.js';
import type { Counts, ErrorEntry, Outcome } from '../../domain/outcome.js';
import { LineIndex } from '../../formats/diff/line-index.js';
import { errorFile } from '../../formats/records/json-array.js';
import { fileBytes } from '../../platform/file-ranges.js';
import type { Metadata, Store } from '../../platform/store/store.js';

// Each result file has its `LineIndex` in the metadata `lines`. That of `_error` also tells what became of the version.

export type ResultSummary = Counts & Pick<Outcome, (typeof FLAGS)[number] | 'failure'>;
export type StoredOutcome = Omit<ResultSummary, 'failure'> & { failure?: FailureType };

/** Up to this size a create-only write spares asking whether the object exists. */
const ONE_REQUEST_BYTES = 1_000_000;
const FLAGS = ['superseded', 'skipped', 'sent'] as const;
const COUNTED = ['created', 'updated', 'deleted', 'errors', 'records', 'refused'] as const;

/** `_error` goes last, so that whoever sees it finds the others. */
export async function storeResults(
  store: Store,
  { feed, at }: { feed: string; at: Timestamp },
  files: Record<ResultKind, string>,
  outcome: ResultSummary,
): Promise<void> {
  async function put(kind: ResultKind, metadata?: Metadata): Promise<void> {
    const [key, path] = [resultKey(feed, at, kind), files[kind]];
    const { size } = await stat(path);
    if (size <= ONE_REQUEST_BYTES) return create(store, key, await readFile(path), metadata);
    const [isStored, lines] = await Promise.all([store.stat(key), LineIndex.of(size, fileBytes(path)(0, size))]);
    if (!isStored) await store.putFile(key, path, { ...metadata, lines: String(lines) });
  }
  await Promise.all([put('created'), put('updated'), put('deleted')]);
  await put('error', metadataOf(outcome));
}

/** For a version that has no other results. */
export function storeError(
  store: Store,
  { feed, at }: { feed: string; at: Timestamp },
  entry: ErrorEntry,
  outcome?: ResultSummary,
): Promise<void> {
  return create(store, resultKey(feed, at, 'error'), Buffer.from(errorFile(entry)), outcome && metadataOf(outcome));
}

/** From the metadata of a version's `_error`. Returns nothing if release 0.1.0 wrote it. */
export function outcomeIn({ counts, failure, flags = '' }: Metadata): StoredOutcome | undefined {
  if (!counts) return undefined;
  const numbers = counts.split('.').map(Number);
  return {
    ...(Object.fromEntries(COUNTED.map((name, place) => [name, numbers[place]])) as Record<keyof Counts, number>),
    ...(failure && { failure: failure as FailureType }),
    ...Object.fromEntries(FLAGS.filter((name) => flags.split('.').includes(name)).map((name) => [name, true])),
  };
}

const metadataOf = (outcome: ResultSummary): Metadata => ({
  counts: COUNTED.map((name) => outcome[name]).join('.'),
  ...(outcome.failure && { failure: outcome.failure.type }),
  ...(FLAGS.some((name) => outcome[name]) && { flags: FLAGS.filter((name) => outcome[name]).join('.') }),
});

async function create(store: Store, key: string, body: Buffer, metadata?: Metadata): Promise<void> {
  await store.create(key, body, { ...metadata, lines: String(await LineIndex.of(body.length, [body])) });
}
