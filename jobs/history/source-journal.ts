import { groupCommit } from '../../domain/concurrency.js';
import { SCHEDULE, type EventFacts } from '../../domain/events.js';
import { INTERNAL, rawKey, timestampOf, type Timestamp } from '../../domain/layout.js';
import { cachedPerStore, Journal, type HasOutbox, type JournalRules } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import { applyToQueues, enqueue, type ForwardQueue, type ForwardQueues, type QueueChange } from './forward-queue.js';
import type { FileStamp } from './order.js';
import type { ORIGINS, PendingVersion } from './versions.js';

/** A timestamp given to one writer. It stays open until that writer has finished, or is long gone. */
export interface Reservation extends Omit<PendingVersion, 'sha256'> {
  reservedMs: number;
  /** The start of the run that brought it. Its `at` lies before or after that if the run brought several. */
  runMs?: number;
  /** For a superseded version, the version that was `latest` when it arrived. */
  behind?: Timestamp;
  /** A replay says nothing of what the partner last sent under the name. */
  isReplay: boolean;
  /** Absent if release 0.1.0 made the reservation. */
  origin?: (typeof ORIGINS)[number];
  /** Those of the replay, for its event. */
  options?: string[];
  /** For a file that an earlier sibling gets first: the key of the first one's version, and this feed's turn after it. */
  shared?: { key: string; turn: number };
  /** The firehoses that get the file if it has changed, and the other feeds that may know its name. */
  forward?: { to: string[]; knownTo: string[] };
  recorded?: true;
}

/** What was last recorded under one file name. */
export interface FileRecord {
  at: Timestamp;
  extension: string;
  sha256: string;
  size: number;
  runMs?: number;
  /** The remote file's own time, once its local copy is written too. */
  modifiedMs?: number;
  /** The remote file's version tag, noted with its time. */
  tag?: string;
  /** When it was first fetched with this content and time. Noted only where `after` waits for that. */
  unchangedSinceMs?: number;
  /** When a listing first lacked it. */
  goneSinceMs?: number;
  /** A sibling received it before this feed was added, so this feed has no version of it. */
  isInherited?: true;
}

/** A file that is no version yet, because it may still be growing. */
export interface WatchedFile {
  name: string;
  size?: number;
  modifiedMs?: number;
  /** When a listing first showed it with this size and time. */
  unchangedSinceMs: number;
}

export interface FeedRecord {
  /** The last timestamp given out. */
  clock: Timestamp;
  latest?: Pick<Reservation, 'at' | 'extension' | 'name' | 'modifiedMs'>;
  /** Every extension that a `latest` may have been written with. */
  extensions: string[];
  open: Reservation[];
  files: Map<string, FileRecord>;
  watched?: WatchedFile[];
  /** Spans the versions that were removed while an older one stayed. Within it, that older one may not have been current. */
  removed?: { first: Timestamp; last: Timestamp };
}

export type Feeds = Map<string, FeedRecord>;

export type Change = FeedChange | QueueChange;

type FeedChange = { feed: string } & (
  | { op: 'tick'; at: Timestamp }
  | { op: 'reserve'; reservation: Reservation }
  | { op: 'record'; reservation: Reservation; sha256: string }
  | { op: 'close'; at: Timestamp }
  | { op: 'seen'; name: string; modifiedMs?: number; tag?: string; unchangedSinceMs?: number }
  | { op: 'watch'; files: WatchedFile[] }
  | { op: 'inherit'; from: string; except: string }
  | { op: 'gone'; name: string; sinceMs: number }
  | { op: 'removed'; first: Timestamp; last: Timestamp }
  | { op: 'forget'; name: string; whole: boolean }
);

/** Makes the changes to append, given the state and a way to take a feed's next timestamp. It may be asked again. */
type Decision = (feeds: Feeds, nextTimestamp: (feed: string, nowMs: number) => Timestamp) => Change[];

type SavedFeeds = [string, Omit<FeedRecord, 'files'> & { files: [string, FileRecord][] }][];

