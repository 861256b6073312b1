import pLimit from 'p-limit';
import { sumOf } from '../../domain/grouping.js';
import { PENDING } from '../../domain/layout.js';
import { redact } from '../../domain/redaction.js';
import { findQueueOf } from '../../platform/partner-queues.js';
import type { StoreServices } from '../../platform/services.js';
import { earliest, findStall, progressLimitMsOf } from './delivery/progress.js';
import { listFirehoses, type Firehose } from './firehoses.js';
import { inputStatusOf } from './input/poll.js';
import { bytesOf, type IntakeLane, type Stored } from './keys.js';
import type { Ledger } from './ledger.js';
import { ledgerOf, retryStateOf } from './ledger-journal.js';
import { pathOf } from './names.js';
import { remotePathOf, type Fate, type OutboxFile, type SettledFile } from './outbox-file.js';
import { isClaimed, listPending } from './pending.js';
import { RECENT_FILES } from './receipts.js';
import type { FileReport, FirehoseStatus } from './reports.js';
import { fileSettingsOf, placeOfFirehose } from './schema.js';
import { windowAt } from './windows.js';

/** A worker keeps a window's segments to about a fifth of this. Beyond it, the status says that its counts are partial. */
const MOST_SEGMENTS = 50_000;
const MOST_HELD_SHOWN = 100;
const MOST_WAITING_SHOWN = 20;

const iso = (timeMs: number): string => new Date(timeMs).toISOString();

/** A deleted firehose is listed for as long as it has something to deliver. */
export async function listStatuses(services: StoreServices): Promise<FirehoseStatus[]> {
  const { store, vault } = services;
  // Most lanes are empty most of the time, and two listings tell which.
  const busy = {
    messages: await store.folders(`${PENDING}aggregate/`),
    documents: await store.folders(`${PENDING}deliver/`),
  };
  const statuses = await pLimit(8).map(await listFirehoses(vault), (firehose) =>
    statusOf(services, firehose, (lane) => busy[lane].includes(firehose.id)),
  );
  return statuses.filter(
    ({ deleted, window, backlog, set_aside_count }) =>
      !deleted || window.messages > 0 || backlog.oldest || set_aside_count > 0,
  );
}

