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
}

export const RECENT_FILES = 20;
const ARCHIVE_FROM_FILES = 60;

/** Keeps the ledger small. A crash in between only lists some files twice. */
export async function archiveSettled(store: Store, id: string): Promise<void> {
  const ledger = ledgerOf(store, id);
  if (ledger.state.recent.length < ARCHIVE_FROM_FILES) return;
  const files = ledger.state.recent.slice(0, -RECENT_FILES);
  const lastSettledMs = files.reduce((last, { settledMs }) => Math.max(last, settledMs), 0);
  const oldestBlobMs = files.reduce((oldest, { content }) => Math.min(oldest, numberIn(content.blob)), Infinity);
  await store.putJson(`${receiptsPrefix(id)}${sortable(lastSettledMs)}-${oldestBlobMs}-${randomUUID()}`, files);
  await ledger.append(() => ({ type: 'forget', numbers: files.map(({ number }) => number) }));
}

/** Oldest first. */
export async function listReceipts(store: Store, id: string): Promise<Receipt[]> {
  return (await store.listAll(receiptsPrefix(id))).map(({ key }) => {
    const [lastSettledMs = 0, oldestBlobMs = 0] = nameIn(key).split('-').map(Number);
    return { key, lastSettledMs, oldestBlobMs };
  });
}

export const readReceipts = (store: Store, receipts: Receipt[]): AsyncIterable<SettledFile[]> =>
  pMapIterable(receipts, async ({ key }) => (await store.getJson<SettledFile[]>(key)) ?? [], { concurrency: 8 });

/** Every settled file that is still known, the last settled first. A file may come twice. */
export async function* settledFiles(store: Store, id: string): AsyncGenerator<SettledFile> {
  const { held, recent } = await ledgerOf(store, id).refresh();
  yield* [...held.values(), ...recent].sort((one, other) => one.settledMs - other.settledMs).reverse();
  for await (const files of readReceipts(store, (await listReceipts(store, id)).reverse())) yield* files.toReversed();
}
