import { randomUUID } from 'node:crypto';
import pLimit from 'p-limit';
import { groupCommit } from '../../domain/concurrency.js';
import type { EventFacts } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import type { HasOutbox } from '../store/journal.js';
import type { Store } from '../store/store.js';
import {
  DOCUMENT_FOLDERS,
  DOCUMENT_OBJECTS,
  migrateFormat1,
  openCatalog,
  TOKENS,
  type Catalog,
  type CatalogEntry,
  type DocumentVersion,
} from './catalog.js';
import { Keyring, type Envelope } from './keyring.js';

/** Documents by name, written in one step. `undefined` removes one. */
export type Changes = Record<string, unknown>;

export interface DocumentChange {
  name: string;
  /** Absent if it is removed. */
  document: unknown;
  existed: boolean;
}

interface Watcher {
  /** They are stored in the catalog's entry that makes the change. */
  eventsOf(change: DocumentChange): EventFacts[];
  written(): Promise<void>;
}

interface Reading<T> {
  key?: string;
  keyId?: string;
  document?: T | UnreadableDocument;
}

/** The object that a name must still have, or none. */
interface Condition {
  name: string;
  key: string | undefined;
}

interface Write extends CatalogEntry {
  condition?: Condition;
  events?: EventFacts[];
  /** The keys of the objects that this write replaced. Absent if the write was declined. */
  replaced?: string[];
}

const MOST_TRIES = 100;
/** Objects never change. They are read again only so that damage to one shows on every process. */
const KEEP_OBJECTS_MS = 30_000;
/** Far longer than a writer takes from storing an object to naming it in the catalog. */
const ABANDONED_AFTER_MS = 86_400_000;

/** A document that exists and cannot be opened. It can still be replaced or removed. */
export class UnreadableDocument extends QuaysideError {
  constructor(
    readonly documentName: string,
    readonly reason: string,
  ) {
    super('BadConfiguration', `${documentName} cannot be read: ${reason}. \`quayside status\` shows how to fix it.`);
  }
}

/** A token's record holds no secret, so producers keep their tokens even if the key is lost. */
const isSealed = (name: string): boolean => !name.startsWith(TOKENS);

/**
 * Configurations and tokens, as JSON documents. One journal, the catalog, orders all changes and says which documents
 * exist. Each is sealed whole and bound to its name.
 * Every method but `fingerprint` fails in a process that lacks the installation's key.
 */
export class Vault {
  private readonly keyring: Keyring;
  private readonly objects = new Map<string, Promise<Buffer | undefined>>();
  private objectsSinceMs = 0;
  private isFormatChecked = false;

  private readonly catchUp = groupCommit(() => this.readCatalog((keyId) => this.keyring.require(keyId)));
  private readonly commit = groupCommit((writes: Write[]) =>
    this.catalog.append(
      (state) => merge(state, writes),
      () => writes.flatMap(({ replaced, events = [] }) => (replaced ? events : [])),
    ),
  );

  constructor(
    private readonly store: Store,
    keys: Buffer[],
    private readonly catalog = openCatalog(store),
    private readonly watcher?: Watcher,
  ) {
    this.keyring = new Keyring(keys);
  }

  /** The same vault, through a store with other retry settings. */
  with(store: Store): Vault {
    return new Vault(store, this.keyring.keys, this.catalog.with(store), this.watcher);
  }

  watchedBy(watcher: Watcher | undefined): Vault {
    return new Vault(this.store, this.keyring.keys, this.catalog, watcher);
  }

  get journal(): HasOutbox {
    return this.catalog;
  }

  /** Throws `UnreadableDocument`. */
  async get<T>(name: string): Promise<T | undefined> {
    await this.refresh();
    const { document } = await this.read<T>(name);
    if (document instanceof UnreadableDocument) throw document;
    return document;
  }

  /** The documents whose names start with `prefix`, in order, without those that cannot be read. */
  async list<T>(prefix: string): Promise<T[]> {
    const documents = await this.readAll<T>(prefix);
    return documents.filter((document): document is T => !(document instanceof UnreadableDocument));
  }

  /** What `list` leaves out. */
  async unreadable(prefix: string): Promise<UnreadableDocument[]> {
    return (await this.readAll(prefix)).filter((document) => document instanceof UnreadableDocument);
  }

  /** The whole names that start with `prefix`, in order. With `writtenBeforeMs`, only those unchanged since then. */
  async names(prefix = '', writtenBeforeMs = Infinity): Promise<string[]> {
    const names: string[] = [];
    for (const [name, { writtenMs }] of (await this.refresh()).documents)
      if (name.startsWith(prefix) && writtenMs < writtenBeforeMs) names.push(name);
    return names.sort();
  }

  /** Replaces whatever is there. Where the new document is made from the stored one, use `update`. */
  put(name: string, document: unknown): Promise<void> {
    return this.update(name, (stored) =>
      JSON.stringify(stored) === JSON.stringify(document) ? {} : { [name]: document },
    );
  }

