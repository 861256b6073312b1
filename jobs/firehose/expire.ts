import pLimit from 'p-limit';
import { allOf } from '../../domain/concurrency.js';
import { sumOf } from '../../domain/grouping.js';
import { PENDING } from '../../domain/layout.js';
import type { Services, StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { FIREHOSES } from '../../platform/vault/catalog.js';
import { isDeclaredId } from './declaration.js';
import { dropSpentClaims } from './delivery/name-claims.js';
import { configName, listFirehoses, revisionName, REVISIONS, type Firehose } from './firehoses.js';
import {
  blobsPrefix,
  DRAINER_OF,
  homePrefix,
  HOMES,
  INTAKE_LANES,
  keySetsPrefix,
  lanePrefix,
  nameIn,
  numberIn,
} from './keys.js';
import type { Ledger } from './ledger.js';
import { announceFiles, ledgerOf } from './ledger-journal.js';
import type { SettledFile } from './outbox-file.js';
import { isClaimed, leftoversIn, listPending } from './pending.js';
import { listReceipts, readReceipts } from './receipts.js';
import { retentionMsOf } from './schema.js';
import { LaneReader, untilNotOvertaken } from './seal/lane-reader.js';

/** Longer than any attempt runs. An object that is not claimed by then never will be. */
const ABANDONED_AFTER_MS = 2 * 86_400_000;

/** Applies every firehose's retention, and resolves to the number of objects removed. */
export async function expireFirehoseData(services: Services): Promise<number> {
  const firehoses = await listFirehoses(services.vault);
  const limit = pLimit(4);
  const tasks = [
    ...firehoses.map((firehose) => limit(expireFirehose, services, firehose)),
    removeOrphans(services),
    services.vault.removeLeftovers(),
  ];
  await allOf([...tasks, dropSpentClaims(services.store)]);
  return sumOf(await Promise.all(tasks), (count) => count);
}

/** Removes what one firehose no longer needs, and resolves to how many objects that was. */
export async function expireFirehose(services: Services, firehose: Firehose, nowMs = Date.now()): Promise<number> {
  const { store, vault } = services;
  const { id, config, deletedMs } = firehose;
  const keepFromMs = nowMs - retentionMsOf(config);
  const [messages, documents] = await Promise.all([
    listPending(store, id, 'messages'),
    listPending(store, id, 'documents'),
  ]);
  const ledger = await ledgerOf(store, id).refresh();
  // A process may have died after it added to the outbox, and before it woke the delivery.
  if (ledger.outbox.size > 0 && documents.notes.length === 0) await announceFiles(services, id);

  const unsealed = [...ledger.runs, ...messages.segments, ...documents.segments];
  const hasWork = unsealed.length > 0 || holdsFiles(ledger);
  const lastActiveMs = [...ledger.recent, ...ledger.held.values()].reduce(
    (last, file) => Math.max(last, file.settledMs),
    deletedMs ?? Infinity,
  );
  if (!hasWork && lastActiveMs < Math.min(keepFromMs, nowMs - ABANDONED_AFTER_MS)) {
    return removeExpired(services, firehose, nowMs);
  }
  // An empty claim upgrades a lane from format 1, so that it recognises old segments that a restore brings back.
  for (const lane of INTAKE_LANES.filter((name) => ledger.lanes[name].version > 0 && !ledger.lanes[name].retired))
    await untilNotOvertaken(async () => (await LaneReader.of(services, id, lane)).claim([], {}));

  const inUse = new Set([firehose.revision, ...unsealed.map(({ revision }) => revision)]);
  const isAllSeen = messages.isComplete && documents.isComplete;
  const oldRevisions = isAllSeen ? await vault.names(revisionName(id), nowMs - ABANDONED_AFTER_MS) : [];
  const revisions = oldRevisions.filter((name) => !inUse.has(nameIn(name)));
  await vault.remove(revisions);
  return revisions.length + (await expireFiles(store, id, keepFromMs, nowMs));
}

async function removeExpired(services: Services, { id, version }: Firehose, nowMs: number): Promise<number> {
  let isRemoved = false;
  // `apply` may have declared the name again since it was read.
  await services.vault.update<Firehose>(configName(id), (stored) => {
    isRemoved = stored !== undefined && 'version' in stored && stored.version === version;
    return isRemoved ? { [configName(id)]: undefined } : {};
  });
  return isRemoved ? 1 + (await removeFirehoseData(services, id, nowMs)) : 0;
}

/** Removes the files that were settled before `keepFromMs`, and resolves to the number of objects. */
async function expireFiles(store: Store, id: string, keepFromMs: number, nowMs: number): Promise<number> {
  const journal = ledgerOf(store, id);
  const ledger = journal.state;
  const expiredBy = (state: Ledger) => expiredFiles(store, id, state, keepFromMs, nowMs);
  const keys = [
    ...((await expiredBy(ledger)).length > 0 ? await expiredBy(await journal.confirm()) : []),
    ...(await abandonedKeySets(store, id, ledger)),
  ];
  await store.remove(keys);
  const numbers = ledger.recent.filter(({ settledMs }) => settledMs < keepFromMs).map(({ number }) => number);
  if (numbers.length > 0) await journal.append(() => ({ type: 'forget', numbers }));
  return keys.length;
}

/** The keys of expired or never claimed blobs, followed by the keys of expired receipts. */
async function expiredFiles(store: Store, id: string, ledger: Ledger, keepFromMs: number, nowMs: number) {
  const [needed, past] = [new Set<string>(), new Set<string>()];
  const sort = (files: SettledFile[]) => {
    for (const { settledMs, content } of files) (settledMs < keepFromMs ? past : needed).add(content.blob);
  };
  // Files move from the ledger to the receipts, so reading in that order misses none.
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

const holdsFiles = ({ runs, outbox, held }: Ledger): boolean =>
  runs.length + outbox.size > 0 || [...held.values()].some(({ fate }) => fate === 'set_aside');

/** What the firehose accepted and has not delivered, if anything: the revisions under which messages still wait. */
export async function findUndelivered(store: Store, id: string): Promise<{ revisions: string[] } | undefined> {
  const pending = await Promise.all(INTAKE_LANES.map((lane) => listPending(store, id, lane, Infinity)));
  const ledger = await ledgerOf(store, id).refresh();
  const segments = INTAKE_LANES.flatMap((lane, index) =>
    pending[index]!.segments.filter((segment) => !isClaimed(ledger.lanes[lane], segment)),
  );
  if (segments.length === 0 && !holdsFiles(ledger)) return undefined;
  return { revisions: [...new Set([...ledger.runs, ...segments].map(({ revision }) => revision))] };
}

/** For a firehose without a configuration. The ledger goes last, because it tells a later run that the rest may go. */
export async function removeFirehoseData(
  { store, vault }: StoreServices,
  id: string,
  nowMs = Date.now(),
): Promise<number> {
  if (isDeclaredId(id)) return removeAllButJournals({ store, vault }, id, nowMs);
  const revisions = await vault.names(revisionName(id));
  await vault.remove(revisions);
  let count = revisions.length;
  for (const prefix of [lanePrefix(id, 'messages'), lanePrefix(id, 'documents'), homePrefix(id)]) {
    const keys = (await store.listAll(prefix)).map(({ key }) => key);
    await store.remove(keys);
    count += keys.length;
  }
  return count;
}

/**
 * A name may be declared again at any time, even while this runs. So its ledger and its input's cursor stay for ever: they
 * say what was sent, and which `{seq}` is next. Of the rest, this removes only what a new firehose cannot be using.
 */
async function removeAllButJournals(
  { store, vault }: Pick<StoreServices, 'store' | 'vault'>,
  id: string,
  nowMs: number,
): Promise<number> {
  const beforeMs = nowMs - ABANDONED_AFTER_MS;
  const revisions = await vault.names(revisionName(id), beforeMs);
  const pending = await Promise.all(INTAKE_LANES.map((lane) => listPending(store, id, lane)));
  if (!(await vault.confirmAbsent(configName(id)))) return 0;
  await vault.remove(revisions);
  const journal = ledgerOf(store, id);
  await journal.refresh();
  await journal.append(({ held }) => {
    const old = [...held.values()].filter(({ fate, settledMs }) => fate === 'unconfirmed' && settledMs < beforeMs);
    const outcomes = old.map(({ number, intent }) => ({ number, intent, fate: 'dismissed' as const }));
    return old.length > 0 ? { type: 'settle', atMs: old.at(-1)!.settledMs, outcomes } : undefined;
  });
  const keys = INTAKE_LANES.flatMap((lane, index) => [
    ...pending[index]!.notes,
    ...leftoversIn(pending[index]!, journal.state, lane),
  ]);
  await store.remove(keys);
  return revisions.length + keys.length + (await expireFiles(store, id, beforeMs, nowMs));
}

/** Removes the objects of deleted firehoses that a crash left or a restore brought back. Resolves to their number. */
export async function removeOrphans(services: StoreServices): Promise<number> {
  const { store, vault } = services;
  // Listed before the configurations, so that a firehose that is being created is not taken for an orphan.
  const folders = await Promise.all(
    [HOMES, ...INTAKE_LANES.map((lane) => `${PENDING}${DRAINER_OF[lane]}/`)].map((prefix) => store.folders(prefix)),
  );
  const revised = (await vault.names(REVISIONS)).map((name) => name.split('/')[1]!);
  const configured = new Set(await vault.names(FIREHOSES));
  let count = 0;
  for (const id of new Set([...folders.flat(), ...revised])) {
    if (configured.has(configName(id)) || !(await vault.confirmAbsent(configName(id)))) continue;
    const undelivered = await findUndelivered(store, id);
    if (!undelivered || ledgerOf(store, id).state.isDiscarded) count += await removeFirehoseData(services, id);
    // Its configuration was lost, not removed. The status now names it, and a person decides.
    else await vault.noteMissing([configName(id), ...undelivered.revisions.map((name) => revisionName(id, name))]);
  }
  return count;
}
