import { EventEmitter } from 'node:events';
import { groupCommit } from '../../domain/concurrency.js';
import type { QuaysideEvent, TimedFacts } from '../../domain/events.js';
import { INTERNAL } from '../../domain/layout.js';
import { Journal, type JournalRules, type Outbox } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';

export const EVENTS = `${INTERNAL}events/`;
export const PAGES = `${EVENTS}pages/`;
export const KEEP_EVENTS_MS = 366 * 86_400_000;

export const PAGE_EVENTS = 250;
/** A page and an outbox's count outlive their events by this, so that clocks need not agree on what has expired. */
const MARGIN_MS = 86_400_000;

/** Older events, under the id of the last one. The pages are a chain, so a reader notices one that a listing missed. */
export interface Page {
  previous: string;
  events: QuaysideEvent[];
}

export interface LogState {
  /** The events that are in no page yet. The array is replaced, never changed. */
  tail: QuaysideEvent[];
  /** Both are empty at first. */
  lastId: string;
  lastPage: string;
  /** For each outbox: the log has all its events that are numbered below `count`. */
  taken: Record<string, { count: number; atMs: number }>;
}

type LogEntry = { events: QuaysideEvent[]; taken: LogState['taken'] } | { lastPage: string };

/** Events without an outbox are added each time that they are given. */
type Addition = Outbox | { id?: undefined; events: TimedFacts[] };

/** Sorts just before the ids of that millisecond. */
export const idAt = (timeMs: number): string => String(Math.min(Math.max(0, timeMs), 1e13 - 1)).padStart(13, '0');
export const timeOfId = (id: string): number => Number(id.slice(0, 13));
export const earlier = (id: string, other = id): string => (other < id ? other : id);
export const later = (id: string, other = id): string => (other > id ? other : id);
export const pageKey = (id: string): string => `${PAGES}${id}.json`;
export const idOfPage = (key: string): string => key.slice(PAGES.length, -'.json'.length);

const RULES: JournalRules<LogState, LogEntry> = {
  restore: (saved) => saved ?? { tail: [], lastId: '', lastPage: '', taken: {} },
  save: (state) => state,
  apply(state, entry) {
    if ('events' in entry) {
      state.tail = state.tail.concat(entry.events);
      state.lastId = entry.events.at(-1)?.id ?? state.lastId;
      Object.assign(state.taken, entry.taken);
      return;
    }
    state.lastPage = entry.lastPage;
    state.tail = state.tail.filter(({ id }) => id > entry.lastPage);
    const expiredMs = timeOfId(entry.lastPage) - KEEP_EVENTS_MS - MARGIN_MS;
    state.taken = Object.fromEntries(Object.entries(state.taken).filter(([, { atMs }]) => atMs > expiredMs));
  },
  // Every command that changes something reads the log anew.
  mostEntriesAfter: (snapshotBytes) => 6 + snapshotBytes / 20_000,
};

/** The installation's one ordered record. It emits `added` when this process has added events. */
export class EventLog extends EventEmitter {
  readonly refresh: () => Promise<void>;
  private readonly commit: (additions: Addition[]) => Promise<void>;
  private readonly journal: Journal<LogState, LogEntry>;

  constructor(private readonly store: Store) {
    super();
    this.journal = new Journal(store, `${EVENTS}log/`, RULES);
    this.refresh = groupCommit(() => this.journal.refresh());
    this.commit = groupCommit((groups: Addition[][]) => this.write(groups.flat()));
  }

  /** As of the last `refresh` or `add`. */
  get state(): LogState {
    return this.journal.state;
  }

  /** The events of an outbox that are not known to be in the log. */
  lacking(outbox: Outbox): TimedFacts[] {
    return eventsAfter(outbox, this.state.taken[outbox.id]?.count);
  }

  /** Adds the events in the order given, in one entry. Any number of processes may add the same outbox. */
  async add(additions: Addition[]): Promise<void> {
    if (entryFor(this.state, additions)) await this.commit(additions);
  }

  /** Resolves to the number of pages removed. */
  async expire(nowMs = Date.now()): Promise<number> {
    const keys: string[] = [];
    for await (const { key } of this.store.list(PAGES, { pageSize: 100 })) {
      if (timeOfId(idOfPage(key)) >= nowMs - KEEP_EVENTS_MS - MARGIN_MS) break;
      keys.push(key);
    }
    await this.store.remove(keys);
    return keys.length;
  }

  private async write(additions: Addition[]): Promise<void> {
    await this.journal.refresh();
    if (await this.journal.append((state) => entryFor(state, additions))) this.emit('added');
    // The events stand whatever becomes of the pages, and the next write tries them again.
    await this.writePages().catch(() => {});
  }

  /** A page's bounds follow from the log alone, so every process would write the same bytes under the same key. */
  private async writePages(): Promise<void> {
    const { tail, lastPage: before } = this.state;
    let lastPage = before;
    for (let start = 0; start + PAGE_EVENTS <= tail.length; start += PAGE_EVENTS) {
      const page: Page = { previous: lastPage, events: tail.slice(start, start + PAGE_EVENTS) };
      lastPage = page.events.at(-1)!.id;
      await this.store.putJson(pageKey(lastPage), page);
    }
    await this.journal.append((state) => (state.lastPage < lastPage ? { lastPage } : undefined));
  }
}

/** The log forgets an outbox whose events have all expired, and must not take those a second time. */
const eventsAfter = ({ first, events }: Outbox, count = 0): TimedFacts[] =>
  events.slice(Math.max(0, count - first)).filter(({ atMs }) => atMs > Date.now() - KEEP_EVENTS_MS);

function entryFor(state: LogState, additions: Addition[]): LogEntry | undefined {
  const events: QuaysideEvent[] = [];
  const taken: LogState['taken'] = {};
  let { lastId } = state;
  for (const addition of additions) {
    const { id } = addition;
    const fresh = id === undefined ? addition.events : eventsAfter(addition, (taken[id] ?? state.taken[id])?.count);
    for (const { atMs, type, subject, by, ...details } of fresh) {
      lastId = idAfter(lastId, atMs);
      events.push({ id: lastId, type, time: new Date(timeOfId(lastId)).toISOString(), subject, by, ...details });
    }
    if (id !== undefined && fresh.length > 0)
      taken[id] = { count: addition.first + addition.events.length, atMs: timeOfId(lastId) };
  }
  return events.length > 0 ? { events, taken } : undefined;
}

/** An id starts with its time, so the log is searched by time, and a restored log does not give old ids to new events. */
function idAfter(last: string, atMs: number): string {
  const isLater = atMs > timeOfId(last);
  const count = isLater ? 0 : Number(last.slice(14)) + 1;
  return `${idAt(isLater ? atMs : timeOfId(last))}-${String(count).padStart(9, '0')}`;
}

const logs = new WeakMap<Store['settings'], EventLog>();

/** One for each bucket in a process. It has the usual patience, because the signal of one caller must not end it. */
export function eventLogOf(store: Store): EventLog {
  let log = logs.get(store.settings);
  if (!log) logs.set(store.settings, (log = new EventLog(store.with({}))));
  return log;
}