/** Release 0.1.0 saved only the feeds. */
type Saved = SavedFeeds | { feeds: SavedFeeds; forwards: [string, ForwardQueue][] };

interface State {
  feeds: Feeds;
  forwards: ForwardQueues;
}

const RULES: JournalRules<State, Change[], Saved> = {
  restore(saved = []) {
    const { feeds, forwards } = Array.isArray(saved) ? { feeds: saved, forwards: [] } : saved;
    return {
      feeds: new Map(feeds.map(([name, feed]) => [name, { ...feed, files: new Map(feed.files) }])),
      forwards: new Map(forwards),
    };
  },
  save: ({ feeds, forwards }) => ({
    feeds: [...feeds].map(([name, feed]) => [name, { ...feed, files: [...feed.files] }]),
    forwards: [...forwards],
  }),
  apply: (state, changes) =>
    changes.forEach((change) => ('feed' in change ? apply(state, change) : applyToQueues(state.forwards, change))),
};

export const sourceStatePrefix = (source: string): string => `${INTERNAL}sources/${source}/`;

/**
 * What is current in one source's feeds: timestamps given out, newest versions, each file's last hash. It is one
 * journal for the source, written in groups, so that a thousand small files cost a few writes and not thousands.
 */
export class SourceJournal {
  readonly refresh: () => Promise<void>;
  readonly commit: (decision: Decision) => Promise<void>;
  private readonly journal: Journal<State, Change[], Saved>;

  /** It goes on from what `earlier` has read, which must not be used again. */
  constructor(store: Store, source: string, earlier?: SourceJournal) {
    this.journal = earlier?.journal.with(store) ?? new Journal(store, `${sourceStatePrefix(source)}ledger/`, RULES);
    this.refresh = groupCommit(() => this.journal.refresh());
    this.commit = groupCommit((decisions: Decision[]) =>
      this.journal.append(({ feeds }) => decide(feeds, decisions), eventsOf),
    );
  }

  get feeds(): Feeds {
    return this.journal.state.feeds;
  }

  get forwards(): ForwardQueues {
    return this.journal.state.forwards;
  }

  get events(): HasOutbox {
    return this.journal;
  }

  checkpoint(): Promise<void> {
    return this.journal.checkpoint();
  }
}

/** The start of the run that brought a file's last version. */
export const receivedMs = ({ runMs, at }: FileRecord): number => runMs ?? Date.parse(at);

/** The recorded files that the last listing showed. A shared file comes once for each of its feeds. */
export function listedNames(feeds: Feeds): string[] {
  const names: string[] = [];
  for (const { files } of feeds.values()) for (const [name, file] of files) if (!file.goneSinceMs) names.push(name);
  return names;
}

/** The file that is a feed's `latest`. Release 0.1.0 noted its time only with its name. */
export function newestFile(feed: FeedRecord | undefined): FileStamp | undefined {
  if (!feed?.latest) return undefined;
  const { name, at, modifiedMs } = feed.latest;
  const listedMs = feed.files.get(name)?.modifiedMs;
  return { name, modifiedMs: modifiedMs ?? (listedMs && Math.min(listedMs, Date.parse(at))) };
}

function decide(feeds: Feeds, decisions: Decision[]): Change[] | undefined {
  const clocks = new Map<string, Timestamp>();
  const nextTimestamp = (feed: string, nowMs: number): Timestamp => {
    const last = clocks.get(feed) ?? feeds.get(feed)?.clock;
    const at = timestampOf(Math.max(nowMs, last ? Date.parse(last) + 1_000 : 0));
    clocks.set(feed, at);
    return at;
  };
  const changes = decisions.flatMap((decision) => decision(feeds, nextTimestamp));
  return changes.length > 0 ? changes : undefined;
}

