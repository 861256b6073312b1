import { setTimeout as sleep } from 'node:timers/promises';
import type { Services } from '../../../platform/services.js';
import { SMALL_FILE_BYTES } from '../blobs.js';
import { findFirehose } from '../firehoses.js';
import { expectedBytesIn } from '../keys.js';
import type { Ledger, DeliveryRetryState } from '../ledger.js';
import { ledgerOf } from '../ledger-journal.js';
import { pathOf } from '../names.js';
import type { OutboxFile } from '../outbox-file.js';
import { archiveSettled } from '../receipts.js';
import { Overtaken } from '../seal/lane-reader.js';
import { sealDocuments } from '../seal/seal-documents.js';
import { DeliverySession } from './delivery-session.js';
import { foldedName, mayBeOnePath, spellingOf, type Spelling } from './name-claims.js';
import { ProgressWatch } from './progress.js';
import { Shipment } from './shipment.js';

export interface DeliverStep {
  next: 'again' | 'idle' | { waitMs: number };
  /** The retry state, if delivery is failing. Workflow histories store this field, so its name must not change. */
  trouble?: DeliveryRetryState;
}

const SHIPMENT = { files: 500, bytes: 256_000_000, bytesInMemory: 32_000_000 };
/** Wake-ups pile up in the workflow's history until the activity returns. */
const LONGEST_TURN_MS = 5 * 60_000;
/** A login is slow, so the session stays open for more documents or files of a table, and for a window being sealed. */
const LINGER = { afterDocumentsMs: 1_000, forWindowMs: 15_000, lookEveryMs: 100 };

/** Sends the outbox over one login, until it is empty or something stands in the way. */
export async function deliver(services: Services, id: string, signal?: AbortSignal): Promise<DeliverStep> {
  const firehose = await findFirehose(services.vault, id);
  if (!firehose) return { next: 'idle' };
  const progress = new ProgressWatch(services, firehose);
  const delivery = new DeliverySession(services, firehose, progress, signal);
  let failure: unknown;
  try {
    return await sendUntilEmpty(services, delivery, signal);
  } catch (error) {
    if (error instanceof Overtaken) return { next: 'again' };
    failure = error;
    throw error;
  } finally {
    await progress.stop(failure);
    await delivery.end();
  }
}

async function sendUntilEmpty(
  services: Services,
  delivery: DeliverySession,
  signal?: AbortSignal,
): Promise<DeliverStep> {
  const { store, vault } = services;
  const { firehose } = delivery;
  const ledger = ledgerOf(store, firehose.id);
  const startedMs = Date.now();
  const isCurrent = async () => (await findFirehose(vault, firehose.id))?.version === firehose.version;
  let lingerUntilMs = 0;
  let hasSent = false;
  do {
    signal?.throwIfAborted();
    const { notes, found } = await delivery.progress.during('sealing', () =>
      sealDocuments(services, firehose, (bytes) => delivery.prepareFor(bytes)),
    );
    const { retryState } = delivery;
    const isEmpty = ledger.state.outbox.size === 0;
    await store.remove(notes.slice(isEmpty ? 0 : 1));
    if (!isEmpty) {
      if (retryState && Date.now() < (retryState.nextTryMs ?? Infinity)) return waitOut(retryState);
      const isFromTable = [...ledger.state.outbox.values()].some(({ name }) => name.standsAlone);
      const failed = await delivery.use((session) =>
        Shipment.send(services, firehose, session, (state) => nextShipment(state, retryState)),
      );
      if (failed) return waitOut(failed);
      await archiveSettled(store, firehose.id);
      hasSent = true;
      lingerUntilMs = found || isFromTable ? Date.now() + LINGER.afterDocumentsMs : 0;
    } else if (!hasSent && expectedBytesIn(notes) > 0) {
      delivery.prepareFor(expectedBytesIn(notes));
      lingerUntilMs = Date.now() + LINGER.forWindowMs;
    } else if (!found) {
      if (retryState || Date.now() >= lingerUntilMs) return ledger.checkpoint().then(() => ({ next: 'idle' }));
      await sleep(LINGER.lookEveryMs);
    }
  } while (Date.now() - startedMs < LONGEST_TURN_MS && (await isCurrent()));
  return { next: 'again' };
}

const waitOut = (retryState: DeliveryRetryState): DeliverStep => ({
  next: retryState.nextTryMs === undefined ? 'idle' : { waitMs: retryState.nextTryMs - Date.now() },
  trouble: retryState,
});

/**
 * Chooses the oldest files. A file that overwrites another goes in a later shipment. So does a file whose path may be
 * another file's path in a different spelling. After repeated failures, every second attempt sends one file alone,
 * which can succeed on a bad connection or a nearly full disk.
 */
function nextShipment({ outbox }: Ledger, retryState: DeliveryRetryState | undefined): OutboxFile[] {
  const mostFiles = retryState && retryState.attempts % 2 === 0 ? 1 : SHIPMENT.files;
  const files: OutboxFile[] = [];
  const spellings = new Map<string, Map<string, Spelling>>();
  let [bytes, bytesInMemory] = [0, 0];
  for (const file of outbox.values()) {
    const { size } = file.content;
    const path = pathOf(file.name);
    const paths = spellings.get(foldedName(path)) ?? new Map<string, Spelling>();
    const spelling = spellingOf(path);
    const replaces = file.manner.overwrite && file.keepNameUntilMs === undefined;
    if (paths.has(path) ? replaces : [...paths.values()].some((other) => mayBeOnePath(spelling, other, true))) break;
    spellings.set(foldedName(path), paths.set(path, spelling));
    bytes += size;
    bytesInMemory += Math.min(size, size <= SMALL_FILE_BYTES ? Infinity : SHIPMENT.bytesInMemory / 4);
    if (files.push(file) === mostFiles || bytes >= SHIPMENT.bytes || bytesInMemory >= SHIPMENT.bytesInMemory) break;
  }
  return files;
}
