import { randomBytes, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { QuaysideError } from '../../domain/failures.js';
import { forgetRefusal } from '../../platform/login-guard.js';
import { checkPgpKeys } from '../../platform/pgp/keys.js';
import { parseDocument } from '../../platform/schemas/parse-document.js';
import { unmasked } from '../../platform/schemas/secrets.js';
import type { Services } from '../../platform/services.js';
import { UnreadableDocument, type Changes } from '../../platform/vault/vault.js';
import { findUndelivered, removeFirehoseData } from './expire.js';
import { configName, noSuchFirehose, revisionName, withSecretsHidden, type Firehose } from './firehoses.js';
import { syncScheduleOf } from './input/schedule.js';
import { waitForLeasesToExpire } from './lease.js';
import { leaveNote, ledgerOf, wakeLane } from './ledger-journal.js';
import { retryFirehose } from './operate.js';
import { fileSettingsOf, firehoseSchema, placeOfFirehose, type FirehoseDocument } from './schema.js';

export async function createFirehose(services: Services, document: FirehoseDocument): Promise<Firehose> {
  const firehose = await checked(randomUUID(), document, undefined);
  await forgetRefusal(services, placeOfFirehose(firehose.config).account);
  await services.vault.update(configName(firehose.id), () => documentsOf(firehose));
  if (firehose.config.input) await syncScheduleOf(services, firehose.id);
  return firehose;
}

/** Also resumes a parked firehose, and retries the files that were set aside. A deleted firehose stays deleted. */
export async function updateFirehose(services: Services, id: string, document: FirehoseDocument): Promise<Firehose> {
  const { vault } = services;
  let firehose!: Firehose;
  let mayHaveSchedule = false;
  await vault.update<Firehose>(configName(id), async (found) => {
    if (!found) throw noSuchFirehose(id);
    if ((document.id ?? id) !== id) throw new QuaysideError('BadConfiguration', 'id: differs from the one in the URL.');
    const stored = found instanceof UnreadableDocument ? undefined : found;
    firehose = await checked(id, document, stored);
    mayHaveSchedule = !stored || Boolean(firehose.config.input ?? stored.config.input);
    // Messages that were accepted under a revision that is now unreadable are delivered with the new settings.
    const lost = await vault.unreadable(revisionName(id));
    return {
      ...Object.fromEntries(lost.map(({ documentName }) => [documentName, fileSettingsOf(firehose.config)])),
      // Rewriting the old revision resets its age, so it cannot expire while a request still uses it.
      ...(stored && documentsOf(stored)),
      ...documentsOf(firehose),
    };
  });
  if (mayHaveSchedule) await syncScheduleOf(services, id);
  await Promise.all([waitForLeasesToExpire(), retryFirehose(services, id)]);
  return firehose;
}

/**
 * Stops intake. What was accepted is sealed now, and delivered. A firehose that cannot be read cannot deliver, so it is
 * removed at once, if it holds nothing or `discard` allows it.
 */
export async function deleteFirehose(services: Services, id: string, { discard = false } = {}): Promise<void> {
  const { store, vault } = services;
  let deleted: Firehose | undefined;
  await vault.update<Firehose>(configName(id), async (stored) => {
    if (stored instanceof UnreadableDocument) {
      if (discard) await ledgerOf(store, id).append(() => ({ type: 'discard' }));
      else if (await findUndelivered(store, id)) throw wouldLoseMessages(id, stored);
      deleted = undefined;
    } else if (!stored || stored.deletedMs) throw noSuchFirehose(id);
    else deleted = { ...stored, deletedMs: Date.now() };
    return { [configName(id)]: deleted };
  });
  if (!deleted || deleted.config.input) await syncScheduleOf(services, id);
  await waitForLeasesToExpire();
  if (!deleted) {
    await removeFirehoseData(services, id);
    return;
  }
  // The note asks for a flush. The sweep finds it if the wake-up is lost.
  await leaveNote(store, id, 'messages');
  await wakeLane(services, id, 'messages');
}

const wouldLoseMessages = (id: string, { reason }: UnreadableDocument): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    `The firehose ${id} holds messages that it has not delivered, and its configuration cannot be read: ${reason}. PUT the configuration again to deliver them, or add ?discard=true to discard them.`,
  );

const documentsOf = (firehose: Firehose): Changes => ({
  [configName(firehose.id)]: firehose,
  [revisionName(firehose.id, firehose.revision)]: fileSettingsOf(firehose.config),
});

async function checked(id: string, given: FirehoseDocument, stored: Firehose | undefined): Promise<Firehose> {
  const { id: _id, ...document } = unmasked(firehoseSchema, given, stored?.document);
  const config = parseDocument(firehoseSchema, document);
  const settings = fileSettingsOf(config);
  await placeOfFirehose(config).checkSettings?.(settings.path);
  if (settings.pgp) await checkPgpKeys(settings.pgp);

  const isSameRevision = stored && isDeepStrictEqual(settings, fileSettingsOf(stored.config));
  const revision = isSameRevision ? stored.revision : randomBytes(6).toString('hex');
  return withSecretsHidden({ id, document, config, revision, version: randomUUID(), deletedMs: stored?.deletedMs });
}
