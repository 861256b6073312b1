import { blobsPrefix, homePrefix, keySetsPrefix, lanePrefix, nameIn, numberIn } from '../../domain/firehose/keys.js';
import type { Ledger } from '../../domain/firehose/ledger.js';
import type { SettledFile } from '../../domain/firehose/outbox-file.js';
import { SEALED } from '../../domain/layout.js';
import { durationMs } from '../../domain/schemas/duration.js';
import type { Services } from '../services.js';
import type { Store } from '../store/store.js';
import { configName, revisionName, type Firehose } from './firehoses.js';
import { announceFiles, ledgerOf } from './ledgers.js';
import { listPending } from './pending.js';
import { listReceipts, readReceipts } from './receipts.js';

/** Longer than any attempt lives: what none has claimed by now, none will. */
const ABANDONED_AFTER_MS = 2 * 86_400_000;

/** Removes what one firehose no longer needs, and resolves to how many objects that was. */
export async function expireFirehose(services: Services, firehose: Firehose, nowMs = Date.now()): Promise<number> {
  const { store } = services;
  const { id, config, deletedMs } = firehose;
  const keepFromMs = nowMs - durationMs.parse(config.output.sftp.retention);
  const [messages, documents] = await Promise.all([
    listPending(store, id, 'messages'),
    listPending(store, id, 'documents'),
  ]);
  const journal = ledgerOf(store, id);
  const ledger = await journal.refresh();
  // A process may have died between adding to the outbox and saying so.
  if (ledger.outbox.size > 0 && documents.notes.length === 0) await announceFiles(services, id);

  const unsealed = [...ledger.runs, ...messages.segments, ...documents.segments];
  const hasWork =
    unsealed.length + ledger.outbox.size > 0 || [...ledger.held.values()].some(({ fate }) => fate === 'set_aside');
  const lastActiveMs = [...ledger.recent, ...ledger.held.values()].reduce(
    (last, file) => Math.max(last, file.settledMs),
    deletedMs ?? Infinity,
  );
  if (!hasWork && lastActiveMs < Math.min(keepFromMs, nowMs - ABANDONED_AFTER_MS)) return removeRemains(services, id);

  const inUse = new Set([firehose.revision, ...unsealed.map(({ revision }) => revision)]);
  const revisions = messages.isComplete && documents.isComplete ? await store.listAll(SEALED + revisionName(id)) : [];
  const keys = [
    ...(await expiredFiles(store, id, ledger, keepFromMs, nowMs)),
    ...(await abandonedKeySets(store, id, ledger)),
    ...revisions
      .filter(({ key, modifiedMs }) => !inUse.has(nameIn(key)) && modifiedMs < nowMs - ABANDONED_AFTER_MS)
      .map(({ key }) => key),
  ];
  await store.remove(keys);
  const numbers = ledger.recent.filter(({ settledMs }) => settledMs < keepFromMs).map(({ number }) => number);
  if (numbers.length > 0) await journal.append(() => ({ type: 'forget', numbers }));
  return keys.length;
}

/** The blobs whose files are all past their retention or that no claim ever named, then the receipts that are past. */
async function expiredFiles(store: Store, id: string, ledger: Ledger, keepFromMs: number, nowMs: number) {
  const [needed, past] = [new Set<string>(), new Set<string>()];
  const sort = (files: SettledFile[]) => {
    for (const { settledMs, content } of files) (settledMs < keepFromMs ? past : needed).add(content.blob);
  };
  // The ledger before the receipts, which is the way that files travel.
  for (const { content } of [...ledger.outbox.values(), ...ledger.held.values()]) needed.add(content.blob);
  sort(ledger.recent);
  const receipts = await listReceipts(store, id);
  for await (const files of readReceipts(
    store,
    receipts.filter(({ oldestBlobMs }) => oldestBlobMs < keepFromMs),
  ))
    sort(files);

  const keys: string[] = [];
  for await (const { key } of store.list(blobsPrefix(id))) {
    if (numberIn(key) >= keepFromMs) break;
    const isUnwanted = past.has(nameIn(key)) || numberIn(key) < nowMs - ABANDONED_AFTER_MS;
    if (isUnwanted && !needed.has(nameIn(key))) keys.push(key);
  }
  return [...keys, ...receipts.filter(({ lastSettledMs }) => lastSettledMs < keepFromMs).map(({ key }) => key)];
}

async function abandonedKeySets(store: Store, id: string, { lanes }: Ledger): Promise<string[]> {
  const keys = (await store.listAll(keySetsPrefix(id))).map(({ key }) => key);
  return Object.entries(lanes).flatMap(([lane, { version, keySet }]) =>
    keys.filter((key) => key.startsWith(`${keySetsPrefix(id)}${lane}/`) && key !== keySet && numberIn(key) < version),
  );
}

/** The configuration goes last, so that a run that is cut off is finished by the next. */
async function removeRemains({ store, vault }: Services, id: string): Promise<number> {
  const prefixes = [lanePrefix(id, 'messages'), lanePrefix(id, 'documents'), homePrefix(id), SEALED + revisionName(id)];
  const objects = (await Promise.all(prefixes.map((prefix) => store.listAll(prefix)))).flat();
  await store.remove(objects.map(({ key }) => key));
  await vault.remove([configName(id)]);
  return objects.length + 1;
}
