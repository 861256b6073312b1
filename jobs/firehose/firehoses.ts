import { QuaysideError } from '../../domain/failures.js';
import { hideSecretsIn } from '../../platform/schemas/secrets.js';
import { FIREHOSES } from '../../platform/vault/catalog.js';
import type { Vault } from '../../platform/vault/vault.js';
import { ID, isDeclaredId, type Declaration } from './declaration.js';
import {
  fileSchema,
  fileSettingsOf,
  firehoseSchema,
  type FileSettings,
  type FirehoseConfig,
  type FirehoseDocument,
} from './schema.js';

/** A firehose as the vault holds it, with its secrets. Use `masked` before showing it. */
export interface Firehose {
  id: string;
  document: FirehoseDocument;
  config: FirehoseConfig;
  /** What `quayside.yaml` said, for the next `apply` to compare. `document` is made from it. */
  declaration?: Declaration;
  /** Changes with every PUT, and with every `apply` that changes the firehose. */
  version: string;
  /** Changes with the file settings. Messages are written under the revision that accepted them. */
  revision: string;
  /** Each window that ends after this gets a file, even with no messages. */
  sendsEmptySinceMs?: number;
  /** A deleted firehose is kept until what it accepted has been delivered. */
  deletedMs?: number;
}

export const REVISIONS = 'firehose-revisions/';

export const configName = (id: string): string => FIREHOSES + id;
export const revisionName = (id: string, revision = ''): string => `${REVISIONS}${id}/${revision}`;

/** Finds deleted ones too. */
export const findFirehose = async (vault: Vault, id: string): Promise<Firehose | undefined> =>
  ID.test(id) ? vault.get<Firehose>(configName(id)).then((found) => found && withSecretsHidden(found)) : undefined;

export function withSecretsHidden(firehose: Firehose): Firehose {
  hideSecretsIn(firehoseSchema, firehose.config);
  return firehose;
}

export function noSuchFirehose(id: string): QuaysideError {
  const advice = isDeclaredId(id) ? ' If quayside.yaml declares it, run `quayside apply`.' : '';
  return new QuaysideError('NotFound', `There is no firehose with the id "${id.slice(0, 60)}".${advice}`);
}

/** Throws `NotFound`. */
export async function readFirehose(vault: Vault, id: string, { evenDeleted = false } = {}): Promise<Firehose> {
  const firehose = await findFirehose(vault, id);
  if (!firehose || (firehose.deletedMs && !evenDeleted)) throw noSuchFirehose(id);
  return firehose;
}

/** Deleted ones too, while they are kept. One that cannot be read is left out, and is a problem in the status. */
export const listFirehoses = async (vault: Vault): Promise<Firehose[]> =>
  (await vault.list<Firehose>(FIREHOSES)).map(withSecretsHidden);

/** The names of the firehoses that `apply` has stored and not pruned, also of those that cannot be read. */
export async function declaredNames(vault: Vault, readable: Firehose[]): Promise<string[]> {
  const pruned = new Set(readable.filter(({ deletedMs }) => deletedMs).map(({ id }) => id));
  const ids = (await vault.names(FIREHOSES)).map((name) => name.slice(FIREHOSES.length));
  return ids.filter((id) => isDeclaredId(id) && !pruned.has(id));
}

export async function settingsAt(vault: Vault, firehose: Firehose, revision: string): Promise<FileSettings> {
  if (revision === firehose.revision) return fileSettingsOf(firehose.config);
  const settings = await vault.get<FileSettings>(revisionName(firehose.id, revision));
  if (settings) return hideSecretsIn(fileSchema, settings);
  throw new QuaysideError(
    'StoreRefused',
    `Revision ${revision} of the firehose ${firehose.id} is missing from the bucket.`,
  );
}
