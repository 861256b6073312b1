import { setImmediate } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import { QuaysideError } from '../../domain/failures.js';
import { RESULT_KINDS, resultKey, type ResultKind, type Timestamp } from '../../domain/layout.js';
import type { Counts } from '../../domain/outcome.js';
import { LF } from '../../formats/ascii.js';
import { entrySearch } from '../../formats/diff/entry-search.js';
import { LineIndex } from '../../formats/diff/line-index.js';
import { wholeLines } from '../../formats/file-chunks.js';
import { itemOn } from '../../formats/records/json-array.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { requireFeedName } from '../history/find-versions.js';
import { wholeSecond, type AskedTime } from '../history/parse-time.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';
import type { PageChoice } from './change-reports.js';

/** A JSON array with an entry on each line, in the bucket or on the disk. */
export interface ResultFile {
  lines: LineIndex;
  read(start: number, end: number): AsyncIterable<Buffer>;
}

type PageRequest = PageChoice & { signal?: AbortSignal };
type EntryCounts = Omit<Counts, 'records' | 'refused'>;

export type ResultFiles = Partial<Record<ResultKind, ResultFile>>;

/** A page ends before it passes this size, but it always has one entry. */
const PAGE_BYTES = 500_000;
const SEARCH_BYTES = 1 << 16;

/** Release 0.1.0 stored no index. */
const scannedFiles = new LRUCache<string, LineIndex>({ max: 4_000 });

/** One page of each of a version's result files, as the JSON of `Changes`. */
export async function pageOfVersion(
  { store, vault }: Pick<StoreServices, 'store' | 'vault'>,
  feed: string,
  time: AskedTime,
  choice: PageRequest,
): Promise<string> {
  const at = wholeSecond(time);
  requireFeedName(feed);
  const [files, declared] = await Promise.all([
    openResults(store.with({ signal: choice.signal }), feed, at),
    findDeclaredFeed(vault, feed),
  ]);
  if (!files)
    throw new QuaysideError(
      'NotFound',
      `${feed} has no results for ${at}. Give a version's own time, from its history. Only a declared feed has results, and only after the version is processed.`,
    );
  return pageOf(files, choice, { key: declared?.settings.key ?? [] });
}

/** Also for versions whose counts are not stored. Resolves to nothing if there are no results. */
export async function countResults(store: Store, feed: string, at: Timestamp): Promise<EntryCounts | undefined> {
  const files = await openResults(store, feed, at);
  return files && countsOf(files);
}

export function countsOf(files: ResultFiles): EntryCounts {
  const count = (kind: ResultKind) => files[kind]?.lines.entries ?? 0;
  return { created: count('created'), updated: count('updated'), deleted: count('deleted'), errors: count('error') };
}

/** It is put together as text, so that numbers keep their digits and fields their order. */
export async function pageOf(files: ResultFiles, choice: PageRequest, facts: { key: string[] }): Promise<string> {
  const kinds = RESULT_KINDS.map(async (kind) => {
    const file = files[kind];
    const total = file?.lines.entries ?? 0;
    const isAsked = file && (choice.kind ?? kind) === kind;
    const { entries = [], more = false } = isAsked ? await entriesOf(file, kind, choice) : {};
    return `"${kind}":{"entries":[${entries.join(',')}],"more":${more},"total":${total}}`;
  });
  return `{${(await Promise.all(kinds)).join(',')},${JSON.stringify(facts).slice(1)}`;
}

export async function entriesOf(
  file: ResultFile,
  kind: ResultKind,
  { offset = 0, limit = 50, search, signal }: PageRequest,
): Promise<{ entries: string[]; more: boolean }> {
  const entries: string[] = [];
  if (offset >= file.lines.entries) return { entries, more: false };
  let bytes = 0;
  for await (const entry of search ? matching(file, kind, search, offset, signal) : inOrder(file, offset, limit)) {
    bytes += Buffer.byteLength(entry);
    if (entries.length === limit || (bytes > PAGE_BYTES && entries.length > 0)) return { entries, more: true };
    entries.push(entry);
  }
  return { entries, more: !search && offset + entries.length < file.lines.entries };
}

async function* inOrder(file: ResultFile, first: number, count: number): AsyncGenerator<string> {
  const { start, end, skippedLines } = file.lines.rangeOf(first, count);
  let left = count;
  for await (const line of wholeLines(afterLines(file.read(start, end), skippedLines), 0)) {
    // The few bytes that follow are read too, so that the connection can be used again.
    const entry = left-- > 0 && itemOn(line.toString('utf8', 0, line.length - 1));
    if (entry) yield entry;
  }
}

async function* afterLines(chunks: AsyncIterable<Buffer>, count: number): AsyncGenerator<Buffer> {
  for await (const chunk of chunks) {
    let start = 0;
    while (count > 0 && (start = chunk.indexOf(LF, start) + 1) > 0) count--;
    if (count === 0) yield chunk.subarray(start);
  }
}

async function* matching(
  file: ResultFile,
  kind: ResultKind,
  text: string,
  skipped: number,
  signal?: AbortSignal,
): AsyncGenerator<string> {
  const find = entrySearch(text, kind === 'updated');
  for await (const lines of wholeLines(file.read(0, file.lines.size), SEARCH_BYTES)) {
    for (const entry of find(lines)) if (skipped-- <= 0) yield entry;
    // A socket may hand over many chunks at once, and other requests would wait for them all.
    await setImmediate(undefined, { signal });
  }
}

async function openResults(store: Store, feed: string, at: Timestamp): Promise<ResultFiles | undefined> {
  const files = await Promise.all(RESULT_KINDS.map((kind) => openResult(store, resultKey(feed, at, kind))));
  return files.some(Boolean) ? Object.fromEntries(RESULT_KINDS.map((kind, place) => [kind, files[place]])) : undefined;
}

async function openResult(store: Store, key: string): Promise<ResultFile | undefined> {
  const object = await store.stat(key);
  if (!object) return undefined;
  const { size, modifiedMs, metadata } = object;
  const read = (start: number, end: number) => store.readRange(key, start, end);
  const id = `${key} ${size} ${modifiedMs}`;
  let lines = LineIndex.parse(size, metadata.lines) ?? scannedFiles.get(id);
  if (!lines) scannedFiles.set(id, (lines = await LineIndex.of(size, size > 0 ? read(0, size) : [])));
  return { lines, read };
}