  async remove(names: string[]): Promise<void> {
    if (names.length === 0) return;
    await this.refresh();
    await this.write(Object.fromEntries(names.map((name) => [name, undefined])));
  }

  /**
   * Makes the changes that `decide` wants, provided that the document `name` is still the one that it was shown.
   * Otherwise it asks again. To refuse, `decide` throws.
   */
  update<T>(
    name: string,
    decide: (stored: T | UnreadableDocument | undefined) => Changes | Promise<Changes>,
  ): Promise<void> {
    return this.change<T>(name, ({ document }) => decide(document));
  }

  /** Whether the document really does not exist, even if the store's reads are stale. It costs a write. */
  async confirmAbsent(name: string): Promise<boolean> {
    return !(await this.catalog.confirm()).documents.has(name);
  }

  /** For documents that once existed. Each that the catalog lacks is marked unreadable, so the status shows it. */
  async noteMissing(names: string[]): Promise<void> {
    const writes = names.map((name): Write => ({
      condition: { name, key: undefined },
      documents: [[name, { key: DOCUMENT_OBJECTS + name, writtenMs: Date.now() }]],
    }));
    await Promise.all(writes.map((write) => this.commit(write)));
  }

  /** Tells whether credentials have changed, in a form that may be stored: it cannot be tested without the key. */
  fingerprint(credentials: unknown): string {
    return this.keyring.fingerprint(JSON.stringify(credentials));
  }

  /** Throws unless this process has the installation's key. The first to ask decides which key that is. */
  async requireKey(): Promise<void> {
    const keyId = this.keyring.currentId();
    if ((await this.refresh()).keyId) return;
    await this.catalog.append((state) => (state.keyId ? undefined : { keyId, documents: [] }));
    await this.refresh();
  }

  /** Like `requireKey`, but from the cached catalog. A `reseal` may have changed the key since the process started. */
  requireKnownKey(): void {
    const { keyId } = this.catalog.state;
    if (keyId) this.keyring.require(keyId);
  }

  /**
   * Makes this process's key the installation's, and reseals documents that other keys sealed. With `isKeyLost`, the
   * previous key is not required. Its documents are kept, and open again if that key is found.
   */
  async reseal({ isKeyLost = false } = {}): Promise<{ resealed: number; unreadable: UnreadableDocument[] }> {
    const keyId = this.keyring.currentId();
    await (isKeyLost ? this.readCatalog(() => {}) : this.refresh());
    // First, so that a write under the old key is declined from here on, and none can slip in behind the loop.
    await this.catalog.append((state) => (state.keyId === keyId ? undefined : { keyId, documents: [] }));
    // To be sealed again is no change to a document.
    const unwatched = this.watchedBy(undefined);
    const outcomes = await pLimit(16).map((await this.names()).filter(isSealed), async (name) => {
      let outcome: UnreadableDocument | boolean = false;
      await unwatched.change(name, ({ document, keyId: sealedWith = keyId }) => {
        outcome = document instanceof UnreadableDocument ? document : sealedWith !== keyId;
        return outcome === true ? { [name]: document } : {};
      });
      return outcome as UnreadableDocument | boolean;
    });
    return {
      resealed: outcomes.filter((outcome) => outcome === true).length,
      unreadable: outcomes.filter((outcome) => outcome instanceof UnreadableDocument),
    };
  }

  /** Removes the objects that a crash left or a restore brought back, and resolves to their number. */
  async removeLeftovers(nowMs = Date.now()): Promise<number> {
    const objects = (await Promise.all(DOCUMENT_FOLDERS.map((folder) => this.store.listAll(folder)))).flat();
    function leftoversBy({ documents, isStarted }: Catalog): string[] {
      const inUse = new Set([...documents.values()].map(({ key }) => key));
      return objects
        .filter(({ key, modifiedMs }) => isStarted && !inUse.has(key) && modifiedMs < nowMs - ABANDONED_AFTER_MS)
        .map(({ key }) => key);
    }
    if (leftoversBy(await this.refresh()).length === 0) return 0;
    const keys = leftoversBy(await this.catalog.confirm());
    await this.store.remove(keys);
    return keys.length;
  }

  private async refresh(): Promise<Catalog> {
    await this.catchUp();
    this.requireKnownKey();
    return this.catalog.state;
  }

  private async readCatalog(checkKey: (keyId: string) => void): Promise<void> {
    if ((await this.catalog.refresh()).isStarted || this.isFormatChecked) return;
    await migrateFormat1(this.store, this.catalog, checkKey);
    this.isFormatChecked = true;
  }

  private async readAll<T>(prefix: string): Promise<(T | UnreadableDocument)[]> {
    const readings = await pLimit(16).map(await this.names(prefix), (name) => this.read<T>(name));
    return readings.map(({ document }) => document).filter((document) => document !== undefined);
  }

