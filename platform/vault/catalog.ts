import pLimit from 'p-limit';
import { groupBy } from '../../domain/grouping.js';
import { FORMAT_KEY, FORMAT_VERSION, INTERNAL, SEALED } from '../../domain/layout.js';
import { Journal, type JournalRules } from '../store/journal.js';
import type { Format } from '../store/open-store.js';
import type { Store } from '../store/store.js';
import type { Envelope } from './keyring.js';

/** One version of a document. Its object is never written again. */
export interface DocumentVersion {
  key: string;
  writtenMs: number;
}

/** Which documents exist. An object that the catalog does not name counts for nothing. */
export interface Catalog {
  /** The id of the secret key that seals documents. Every process must have that key. */
  keyId?: string;
  /** False until the first entry. */
  isStarted: boolean;
  documents: Map<string, DocumentVersion>;
}

export interface CatalogEntry {
  keyId?: string;
  /** `null` removes the document. */
  documents: [name: string, version: DocumentVersion | null][];
}

interface Saved {
  keyId?: string;
  isStarted: boolean;
  documents: [string, DocumentVersion][];
}

export type CatalogJournal = Journal<Catalog, CatalogEntry, Saved>;

export const SOURCES = 'sources/';
export const FIREHOSES = 'firehoses/';
export const RECEIVERS = 'receivers/';
export const TOKENS = 'tokens/';
export const DOCUMENT_OBJECTS = `${INTERNAL}vault/documents/`;
const FORMAT_1_TOKENS = INTERNAL + TOKENS;
/** A document of format 1 stays where it was until it is changed. */
export const DOCUMENT_FOLDERS = [DOCUMENT_OBJECTS, SEALED, FORMAT_1_TOKENS];

const RULES: JournalRules<Catalog, CatalogEntry, Saved> = {
  restore: (saved) => ({ isStarted: false, ...saved, documents: new Map(saved?.documents) }),
  save: (catalog) => ({ ...catalog, documents: [...catalog.documents] }),
  apply(catalog, { keyId = catalog.keyId, documents }) {
    Object.assign(catalog, { keyId, isStarted: true });
    for (const [name, version] of documents) {
      if (version) catalog.documents.set(name, version);
      else catalog.documents.delete(name);
    }
  },
  // Every command reads the catalog anew, and few write to it.
  mostEntriesAfter: (snapshotBytes) => 3 + snapshotBytes / 50_000,
};

export const openCatalog = (store: Store): CatalogJournal => new Journal(store, `${INTERNAL}vault/catalog/`, RULES);

/**
 * Starts the catalog with what a bucket of format 1 holds. Nothing is copied, and only a first entry may do it, so any
 * number of processes can try at once, or die halfway. If `checkKey` throws, the bucket is left as it was.
 */
export async function migrateFormat1(
  store: Store,
  catalog: CatalogJournal,
  checkKey: (keyId: string) => void,
): Promise<void> {
  const format = await store.getJson<Format>(FORMAT_KEY);
  if ((format?.migratedFrom ?? format?.version) !== 1) return;
  const [sealed, tokens] = await Promise.all([store.listAll(SEALED), store.listAll(FORMAT_1_TOKENS)]);
  const documents = [
    ...sealed.map((object) => ({ ...object, name: object.key.slice(SEALED.length) })),
    ...tokens.map((object) => ({ ...object, name: object.key.slice(INTERNAL.length, -'.json'.length) })),
  ].sort((one, other) => one.modifiedMs - other.modifiedMs);
  const configurations = documents.filter(({ name }) => name.startsWith(SOURCES) || name.startsWith(FIREHOSES));
  const keyId = await mostCommonKeyId(store, configurations);
  // Whoever came first may be changing documents already, and then the listings mean nothing.
  if ((await catalog.refresh()).isStarted) return;
  if (keyId) checkKey(keyId);
  await store.putJson(FORMAT_KEY, { version: FORMAT_VERSION, migratedFrom: 1 } satisfies Format);
  await catalog.append(({ isStarted }) =>
    isStarted
      ? undefined
      : { keyId, documents: documents.map(({ name, key, modifiedMs }) => [name, { key, writtenMs: modifiedMs }]) },
  );
}

/** Format 1 let a process with a wrong key store documents too. In a tie, the key of the first object wins. */
async function mostCommonKeyId(store: Store, objects: { key: string }[]): Promise<string | undefined> {
  const keyIds = await pLimit(16).map(objects, ({ key }) =>
    store.getJson<Partial<Envelope> | null>(key).then(
      (envelope) => envelope?.keyId,
      (error: unknown) => {
        if (error instanceof SyntaxError) return undefined;
        throw error;
      },
    ),
  );
  const groups = groupBy(
    keyIds.filter((keyId) => typeof keyId === 'string'),
    (keyId) => keyId,
  );
  return groups.sort((one, other) => other.length - one.length)[0]?.[0];
}
