import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../../domain/backoff.js';
import { failureOf, type Failure, type FailureType } from '../../../domain/failures.js';
import type { Ledger, Trouble } from '../../../domain/firehose/ledger.js';
import { pathOf } from '../../../domain/firehose/names.js';
import type { OutboxFile } from '../../../domain/firehose/outbox-file.js';
import { redact } from '../../../domain/redaction.js';
import type { Services } from '../../services.js';
import { openSession } from '../../sftp/open-session.js';
import type { SftpSession } from '../../sftp/session-types.js';
import { storedPins } from '../../store/host-key-pins.js';
import { SMALL_FILE_BYTES } from '../blobs.js';
import { Overtaken } from '../claimant.js';
import { durationSetting } from '../../duration-setting.js';
import { connectionOf, findFirehose, type Firehose } from '../firehoses.js';
import { ledgerOf, troubleOf } from '../ledgers.js';
import { archiveSettled } from '../receipts.js';
import { sealDocuments } from '../seal-documents.js';
import { Shipment } from './shipment.js';

export interface DeliverStep {
  next: 'again' | 'idle' | { waitMs: number };
  /** What holds the outbox up, if anything does. */
  trouble?: Trouble;
}

/** Trying again would only lock the account, or fail the same way. */
const PARKS: FailureType[] = ['AuthenticationFailed', 'HostKeyMismatch', 'Unsupported', 'BadConfiguration'];
const BACKS_OFF: FailureType[] = ['NetworkError', 'Stalled'];

const SHIPMENT = { files: 500, bytes: 256_000_000, bytesInMemory: 32_000_000 };
/** Wake-ups pile up in the workflow's history until the activity returns. */
const LONGEST_TURN_MS = 5 * 60_000;
/** Documents tend to come in bursts, and a login is dear. */
const LINGER = { forMs: 1_000, lookEveryMs: 100 };

/** Sends the outbox over one login, until it is empty or something stands in the way. */
export async function deliver(services: Services, id: string, signal?: AbortSignal): Promise<DeliverStep> {
  const { store, vault } = services;
  const ledger = ledgerOf(store, id);
  const startedMs = Date.now();
  let session: SftpSession | undefined;
  let version: string | undefined;
  let lingerUntilMs = 0;
  try {
    while (Date.now() - startedMs < LONGEST_TURN_MS) {
      signal?.throwIfAborted();
      const firehose = await findFirehose(vault, id);
      if (!firehose) return { next: 'idle' };
      if ((version ??= firehose.version) !== firehose.version) break;
      const { notes, found } = await sealDocuments(services, firehose);
      const isEmpty = ledger.state.outbox.size === 0;
      await store.remove(notes.slice(isEmpty ? 0 : 1));
      if (isEmpty && !found) {
        if (Date.now() >= lingerUntilMs) return await ledger.checkpoint().then(() => ({ next: 'idle' }));
        await sleep(LINGER.lookEveryMs);
      }
      if (isEmpty) continue;

      const trouble = troubleOf(ledger.state, firehose);
      if (trouble && Date.now() < (trouble.nextTryMs ?? Infinity)) return waitOut(trouble);
      try {
        const afterStall = trouble?.failure.type === 'Stalled';
        session ??= await openSession(connectionOf(firehose.config), { pins: storedPins(store), signal, afterStall });
        await Shipment.send(services, firehose, session, (state) => nextShipment(state, trouble));
      } catch (error) {
        signal?.throwIfAborted();
        if (error instanceof Overtaken) break;
        if (![...PARKS, ...BACKS_OFF].includes(failureOf(error).type)) throw error;
        return waitOut(await recordTrouble(services, firehose, failureOf(error), signal));
      }
      await archiveSettled(store, id);
      if (found) lingerUntilMs = Date.now() + LINGER.forMs;
    }
    return { next: 'again' };
  } finally {
    await session?.close();
  }
}

const waitOut = (trouble: Trouble): DeliverStep => ({
  next: trouble.nextTryMs === undefined ? 'idle' : { waitMs: trouble.nextTryMs - Date.now() },
  trouble,
});

/**
 * The oldest files. A file that replaces another goes in a later shipment. In lasting trouble every other try takes one
 * file alone, which gets through a bad line or onto a nearly full disk where many together never would.
 */
function nextShipment({ outbox }: Ledger, trouble: Trouble | undefined): OutboxFile[] {
  const mostFiles = trouble && trouble.attempts % 2 === 0 ? 1 : SHIPMENT.files;
  const files: OutboxFile[] = [];
  const paths = new Set<string>();
  let [bytes, bytesInMemory] = [0, 0];
  for (const file of outbox.values()) {
    const { size } = file.content;
    if (file.manner.overwrite && file.keepNameUntilMs === undefined && paths.has(pathOf(file.name))) break;
    paths.add(pathOf(file.name));
    bytes += size;
    bytesInMemory += Math.min(size, size <= SMALL_FILE_BYTES ? Infinity : SHIPMENT.bytesInMemory / 4);
    if (files.push(file) === mostFiles || bytes >= SHIPMENT.bytes || bytesInMemory >= SHIPMENT.bytesInMemory) break;
  }
  return files;
}

async function recordTrouble(services: Services, firehose: Firehose, { type, message }: Failure, signal?: AbortSignal) {
  const { id, version: configVersion } = firehose;
  const baseDelayMs = durationSetting(services.settings, 'QUAYSIDE_DELIVERY_DELAY', '5s');
  const failure = { type, message: redact(message) };
  const isParked = PARKS.includes(type);
  services.log.warn({ firehose: id, type }, `Firehose ${id} ${isParked ? 'is parked' : 'will try again'}: ${message}`);
  for (;;) {
    try {
      const entry = await ledgerOf(services.store, id).append((ledger) => {
        const { sinceMs = Date.now(), attempts = 0 } = troubleOf(ledger, firehose) ?? {};
        const waitMs = backoffMs({ baseDelayMs, maxDelayMs: 12 * baseDelayMs }, attempts + 1);
        const nextTryMs = isParked ? undefined : Date.now() + waitMs;
        return {
          type: 'trouble',
          trouble: { failure, configVersion, sinceMs, attempts: attempts + 1, nextTryMs },
        } as const;
      });
      return entry.trouble;
    } catch (error) {
      // Failing here would have Temporal run the activity again, and that is another refused login.
      if (failureOf(error).type !== 'StoreUnavailable') throw error;
      await sleep(1_000, undefined, { signal });
    }
  }
}
