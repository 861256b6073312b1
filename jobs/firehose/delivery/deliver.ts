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
  /** What holds the outbox up, if anything does. */
  trouble?: DeliveryRetryState;
}

const SHIPMENT = { files: 500, bytes: 256_000_000, bytesInMemory: 32_000_000 };
/** Wake-ups pile up in the workflow's history until the activity returns. */
const LONGEST_TURN_MS = 5 * 60_000;
/** A login is dear, so it is kept for more documents, which tend to come in bursts, and for a window that is announced ahead. */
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
    const { trouble } = delivery;
    const isEmpty = ledger.state.outbox.size === 0;
    await store.remove(notes.slice(isEmpty ? 0 : 1));
    if (!isEmpty) {
      if (trouble && Date.now() < (trouble.nextTryMs ?? Infinity)) return waitOut(trouble);
      const met = await delivery.use((session) =>
        Shipment.send(services, firehose, session, (state) => nextShipment(state, trouble)),
      );
      if (met) return waitOut(met);
      await archiveSettled(store, firehose.id);
      hasSent = true;
      lingerUntilMs = found ? Date.now() + LINGER.afterDocumentsMs : 0;
    } else if (!hasSent && expectedBytesIn(notes) > 0) {
      delivery.prepareFor(expectedBytesIn(notes));
      lingerUntilMs = Date.now() + LINGER.forWindowMs;
    } else if (!found) {
      if (trouble || Date.now() >= lingerUntilMs) return ledger.checkpoint().then(() => ({ next: 'idle' }));
      await sleep(LINGER.lookEveryMs);
    }
  } while (Date.now() - startedMs < LONGEST_TURN_MS && (await isCurrent()));
  return { next: 'again' };
}

const waitOut = (trouble: DeliveryRetryState): DeliverStep => ({
  next: trouble.nextTryMs === undefined ? 'idle' : { waitMs: trouble.nextTryMs - Date.now() },
  trouble,
});

/**
 * The oldest files. A file that replaces another goes in a later shipment, and so does one that may be another's
 * path in another spelling, which only a look at the server can tell. In lasting trouble every other try takes one
 * file alone, which gets through a bad line or onto a nearly full disk where many together never would.
 */
function nextShipment({ outbox }: Ledger, trouble: DeliveryRetryState | undefined): OutboxFile[] {
  const mostFiles = trouble && trouble.attempts % 2 === 0 ? 1 : SHIPMENT.files;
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
