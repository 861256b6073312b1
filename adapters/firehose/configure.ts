import { randomBytes, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { QuaysideError } from '../../domain/failures.js';
import { unmasked } from '../../domain/firehose/masking.js';
import { parseDocument } from '../../domain/schemas/parse-document.js';
import { fileSettingsOf, firehoseSchema, type FirehoseDocument } from '../../domain/schemas/firehose.js';
import { followConfiguration } from '../delta-sharing/schedule.js';
import { checkPgpKeys } from '../pgp/check-keys.js';
import type { Services } from '../services.js';
import { checkConnectionSettings } from '../sftp/check-connection.js';
import { configName, connectionOf, readFirehose, revisionName, type Firehose } from './firehoses.js';
import { outwaitLeases } from './leased.js';
import { leaveNote, wakeLane } from './ledgers.js';
import { retryFirehose } from './operate.js';

export const createFirehose = (services: Services, document: FirehoseDocument): Promise<Firehose> =>
  save(services, randomUUID(), document, undefined);

/** Also ends a parking, and tries again the files that were set aside. */
export async function updateFirehose(services: Services, id: string, document: FirehoseDocument): Promise<Firehose> {
  const firehose = await save(services, id, document, await readFirehose(services.vault, id, { evenDeleted: true }));
  await Promise.all([outwaitLeases(), retryFirehose(services, id)]);
  return firehose;
}

/** Stops intake. What was accepted is sealed now, and delivered. */
export async function deleteFirehose(services: Services, id: string): Promise<void> {
  const firehose = await readFirehose(services.vault, id);
  await services.vault.put(configName(id), { ...firehose, deletedMs: Date.now() } satisfies Firehose);
  if (firehose.config.input) await followConfiguration(services, id);
  await outwaitLeases();
  // A flush, which the sweep sees if the wake-up is lost.
  await leaveNote(services.store, id, 'messages');
  await wakeLane(services, id, 'messages');
}

async function save(
  services: Services,
  id: string,
  given: FirehoseDocument,
  stored: Firehose | undefined,
): Promise<Firehose> {
  const { vault } = services;
  if (stored && (given.id ?? id) !== id)
    throw new QuaysideError('BadConfiguration', 'id: differs from the one in the URL.');
  const { id: _id, ...document } = unmasked(given, stored?.document);
  const config = parseDocument(firehoseSchema, document);
  const settings = fileSettingsOf(config);
  checkConnectionSettings(connectionOf(config));
  if (settings.pgp) await checkPgpKeys(settings.pgp);

  const isSameRevision = stored && isDeepStrictEqual(settings, fileSettingsOf(stored.config));
  const revision = isSameRevision ? stored.revision : randomBytes(6).toString('hex');
  const firehose: Firehose = { id, document, config, revision, version: randomUUID(), deletedMs: stored?.deletedMs };
  // The old one is written again so that its age counts from now: a message may still be on its way in under it.
  if (stored && !isSameRevision) await vault.put(revisionName(id, stored.revision), fileSettingsOf(stored.config));
  await vault.put(revisionName(id, revision), settings);
  await vault.put(configName(id), firehose);
  if (config.input ?? stored?.config.input) await followConfiguration(services, id);
  return firehose;
}
