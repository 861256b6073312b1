import { randomUUID } from 'node:crypto';
import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import type { EventFacts, TimedFacts } from '../../domain/events.js';
import { QuaysideError } from '../../domain/failures.js';
import type { Store } from './store.js';

export interface JournalRules<State, Entry, Saved = State> {
  /** The state that a snapshot held, or the empty one. */
  restore(saved: Saved | undefined): State;
  /** What a snapshot holds, as JSON. */
  save(state: State): Saved;
  /** Changes `state` in place. */
  apply(state: State, entry: Entry): void;
  /** For a state that is read far more often than changed: after how many entries a snapshot is due at the latest. */
  mostEntriesAfter?(snapshotBytes: number): number;
}

interface Snapshot<Saved> {
  next: number;
  saved: Saved;
  outbox?: Outbox;
}

/** The events that entries brought, and that the event log may still lack. They are numbered from `first` on. */
export interface Outbox {
  /** Differs between journals, and for a journal that is started again under an old prefix. */
  id: string;
  first: number;
  events: TimedFacts[];
}

export type HasOutbox = Pick<Journal<unknown, unknown>, 'outbox' | 'release'>;

interface Written<Entry> {
  writer: string;
  entry: Entry;
  events?: TimedFacts[];
  /** The event log has the outbox's events that are numbered below this. */
  released?: number;
}

/**
 * A removed entry's number could be taken again by a writer that never saw it. So entries outlive their snapshot by
 * far longer than a writer trusts what it last read.
 */
const KEEP_ENTRIES_MS = 20 * 60_000;
const TRUST_READING_MS = 4 * 60_000;
const REMOVE_EVERY_MS = 60_000;

/**
 * Takes the place of entry 0 before any entry is removed. A store may call the snapshot missing for a moment, and a writer
 * that believed it would start the journal a second time.
 */
const TOMBSTONE = Buffer.from('{"removed":true}');

const SNAPSHOT_AFTER_ENTRIES = { least: 16, most: 512 };
/** The next entry tells other readers what was released. Only this many events are worth an entry of their own. */
const MOST_RELEASED_UNTOLD = 64;
/** Each lost try is another writer's success, so only a store that refuses a free number comes near this. */
const MOST_TRIES = 1_000;

/**
 * State that several processes change safely: numbered, create-only entries, and a snapshot that spares reading them
 * all. Whoever creates entry n has seen every entry before it.
 */
export class Journal<State, Entry, Saved = State> {
  /** As of the last `refresh` or `append`, which may replace the object. Only `apply` may change it. */
  state: State;
  private next = 0;
  private unreleased?: Outbox;
  private toldReleased = 0;
  private readAtMs = 0;
  /** After a pause, no snapshot was found. If there is one, the entries after `next` may have been removed. */
  private mayBeBehind = false;
  private removedAtMs = 0;
  private snapshotBytes = 0;
  private sinceSnapshot = { entries: 0, bytes: 0 };
  private readonly inTurn = pLimit(1);

  /** Reads nothing until `refresh` or `append` is called. */
  constructor(
    private readonly store: Store,
    private readonly prefix: string,
    private readonly rules: JournalRules<State, Entry, Saved>,
  ) {
    this.state = rules.restore(undefined);
  }

  /** Goes on from this reading through a store with other patience. The rules' `restore` must copy what `apply` changes. */
  with(store: Store): Journal<State, Entry, Saved> {
    const journal = new Journal(store, this.prefix, this.rules);
    journal.state = this.rules.restore(this.rules.save(this.state));
    journal.next = this.next;
    journal.unreleased = this.outbox();
    journal.toldReleased = this.toldReleased;
    journal.readAtMs = this.readAtMs;
    journal.mayBeBehind = this.mayBeBehind;
    journal.snapshotBytes = this.snapshotBytes;
    journal.sinceSnapshot = { ...this.sinceSnapshot };
    return journal;
  }

  /** Takes in what others have appended. */
  refresh(): Promise<State> {
    return this.inTurn(() => this.catchUp());
  }

