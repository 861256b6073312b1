import { randomBytes, randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { forgetRefusal } from '../../platform/login-guard.js';
import { checkPgpKeys } from '../../platform/pgp/keys.js';
import { parseDocument } from '../../platform/schemas/parse-document.js';
import { unmasked } from '../../platform/schemas/secrets.js';
import type { Services } from '../../platform/services.js';
import { TOKENS } from '../../platform/vault/catalog.js';
import { UnreadableDocument, type Changes, type Vault } from '../../platform/vault/vault.js';
import { documentOf, inDeclaredTerms, isDeclaredId, type DeclaredFirehose } from './declaration.js';
import { findUndelivered, removeFirehoseData } from './expire.js';
import {
  configName,
  noSuchFirehose,
  readFirehose,
  revisionName,
  withSecretsHidden,
  type Firehose,
} from './firehoses.js';
import { syncScheduleOf } from './input/schedule.js';
import { waitForLeasesToExpire } from './lease.js';
import { leaveNote, ledgerOf, wakeLane } from './ledger-journal.js';
import { faultOfTemplate } from './names.js';
import { retryFirehose } from './operate.js';
import { hasBraces } from './path-template.js';
import {
  amendFileSettings,
  defaultsOfQuery,
  fileSettingsOf,
  firehoseSchema,
  placeOfFirehose,
  type FirehoseConfig,
  type FirehoseDocument,
} from './schema.js';
import { listTokens, type Token } from './tokens.js';

type Checked = Pick<Firehose, 'document' | 'config'>;

export async function createFirehose(services: Services, document: FirehoseDocument): Promise<Firehose> {
  const firehose = firehoseOf(randomUUID(), await checked(document, undefined), undefined);
  await forgetRefusal(services, placeOfFirehose(firehose.config).account);
  await services.vault.update(configName(firehose.id), () => documentsOf(firehose));
  if (firehose.config.input) await syncScheduleOf(services, firehose.id);
  if (firehose.sendsEmptySinceMs) await wakeLane(services, firehose.id, 'messages');
  return firehose;
}

/** Also resumes a parked firehose, and retries the files that were set aside. A deleted firehose stays deleted. */
export async function updateFirehose(services: Services, id: string, document: FirehoseDocument): Promise<Firehose> {
  const firehose = await replace(services, id, async (stored, exists) => {
    if (!exists) throw noSuchFirehose(id);
    if (isDeclaredId(id) && !stored?.deletedMs) throw belongsToTheFile(id, 'Change it there, and run `quayside apply`');
    if ((document.id ?? id) !== id) throw new QuaysideError('BadConfiguration', 'id: differs from the one in the URL.');
    return { ...firehoseOf(id, await checked(document, stored), stored), deletedMs: stored?.deletedMs };
  });
  await Promise.all([waitForLeasesToExpire(), retryFirehose(services, id)]);
  return firehose;
}

/** Resolves to the settings that `declareFirehose` would store, or rejects as it would. It connects to nothing. */
export async function checkDeclared(declared: DeclaredFirehose): Promise<Checked> {
  return checked(documentOf(declared), undefined).catch((error: unknown) => {
    throw new QuaysideError('BadConfiguration', `${declared.name}: ${inDeclaredTerms(failureOf(error).message)}`);
  });
}

/**
 * Creates a firehose of quayside.yaml, or changes it as a PUT does. A name that was pruned goes on from its ledger.
 * Call `waitForLeasesToExpire` afterwards.
 */
export async function declareFirehose(services: Services, declared: DeclaredFirehose): Promise<void> {
  const { name, declaration } = declared;
  const settings = await checkDeclared(declared);
  await replace(services, name, async (stored, exists) => {
    if (!exists || stored?.deletedMs) await withdrawFromTokens(services.vault, name);
    return { ...firehoseOf(name, settings, stored), declaration };
  });
  await retryFirehose(services, name);
}

/** The name may now stand for another partner. No token can be made for it until it is stored, so none is missed. */
async function withdrawFromTokens(vault: Vault, name: string): Promise<void> {
  for (const { id } of (await listTokens(vault)).filter(({ firehoses }) => firehoses.includes(name)))
    await vault.update<Token>(TOKENS + id, (token) => {
      if (!token || token instanceof UnreadableDocument) return {};
      const firehoses = token.firehoses.filter((other) => other !== name);
      return { [TOKENS + id]: firehoses.length > 0 ? { ...token, firehoses } : undefined };
    });
}

/** `make` gets the stored firehose, unless there is none or it cannot be read. */
async function replace(
  services: Services,
  id: string,
  make: (stored: Firehose | undefined, exists: boolean) => Promise<Firehose>,
): Promise<Firehose> {
  const { vault } = services;
  let firehose!: Firehose;
  let mayHaveSchedule = false;
  let hasNewInput = false;
  await vault.update<Firehose>(configName(id), async (found) => {
    const stored = found instanceof UnreadableDocument ? undefined : found;
    firehose = await make(stored, found !== undefined);
    mayHaveSchedule = found !== stored || Boolean(firehose.config.input ?? stored?.config.input);
    hasNewInput =
      Boolean(stored?.deletedMs) || (found === stored && firehose.config.input?.type !== stored?.config.input?.type);
    // Messages that were accepted under a revision that is now unreadable are delivered with the new settings.
    const lost = await vault.unreadable(revisionName(id));
    return {
      ...Object.fromEntries(lost.map(({ documentName }) => [documentName, fileSettingsOf(firehose.config)])),
      // Rewriting the old revision resets its age, so it cannot expire while a request still uses it.
      ...(stored && documentsOf(stored)),
      ...documentsOf(firehose),
    };
  });
  if (mayHaveSchedule) await syncScheduleOf(services, id, hasNewInput);
  if (firehose.sendsEmptySinceMs) await wakeLane(services, id, 'messages');
  return firehose;
}

/** The API's DELETE. Only `apply` removes what quayside.yaml declares. */
export async function deleteFirehose(services: Services, id: string, { discard = false } = {}): Promise<void> {
  if (!isDeclaredId(id)) return removeFirehose(services, id, { discard });
  await readFirehose(services.vault, id);
  throw belongsToTheFile(id, 'Remove it there, and run `quayside apply --prune`');
}

const belongsToTheFile = (id: string, advice: string): QuaysideError =>
  new QuaysideError('BadConfiguration', `The firehose ${id} is declared in quayside.yaml. ${advice}.`);

/**
 * Stops intake. What was accepted is sealed now, and delivered. A firehose that cannot be read cannot deliver, so it is
 * removed at once, if it holds nothing or `discard` allows it.
 */
export async function removeFirehose(services: Services, id: string, { discard = false } = {}): Promise<void> {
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
    `The firehose ${id} holds messages that it has not delivered, and its configuration cannot be read: ${reason}. ` +
      (isDeclaredId(id)
        ? 'Put it back into quayside.yaml and run `quayside apply`, to deliver them.'
        : 'PUT the configuration again to deliver them, or add ?discard=true to discard them.'),
  );

const documentsOf = (firehose: Firehose): Changes => ({
  [configName(firehose.id)]: firehose,
  [revisionName(firehose.id, firehose.revision)]: fileSettingsOf(firehose.config),
});

async function checked(given: FirehoseDocument, stored: Firehose | undefined): Promise<Checked> {
  const { id: _id, ...document } = unmasked(firehoseSchema, given, stored?.document);
  const config = parseDocument(firehoseSchema, document);
  amendFileSettings(config, defaultsOfQuery(document, config));
  const settings = fileSettingsOf(config);
  const old = stored && fileSettingsOf(stored.config);
  const isPlainText = old?.path === settings.path && !old.isTemplate;
  if (settings.fixed_name || (hasBraces(settings.path) && !isPlainText)) {
    const fault = faultOfTemplate(settings);
    if (fault) throw new QuaysideError('BadConfiguration', `file.path: ${fault}.`);
    amendFileSettings(config, { isTemplate: true });
  }
  await placeOfFirehose(config).checkSettings?.(settings.path);
  if (settings.pgp) await checkPgpKeys(settings.pgp);
  return { document, config };
}

function firehoseOf(id: string, { document, config }: Checked, stored: Firehose | undefined): Firehose {
  const isSameRevision = stored && isDeepStrictEqual(fileSettingsOf(config), fileSettingsOf(stored.config));
  const revision = isSameRevision ? stored.revision : randomBytes(6).toString('hex');
  return withSecretsHidden({
    id,
    document,
    config,
    revision,
    version: randomUUID(),
    sendsEmptySinceMs: sendsEmptySince(config, stored),
  });
}

/** Starts again with other windows, or after a prune. Otherwise windows of the past would get a file. */
function sendsEmptySince(config: FirehoseConfig, stored: Firehose | undefined): number | undefined {
  const { when_empty, period, timezone } = fileSettingsOf(config);
  if (when_empty !== 'send' || config.input) return undefined;
  const old = stored && !stored.deletedMs ? fileSettingsOf(stored.config) : undefined;
  const hasSameWindows = old?.period === period && old.timezone === timezone;
  return (hasSameWindows ? stored?.sendsEmptySinceMs : undefined) ?? Date.now();
}