/** A version may be recorded twice: by its writer, and by a process that took that writer for dead. */
function eventsOf(changes: Change[], { feeds }: State): EventFacts[] {
  return changes.flatMap((change) => {
    if (change.op === 'requeued') return change.event;
    if (change.op !== 'record') return [];
    const { feed, at, extension, name, size, isReplay, replayOf, options, by = SCHEDULE } = change.reservation;
    const open = feeds.get(feed)?.open.find((reservation) => reservation.at === at);
    if (open ? open.recorded : isReplay || at <= (feeds.get(feed)?.files.get(name)?.at ?? '')) return [];
    const details = { sha256: change.sha256, counts: { bytes: size }, keys: { raw: rawKey(feed, at, extension) } };
    return {
      type: isReplay ? 'replay' : 'file.received',
      subject: feed,
      by,
      version: at,
      replay_of: replayOf,
      file: name,
      options,
      ...details,
    };
  });
}

function apply(state: State, change: FeedChange): void {
  const { feeds } = state;
  const feed: FeedRecord = feeds.get(change.feed) ?? { clock: '', extensions: [], open: [], files: new Map() };
  feeds.set(change.feed, feed);
  const file = 'name' in change ? feed.files.get(change.name) : undefined;
  switch (change.op) {
    case 'tick':
      feed.clock = change.at;
      break;
    case 'reserve':
      feed.clock = change.reservation.at;
      feed.open.push({ ...change.reservation });
      if (!feed.extensions.includes(change.reservation.extension)) feed.extensions.push(change.reservation.extension);
      break;
    case 'record':
      forward(state, change.reservation, change.sha256);
      record(feed, change.reservation, change.sha256);
      break;
    case 'close':
      feed.open = feed.open.filter(({ at }) => at !== change.at);
      break;
    case 'seen':
      if (!file) break;
      file.modifiedMs = change.modifiedMs;
      file.tag = change.tag;
      file.unchangedSinceMs = change.unchangedSinceMs;
      file.goneSinceMs = undefined;
      break;
    case 'watch':
      feed.watched = change.files;
      break;
    case 'inherit':
      for (const [name, known] of feeds.get(change.from)?.files ?? [])
        if (name !== change.except && !feed.files.has(name)) feed.files.set(name, { ...known, isInherited: true });
      break;
    case 'gone':
      if (file) file.goneSinceMs = change.sinceMs;
      break;
    case 'removed': {
      const { first, last } = feed.removed ?? change;
      feed.removed = {
        first: first < change.first ? first : change.first,
        last: last > change.last ? last : change.last,
      };
      break;
    }
    case 'forget':
      feed.files.delete(change.name);
      if (change.whole) feeds.delete(change.feed);
  }
}

/** A record that comes twice, or after a newer one, is no arrival. Nor is a known file that a feed gets anew. */
function forward({ feeds, forwards }: State, reservation: Reservation, sha256: string): void {
  const { feed, at, extension, name, size, reservedMs: arrivedMs, runMs, forward: route } = reservation;
  if (!route) return;
  const [own, ...others] = [feed, ...route.knownTo].map((each) => feeds.get(each)?.files.get(name));
  if (own && !own.isInherited && own.at >= at) return;
  const last = others.reduce(
    (one, other) => (other && (!one || receivedMs(other) > receivedMs(one)) ? other : one),
    own,
  );
  if (last?.sha256 === sha256) return;
  for (const firehose of route.to)
    enqueue(forwards, firehose, { name, key: rawKey(feed, at, extension), size, arrivedMs }, runMs);
}

/** Records may arrive late or twice, so an older one never replaces a newer. */
function record(
  feed: FeedRecord,
  { at, extension, name, size, modifiedMs, runMs, superseded, isReplay }: Reservation,
  sha256: string,
): void {
  if (!superseded && at > (feed.latest?.at ?? '')) feed.latest = { at, extension, name, modifiedMs };
  const last = feed.files.get(name);
  if (!isReplay && (!last || last.isInherited || at > last.at))
    feed.files.set(name, { at, extension, sha256, size, runMs });
  for (const open of feed.open) if (open.at === at) open.recorded = true;
}

export const cachedSourceJournal = cachedPerStore((store, source) => new SourceJournal(store, source));

export async function feedsOfSource(store: Store, source: string): Promise<Feeds> {
  const journal = cachedSourceJournal(store, source);
  await journal.refresh();
  return journal.feeds;
}