  /**
   * Appends the entry that `decide` makes of the state, asking again whenever another writer came first. To decline,
   * it returns `undefined`; that decision may rest on an old state, so `refresh` first where it matters.
   *
   * `eventsOf` gets the entry and the state before it. Its events are stored in the entry, so a crash keeps both or neither.
   */
  append<Decided extends Entry | undefined>(
    decide: (state: State) => Decided,
    eventsOf?: (entry: Entry, state: State) => EventFacts[],
  ): Promise<Decided> {
    return this.inTurn(async () => {
      if (this.isStale()) await this.catchUp();
      for (let tries = 0; tries < MOST_TRIES; tries++) {
        const entry = decide(this.state);
        if (entry === undefined) return entry;
        if (this.mayBeBehind) await this.requireNothingRemoved();
        const startedMs = Date.now();
        const events = eventsOf?.(entry, this.state) ?? [];
        const written: Written<Entry> = { writer: randomUUID(), entry, released: this.unreleased?.first };
        if (events.length > 0) written.events = events.map((facts) => ({ ...facts, atMs: startedMs }));
        const body = JSON.stringify(written);
        if (await this.store.create(this.entryKey(this.next), body)) {
          if (this.isStale()) await this.requireNumberWasFree();
          this.take(written, body.length);
          this.readAtMs = startedMs;
          // The entry stands whatever becomes of the snapshot, and the next append tries that again.
          if (this.isSnapshotDue()) await this.writeSnapshot().catch(() => {});
          return entry;
        }
        await this.catchUp();
      }
      throw new QuaysideError(
        'StoreUnavailable',
        `Others came first in ${MOST_TRIES} tries to write to ${this.prefix}.`,
      );
    });
  }

  /**
   * Proves that the state is the latest, by appending an entry that changes nothing. A reading alone ends wherever the store
   * calls an entry missing. Call it before removing what the state does not name.
   */
  async confirm(): Promise<State> {
    await this.append(() => null as Entry);
    return this.state;
  }

  /** Spares the next reader a long replay. Call it after a burst of appends. */
  checkpoint(): Promise<void> {
    return this.inTurn(async () => {
      if (this.sinceSnapshot.entries >= SNAPSHOT_AFTER_ENTRIES.least) await this.writeSnapshot();
    });
  }

  /** A copy, as of the last `refresh` or `append`. */
  outbox(): Outbox | undefined {
    return this.unreleased && { ...this.unreleased, events: [...this.unreleased.events] };
  }

  /** Forgets the events of a copy that the event log has taken. */
  async release({ first, events }: Outbox): Promise<void> {
    const count = first + events.length;
    this.dropEventsBelow(count);
    const isWorthTelling = () => count - this.toldReleased >= MOST_RELEASED_UNTOLD;
    if (isWorthTelling()) await this.append(() => (isWorthTelling() ? (null as Entry) : undefined));
  }

  private dropEventsBelow(count: number): void {
    if (!this.unreleased || count <= this.unreleased.first) return;
    this.unreleased.first += this.unreleased.events.splice(0, count - this.unreleased.first).length;
  }

  private isStale(): boolean {
    return Date.now() - this.readAtMs > TRUST_READING_MS;
  }

  private async catchUp(): Promise<State> {
    for (;;) {
      if (this.isStale()) await this.readSnapshot();
      const startedMs = Date.now();
      const body = await this.store.get(this.entryKey(this.next));
      if (body?.equals(TOMBSTONE)) {
        await this.readSnapshot();
        if (this.next === 0) throw this.snapshotMissing();
      } else if (body) this.take(JSON.parse(body.toString()) as Written<Entry>, body.length);
      else if (!this.isStale()) {
        this.readAtMs = startedMs;
        return this.state;
      }
    }
  }

  private async readSnapshot(): Promise<void> {
    const startedMs = Date.now();
    const body = await this.store.get(this.snapshotKey());
    const snapshot = body && (JSON.parse(body.toString()) as Snapshot<Saved>);
    if (body && snapshot && snapshot.next > this.next) {
      this.state = this.rules.restore(snapshot.saved);
      this.next = snapshot.next;
      this.unreleased = snapshot.outbox;
      this.toldReleased = snapshot.outbox?.first ?? 0;
      this.snapshotBytes = body.length;
      this.sinceSnapshot = { entries: 0, bytes: 0 };
    }
    this.readAtMs = startedMs;
    this.mayBeBehind = !body && this.next > 0;
  }

