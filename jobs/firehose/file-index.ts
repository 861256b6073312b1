import { setImmediate as yieldToLoop } from 'node:timers/promises';
import { LRUCache } from 'lru-cache';
import pMap, { pMapIterable } from 'p-map';
import type { Store } from '../../platform/store/store.js';
import { ledgerOf } from './ledger-journal.js';
import type { Ledger } from './ledger.js';
import { originalOf, remotePathOf, type Fate, type OutboxFile, type SettledFile } from './outbox-file.js';
import { listReceipts, readReceipt, type Receipt } from './receipts.js';

// A firehose's files lie in its ledger and in its receipts. This reads both as one list, ordered by number.

/** What a search needs of a file. It is small enough to stay in memory for each file of each receipt. */
export interface FileEntry {
  number: number;
  original: number;
  path: string;
  sha256: string | undefined;
  state: Fate | 'waiting';
  /** Infinity while it waits. */
  settledMs: number;
  /** The file itself, or the key of its receipt. */
  storedIn: OutboxFile | string;
}

interface Span {
  /** Numbers, both left out. */
  after?: number;
  before?: number;
  /** The receipts that end before this time are not read. */
  fromMs?: number;
}

const READS_AT_ONCE = 8;
/** About 80 MB. A receipt never changes, so what is cached is never stale. */
const MOST_ENTRIES_CACHED = 250_000;
const cache = new LRUCache<string, FileEntry[]>({
  maxSize: MOST_ENTRIES_CACHED,
  sizeCalculation: ({ length }) => length,
});

const entryOf = (file: OutboxFile, settled: SettledFile | undefined, storedIn: FileEntry['storedIn']): FileEntry => ({
  number: file.number,
  original: originalOf(file),
  path: remotePathOf(file),
  sha256: file.content.sha256,
  state: settled?.fate ?? 'waiting',
  settledMs: settled?.settledMs ?? Infinity,
  storedIn,
});

const highestFirst = (one: FileEntry, other: FileEntry): number => other.number - one.number;

/** The highest number first. */
export const entriesIn = ({ outbox, held, recent }: Ledger): FileEntry[] =>
  [
    ...[...outbox.values()].map((file) => entryOf(file, undefined, file)),
    ...[...held.values(), ...recent].map((file) => entryOf(file, file, file)),
  ].sort(highestFirst);

/** Each file once, the highest number first, in lots. A receipt is read only when the reader gets near it. */
export async function* fileEntries(
  store: Store,
  id: string,
  { after = 0, before = Infinity, fromMs = 0 }: Span = {},
): AsyncGenerator<FileEntry[]> {
  const ahead = new Map<number, FileEntry>();
  function add(entries: FileEntry[]): void {
    for (const entry of entries)
      if (entry.number > after && entry.number < before && !ahead.has(entry.number)) ahead.set(entry.number, entry);
  }
  function takeAbove(least: number): FileEntry[] {
    const taken = [...ahead.values()].filter(({ number }) => number > least).sort(highestFirst);
    for (const { number } of taken) ahead.delete(number);
    return taken;
  }

  // Files move from the ledger to the receipts, so reading in that order misses none.
  add(entriesIn(await ledgerOf(store, id).refresh()));
  const recent = (await listReceipts(store, id)).filter(({ lastSettledMs }) => lastSettledMs >= fromMs).reverse();
  const receipts = (await pMap(recent, (receipt) => withNumbers(store, receipt), { concurrency: READS_AT_ONCE }))
    .filter(({ first, last }) => first < before && last > after)
    .sort((one, other) => other.last - one.last);
  const read = async ({ key, last }: (typeof receipts)[number]) => ({ last, entries: await entriesAt(store, key) });
  for await (const { last, entries } of pMapIterable(receipts, read, { concurrency: READS_AT_ONCE })) {
    // No receipt from this one on has a number above `last`.
    yield takeAbove(last);
    add(entries);
    await yieldToLoop();
  }
  yield takeAbove(0);
}

async function withNumbers(store: Store, { key, numbers }: Receipt) {
  if (numbers) return { key, ...numbers };
  const entries = await entriesAt(store, key);
  return { key, first: entries.at(-1)?.number ?? 0, last: entries[0]?.number ?? 0 };
}

async function entriesAt(store: Store, key: string): Promise<FileEntry[]> {
  const cached = cache.get(key);
  if (cached) return cached;
  const entries = (await readReceipt(store, key)).map((file) => entryOf(file, file, key)).sort(highestFirst);
  if (entries.length > 0) cache.set(key, entries);
  return entries;
}

/** The whole of each entry's file, by number. One whose receipt has expired meanwhile is left out. */
export async function filesOf(store: Store, entries: FileEntry[]): Promise<Map<number, OutboxFile>> {
  const files = new Map<number, OutboxFile>();
  const places = new Map(entries.map(({ number, storedIn }) => [number, storedIn]));
  async function read(place: FileEntry['storedIn']): Promise<void> {
    for (const file of typeof place === 'string' ? await readReceipt(store, place) : [place])
      if (places.get(file.number) === place) files.set(file.number, file);
  }
  await pMap(new Set(places.values()), read, { concurrency: READS_AT_ONCE });
  return files;
}