/** Takes three requests to the store, one more for an input, and two while nothing has been delivered for a while. */
export async function statusOf(
  services: StoreServices,
  firehose: Firehose,
  mayHavePending = (_lane: IntakeLane) => true,
): Promise<FirehoseStatus> {
  const { store } = services;
  const { id, config } = firehose;
  const segmentsOf = async (lane: IntakeLane) =>
    mayHavePending(lane) ? (await listPending(store, id, lane, MOST_SEGMENTS)).segments : [];
  const [messages, documents] = await Promise.all([segmentsOf('messages'), segmentsOf('documents')]);
  const ledger = await ledgerOf(store, id).refresh();
  const { path, period, timezone } = fileSettingsOf(config);
  const nowMs = Date.now();
  const { startMs, endMs } = windowAt(nowMs, period, timezone);
  const unsealed: Stored[] = [...ledger.runs, ...messages.filter((one) => !isClaimed(ledger.lanes.messages, one))];
  const open = unsealed.filter((one) => one.endMs > nowMs);
  const late = unsealed.filter((one) => one.endMs <= nowMs);
  const waiting = documents.filter((one) => !isClaimed(ledger.lanes.documents, one));
  const outbox = [...ledger.outbox.values()];
  const oldestMs = earliest([
    ...late.map((one) => one.endMs),
    ...waiting.map((one) => one.acceptedMs),
    ...outbox.map((file) => file.sealedMs),
  ]);
  const [setAside, unconfirmed] = [heldAs(ledger, 'set_aside'), heldAs(ledger, 'unconfirmed')];
  const condition = conditionOf(ledger, firehose);
  const isSending = condition.state === 'ok' || condition.state === 'retrying';
  const standstill = isSending ? await findStall(services, firehose, ledger, waiting) : undefined;
  // A delivery that waits for its turn is stuck only if the server answers nobody.
  const queue =
    standstill && (await findQueueOf(services.store, progressLimitMsOf(services.settings), `deliver/${id}`));
  const stall = queue ? queue.silence : standstill;
  return {
    id,
    name: config.name,
    target: placeOfFirehose(config).name,
    path,
    period,
    deleted: firehose.deletedMs !== undefined,
    ...condition,
    ...(stall &&
      !condition.problem && { state: 'stalled', problem: { failure: stall.cause, since: iso(stall.sinceMs) } }),
    partial_counts: Math.max(messages.length, documents.length) === MOST_SEGMENTS || undefined,
    window: { start: iso(startMs), end: iso(endMs), messages: sumOf(open, (one) => one.count), bytes: bytesOf(open) },
    backlog: {
      files: outbox.length + sumOf(waiting, (one) => one.count),
      bytes: sumOf(outbox, ({ content }) => content.size) + bytesOf([...late, ...waiting]),
      unsealed_messages: sumOf(late, (one) => one.count),
      oldest: oldestMs === Infinity ? undefined : iso(oldestMs),
      stalled_since: stall && iso(stall.sinceMs),
    },
    set_aside_count: setAside.length,
    unconfirmed_count: unconfirmed.length,
    waiting: outbox.slice(-MOST_WAITING_SHOWN).reverse().map(reportOfWaiting),
    set_aside: newest(setAside, MOST_HELD_SHOWN),
    unconfirmed: newest(unconfirmed, MOST_HELD_SHOWN),
    recent: newest(
      ledger.recent.filter(({ fate }) => fate === 'delivered'),
      RECENT_FILES,
    ),
    totals: { ...ledger.totals },
    input: await inputStatusOf(store, firehose),
  };
}

export function conditionOf(
  ledger: Ledger,
  firehose: Firehose,
): Pick<FirehoseStatus, 'problem'> & { state: Exclude<FirehoseStatus['state'], 'stalled'> } {
  const failure = ledger.lanes.messages.failure ?? ledger.lanes.documents.failure;
  if (failure) return { state: 'blocked', problem: { failure } };
  const retryState = retryStateOf(ledger, firehose);
  if (!retryState) return { state: 'ok' };
  const { attempts, sinceMs, nextTryMs } = retryState;
  return {
    state: nextTryMs === undefined ? 'parked' : 'retrying',
    problem: {
      failure: retryState.failure,
      since: iso(sinceMs),
      attempts,
      next_try: nextTryMs ? iso(nextTryMs) : undefined,
    },
  };
}

const heldAs = ({ held }: Ledger, fate: Fate): SettledFile[] => [...held.values()].filter((file) => file.fate === fate);
const newest = (files: SettledFile[], most: number): FileReport[] => files.slice(-most).reverse().map(reportOf);

export const reportOf = (file: SettledFile): FileReport => reportOn(file, file);
export const reportOfWaiting = (file: OutboxFile): FileReport => reportOn(file, undefined);

function reportOn(file: OutboxFile, settled: SettledFile | undefined): FileReport {
  const { number, name, content, manner: uploadMode, resent, version } = file;
  const takesItsName = uploadMode.overwrite && file.keepNameUntilMs === undefined;
  const isProvisional = !settled?.intent && !takesItsName;
  return {
    number,
    path: remotePathOf(file),
    provisional: isProvisional || undefined,
    path_if_taken: isProvisional && name.copy ? pathOf(name, (file.intent?.index ?? 0) + 1) : undefined,
    state: settled?.fate ?? 'waiting',
    bytes: content.size,
    sha256: content.sha256,
    rows: file.rows,
    at: iso(settled?.settledMs ?? file.sealedMs),
    reason: settled?.failure && redact(settled.failure.message),
    dropped_fields: file.droppedFields,
    copy_of: resent?.of,
    resent_by: resent?.by,
    feed: version?.feed,
    version: version?.at,
  };
}