  private async requireNothingRemoved(): Promise<void> {
    const first = await this.store.get(this.entryKey(0));
    if (!first || first.equals(TOMBSTONE)) throw this.snapshotMissing();
    this.mayBeBehind = false;
  }

  private snapshotMissing(): QuaysideError {
    this.readAtMs = 0;
    return new QuaysideError('StoreUnavailable', `The store does not find ${this.snapshotKey()}, which must exist.`);
  }

  private async requireNumberWasFree(): Promise<void> {
    const snapshot = await this.store.getJson<Snapshot<Saved>>(this.snapshotKey());
    if (snapshot && snapshot.next > this.next) {
      throw new QuaysideError(
        'StoreUnavailable',
        `A write to ${this.prefix} took so long that others may have overtaken it.`,
      );
    }
  }

  private take({ writer, entry, events = [], released = 0 }: Written<Entry>, bytes: number): void {
    if (entry !== null) this.rules.apply(this.state, entry);
    for (const event of events) (this.unreleased ??= { id: writer, first: 0, events: [] }).events.push(event);
    this.dropEventsBelow(released);
    this.toldReleased = Math.max(this.toldReleased, released);
    this.next++;
    this.sinceSnapshot.entries++;
    this.sinceSnapshot.bytes += bytes;
  }

  /** Waiting for the entries to outweigh the last snapshot keeps the total written linear. */
  private isSnapshotDue(): boolean {
    const { entries, bytes } = this.sinceSnapshot;
    const most = this.rules.mostEntriesAfter?.(this.snapshotBytes) ?? SNAPSHOT_AFTER_ENTRIES.most;
    return entries >= most || (entries >= SNAPSHOT_AFTER_ENTRIES.least && bytes >= this.snapshotBytes);
  }

  private async writeSnapshot(): Promise<void> {
    if (this.isStale()) await this.catchUp();
    const snapshot: Snapshot<Saved> = { next: this.next, saved: this.rules.save(this.state), outbox: this.unreleased };
    const body = JSON.stringify(snapshot);
    // Without patience: a snapshot that landed long after it was taken could point at removed entries.
    await this.store.with({ attempts: 1 }).put(this.snapshotKey(), body);
    this.snapshotBytes = body.length;
    this.sinceSnapshot = { entries: 0, bytes: 0 };
    if (Date.now() - this.removedAtMs > REMOVE_EVERY_MS) await this.removeOldEntries();
  }

  private async removeOldEntries(): Promise<void> {
    this.removedAtMs = Date.now();
    const storeNowMs = (await this.store.stat(this.snapshotKey()))?.modifiedMs ?? 0;
    const old: string[] = [];
    const afterFirst = { startAfter: this.entryKey(0), pageSize: 100 };
    for await (const { key, modifiedMs } of this.store.list(`${this.prefix}entries/`, afterFirst)) {
      if (key >= this.entryKey(this.next) || storeNowMs - modifiedMs < KEEP_ENTRIES_MS) break;
      old.push(key);
    }
    if (old.length > 0) await this.store.put(this.entryKey(0), TOMBSTONE);
    await this.store.remove(old);
  }

  private entryKey(number: number): string {
    return `${this.prefix}entries/${String(number).padStart(12, '0')}.json`;
  }

  private snapshotKey(): string {
    return `${this.prefix}snapshot.json`;
  }
}

/** Beyond this the least recently used one goes, so that removed sources and mistyped names do not pile up. */
const MOST_CACHED = 10_000;

/** Opens each name's journal once for a store. A cached one catches up in one request; a new one replays dozens. */
export function cachedPerStore<Reader extends object>(
  open: (store: Store, name: string) => Reader,
): (store: Store, name: string) => Reader {
  const byStore = new WeakMap<Store, LRUCache<string, Reader>>();
  return (store, name) => {
    // With `max`, it would set aside room for them all at once.
    const readers =
      byStore.get(store) ??
      new LRUCache({ maxSize: MOST_CACHED, sizeCalculation: () => 1, memoMethod: (key: string) => open(store, key) });
    byStore.set(store, readers);
    return readers.memo(name);
  };
}
