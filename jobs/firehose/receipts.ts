import { randomUUID } from 'node:crypto';
import { pMapIterable } from 'p-map';
import type { Store } from '../../platform/store/store.js';
import { nameIn, numberIn, receiptsPrefix, sortable } from './keys.js';
import { ledgerOf } from './ledger-journal.js';
import type { SettledFile } from './outbox-file.js';

/** A receipt lists settled files that the ledger no longer holds. Its name says enough to leave it unread. */
export interface Receipt {
  key: string;
  lastSettledMs: number;
  oldestBlobMs: number;
  /** The range of its files' numbers. The names that 0.1.0 gave do not say it. */
  numbers?: { first: number; last: number };
}

export const RECENT_FILES = 20;
const ARCHIVE_FROM_FILES = 60;

/** Keeps the ledger small. A crash in between only lists some files twice. */
export async function archiveSettled(store: Store, id: string): Promise<void> {
  const ledger = ledgerOf(store, id);
  if (ledger.state.recent.length < ARCHIVE_FROM_FILES) return;
  const files = ledger.state.recent.slice(0, -RECENT_FILES);
  await writeReceipt(store, id, files);
  await ledger.append(() => ({ type: 'forget', numbers: files.map(({ number }) => number) }));
}

export function writeReceipt(store: Store, id: string, files: SettledFile[]): Promise<void> {
  const lastSettledMs = files.reduce((last, { settledMs }) => Math.max(last, settledMs), 0);
  const oldestBlobMs = files.reduce((oldest, { content }) => Math.min(oldest, numberIn(content.blob)), Infinity);
  const numbers = files.map(({ number }) => number).sort((one, other) => one - other);
  const name = `${sortable(lastSettledMs)}-${oldestBlobMs}-${randomUUID()}.${numbers[0]}.${numbers.at(-1)}`;
  return store.putJson(receiptsPrefix(id) + name, files);
}

/** Oldest first. */
export async function listReceipts(store: Store, id: string): Promise<Receipt[]> {
  return (await store.listAll(receiptsPrefix(id))).map(({ key }) => {
    const [lastSettledMs = 0, oldestBlobMs = 0] = nameIn(key).split('-').map(Number);
    const [, first, last] = nameIn(key).split('.').map(Number);
    return { key, lastSettledMs, oldestBlobMs, numbers: first && last ? { first, last } : undefined };
  });
}

/** Empty if it has expired meanwhile. */
export const readReceipt = async (store: Store, key: string): Promise<SettledFile[]> =>
  (await store.getJson<SettledFile[]>(key)) ?? [];

export const readReceipts = (store: Store, receipts: Receipt[]): AsyncIterable<SettledFile[]> =>
  pMapIterable(receipts, ({ key }) => readReceipt(store, key), { concurrency: 8 });