  /** As of the last `refresh`, or later. */
  private async read<T>(name: string): Promise<Reading<T>> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      const key = this.catalog.state.documents.get(name)?.key;
      if (key === undefined) return {};
      const bytes = await this.fetch(key);
      if (bytes) return { key, ...this.open<T>(name, bytes) };
      // Whoever replaces a document removes the old object.
      if ((await this.refresh()).documents.get(name)?.key === key)
        return { key, document: new UnreadableDocument(name, `its object ${key} is missing from the bucket`) };
    }
    throw changesTooOften(name);
  }

  private fetch(key: string): Promise<Buffer | undefined> {
    if (performance.now() - this.objectsSinceMs > KEEP_OBJECTS_MS) {
      this.objects.clear();
      this.objectsSinceMs = performance.now();
    }
    let bytes = this.objects.get(key);
    if (!bytes) {
      this.objects.set(key, (bytes = this.store.get(key)));
      bytes.catch(() => this.objects.delete(key));
    }
    return bytes;
  }

  private open<T>(name: string, bytes: Buffer): Reading<T> {
    try {
      const envelope = isSealed(name) ? (JSON.parse(bytes.toString()) as Envelope) : undefined;
      if (envelope?.keyId && !this.keyring.has(envelope.keyId)) {
        const reason = 'it was sealed with another QUAYSIDE_SECRET_KEY, which is not in QUAYSIDE_OLD_SECRET_KEYS';
        return { document: new UnreadableDocument(name, reason) };
      }
      const document: unknown = JSON.parse(envelope ? this.keyring.unseal(name, envelope) : bytes.toString());
      if (!document || (isSealed(name) && !envelope)) throw new TypeError('not a document');
      return { keyId: envelope?.keyId, document: document as T };
    } catch {
      // The parser's own message would quote the text.
      return { document: new UnreadableDocument(name, 'its object in the bucket is damaged') };
    }
  }

  private async change<T>(name: string, decide: (reading: Reading<T>) => Changes | Promise<Changes>): Promise<void> {
    for (let tries = 0; tries < MOST_TRIES; tries++) {
      await this.refresh();
      const reading = await this.read<T>(name);
      if (await this.write(await decide(reading), { name, key: reading.key })) return;
    }
    throw changesTooOften(name);
  }

  /** Resolves to false, with nothing changed, if the condition or the installation's key no longer holds. */
  private async write(changes: Changes, condition?: Condition): Promise<boolean> {
    const wanted = Object.entries(changes);
    if (wanted.length === 0) return true;
    const keyId = this.catalog.state.keyId ?? this.keyring.currentId();
    const documents = await pLimit(16).map(
      wanted,
      async ([name, document]): Promise<CatalogEntry['documents'][number]> => [
        name,
        document === undefined ? null : await this.putObject(keyId, name, document),
      ],
    );
    const written = documents.flatMap(([, version]) => version?.key ?? []);
    const events = wanted.flatMap(
      ([name, document]) =>
        this.watcher?.eventsOf({ name, document, existed: this.catalog.state.documents.has(name) }) ?? [],
    );
    const write: Write = { documents, condition, events, keyId: written.length > 0 ? keyId : undefined };
    await this.commit(write);
    // The catalog has settled it. What stays here is removed by `removeLeftovers`.
    await Promise.all([this.store.remove(write.replaced ?? written).catch(() => {}), this.watcher?.written()]);
    return write.replaced !== undefined;
  }

  private async putObject(keyId: string, name: string, document: unknown): Promise<DocumentVersion> {
    const text = JSON.stringify(document);
    const body = isSealed(name) ? JSON.stringify(this.keyring.seal(keyId, name, text)) : text;
    const key = `${DOCUMENT_OBJECTS}${name}.${randomUUID()}`;
    await this.store.put(key, body);
    return { key, writtenMs: Date.now() };
  }
}

/** One entry for those of the writes whose conditions hold, each after the ones before it. */
function merge(catalog: Catalog, writes: Write[]): CatalogEntry | undefined {
  const changed = new Map<string, DocumentVersion | null>();
  const keyOf = (name: string) => (changed.has(name) ? changed.get(name) : catalog.documents.get(name))?.key;
  let { keyId } = catalog;
  for (const write of writes) {
    const { condition, documents } = write;
    const isOutdated = condition && keyOf(condition.name) !== condition.key;
    const isUnderOldKey = keyId && write.keyId && write.keyId !== keyId;
    write.replaced = isOutdated || isUnderOldKey ? undefined : documents.flatMap(([name]) => keyOf(name) ?? []);
    if (!write.replaced) continue;
    keyId ??= write.keyId;
    for (const [name, version] of documents) changed.set(name, version);
  }
  return changed.size > 0 ? { keyId, documents: [...changed] } : undefined;
}

const changesTooOften = (name: string): QuaysideError =>
  new QuaysideError('StoreUnavailable', `Other processes changed ${name} ${MOST_TRIES} times. Try again.`);
