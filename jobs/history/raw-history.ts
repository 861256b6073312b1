import pLimit from 'p-limit';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy } from '../../domain/grouping.js';
import { pendingPrefix, rawKey, type Timestamp } from '../../domain/layout.js';
import { extensionOf } from '../../domain/remote-paths.js';
import type { ByteSource, Store } from '../../platform/store/store.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { firehoseChooser } from '../sources/forward-rules.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, siblingFinder, siblingGroups, undeclaredFeed } from '../sources/source-feeds.js';
import { isOlder } from './order.js';
import { newestFile, SourceJournal, type Change, type FileRecord, type Reservation } from './source-journal.js';
import { settleLatest, versionWriter, type VersionBody } from './version-writer.js';
import { describeVersion, type PendingVersion, type RawVersion } from './versions.js';

export interface IncomingFile extends VersionBody {
  feed: string;
  name: string;
  size: number;
  /** As the server lists it. A replay has its original's by default. */
  modifiedMs?: number;
  allowDeletions?: boolean;
  /** Those of a replay, for its event. */
  options?: string[];
  /** It must not become `latest`. A file that is no replay may also be late by the feed's `order`. */
  isLate?: boolean;
  /** For a file that is neither pulled nor replayed. A `copy` comes from the source's own history, and is not forwarded. */
  origin?: 'ingest' | 'copy';
  /** How many more versions this run may add to the feed. One second before the run's start is left free for each. */
  followedBy?: number;
  /** What `noteFetched` would be told, once the file is on disk. The entry that records the version then notes it too. */
  fetched?: () => Fetched | undefined;
}

export type Fetched = Pick<FileRecord, 'modifiedMs' | 'tag' | 'unchangedSinceMs'>;

/** After this long, a reservation's writer is surely dead, and can no longer overwrite `latest`. */
const WATCH_RESERVATION_MS = 60 * 60_000;
/** Every run reads the journal, so a partner whose names never repeat must not make it grow for ever. */
const MOST_GONE_FILES = 100_000;

/**
 * Writes one source's `raw/` stage. A version's timestamp is reserved in the journal before its object is written, so
 * no two writers share a key, and whatever a crash interrupts is found and finished by the next `open`.
 */
export class RawHistory {
  readonly siblingsOf: ReturnType<typeof siblingFinder>;
  private readonly write: ReturnType<typeof versionWriter>;
  private readonly declared: Map<string, FeedSettings>;
  private readonly firehosesFor: ReturnType<typeof firehoseChooser>;
  private feedsByName: Map<string, string[]> | undefined;

  private constructor(
    private readonly store: Store,
    private readonly source: Source,
    private readonly nowMs: number,
    private readonly by: string | undefined,
    readonly journal: SourceJournal,
  ) {
    this.siblingsOf = siblingFinder(source);
    this.firehosesFor = firehoseChooser(source);
    this.write = versionWriter(store);
    this.declared = new Map(declaredFeeds(source).map(({ name, settings }) => [name, settings]));
  }

  /** A run's last version of a feed takes the time `nowMs`, or the first second after the one before it. */
  static async open(
    store: Store,
    source: Source,
    nowMs = Date.now(),
    by?: string,
    journal = new SourceJournal(store, source.name),
  ): Promise<RawHistory> {
    const history = new RawHistory(store, source, nowMs, by, journal);
    await history.journal.refresh();
    const interrupted = [...history.journal.feeds.values()].flatMap(({ open }) => open);
    const byFile = groupBy(interrupted, (reservation) => reservation.shared?.key ?? keyOf(reservation));
    await pLimit(16).map(byFile, (reservations) => history.recover(reservations));
    // A restore may have brought back a `latest` of an earlier extension.
    const renamed = [...history.journal.feeds].filter(([, { extensions }]) => extensions.length > 1);
    await pLimit(16).map(renamed, ([feed, { latest }]) => settleLatest(store, history.journal, feed, latest));
    return history;
  }

  /** Gives nothing for a feed that is not declared. */
  settingsOf(feed: string): FeedSettings | undefined {
    return this.declared.get(feed);
  }

  lastRecorded(feed: string, name: string): FileRecord | undefined {
    return this.journal.feeds.get(feed)?.files.get(name);
  }

  /** Whether an unchanged file was uploaded again after another file, and so should become the newest again. */
  isSentAgain(feed: string, name: string, modifiedMs: number | undefined): boolean {
    const settings = this.settingsOf(feed);
    // Its rows were added the first time, and no later file has replaced them.
    if (settings?.append) return false;
    const newest = newestFile(this.journal.feeds.get(feed));
    const knownMs = this.lastRecorded(feed, name)?.modifiedMs;
    if (!newest || newest.name === name || !modifiedMs || !knownMs || modifiedMs === knownMs) return false;
    return !isOlder({ name, modifiedMs: this.notInFuture(modifiedMs) }, newest, settings);
  }

  /** Adds the file as its feed's next version, changed or not. Files of one feed go one after another. */
  async record(file: IncomingFile): Promise<RawVersion> {
    return (await this.recordFor([file.feed], file))[0]!;
  }

  /**
   * Adds one file to several feeds, each after the one before it is pending. One entry reserves all the versions, so once
   * the first is written, the next `open` can finish the others from it.
   */
  async recordFor(feeds: string[], file: Omit<IncomingFile, 'feed'>): Promise<RawVersion[]> {
    const versions: RawVersion[] = [];
    for (const reservation of await this.reserve(feeds, file)) {
      const { feed, at } = reservation;
      await this.write(reservation, file);
      const sha256 = await file.sha256;
      await this.announce(reservation, sha256);
      if (!reservation.superseded) await settleLatest(this.store, this.journal, feed, reservation);
      const fetched = file.fetched?.();
      await this.journal.commit(() => [
        { op: 'record', feed, reservation, sha256 },
        { op: 'close', feed, at },
        ...(fetched ? [{ op: 'seen', feed, name: file.name, ...fetched } as const] : []),
      ]);
      versions.push(rawVersionOf(reservation, sha256));
    }
    return versions;
  }

  /**
   * Gives each feed that has no version its sibling's newest one, from the bucket. The sibling's other files count as
   * known, or those still on the server would follow as late files. Resolves to the new versions.
   */
  async startNewSiblings(): Promise<RawVersion[]> {
    const started: RawVersion[] = [];
    const latestOf = (feed: string) => this.journal.feeds.get(feed)?.latest;
    for (const group of siblingGroups(this.source)) {
      const feeds = group.map(({ name }) => name);
      const added = feeds.filter((feed) => !latestOf(feed));
      const from = feeds.reduce((a, b) => ((latestOf(b)?.at ?? '') > (latestOf(a)?.at ?? '') ? b : a));
      const latest = added.length > 0 && latestOf(from);
      if (!latest) continue;
      const key = rawKey(from, latest.at, latest.extension);
      const version = await describeVersion(this.store, from, key);
      if (!version) throw new QuaysideError('StoreUnavailable', `The store does not find ${key}, which must exist.`);
      const { name, size, sha256, modifiedMs } = version;
      await this.journal.commit(() => added.map((feed) => ({ op: 'inherit', feed, from, except: name })));
      const content = this.bytesOf(key);
      started.push(...(await this.recordFor(added, { name, size, sha256, modifiedMs, content, origin: 'copy' })));
      const known = this.lastRecorded(from, name);
      if (known?.sha256 === sha256) await this.noteFetched(added, name, known);
    }
    return started;
  }

  /**
   * Notes the remote time and tag of a file that is both recorded and on disk. Only then may a later run skip it.
   * `unchangedSinceMs` is kept only if the file has no earlier one.
   */
  async noteFetched(feeds: string[], name: string, { modifiedMs, tag, unchangedSinceMs }: Fetched): Promise<void> {
    const changes = feeds.flatMap((feed): Change[] => {
      const last = this.lastRecorded(feed, name);
      const isNoted = last?.modifiedMs === modifiedMs && last?.tag === tag;
      const isDue = !isNoted || last?.goneSinceMs || (unchangedSinceMs && !last?.unchangedSinceMs);
      return isDue ? [{ op: 'seen', feed, name, modifiedMs, tag, unchangedSinceMs }] : [];
    });
    if (changes.length > 0) await this.journal.commit(() => changes);
  }

  /** Notes which recorded files a whole listing lacks, and which have come back. Retention counts from then. */
  noteListing(isListed: (name: string) => boolean, mostGone = MOST_GONE_FILES): Promise<void> {
    return this.journal.commit((feeds) => {
      const changes: Change[] = [];
      const gone: { feed: string; name: string; goneSinceMs: number }[] = [];
      for (const [feed, { files, open }] of feeds) {
        for (const [name, { goneSinceMs, modifiedMs, tag }] of files) {
          if (!goneSinceMs && !isListed(name)) changes.push({ op: 'gone', feed, name, sinceMs: this.nowMs });
          else if (goneSinceMs && isListed(name)) changes.push({ op: 'seen', feed, name, modifiedMs, tag });
          else if (goneSinceMs && open.length === 0) gone.push({ feed, name, goneSinceMs });
        }
      }
      for (const { feed, name } of gone.sort((a, b) => b.goneSinceMs - a.goneSinceMs).slice(mostGone)) {
        changes.push({ op: 'forget', feed, name, whole: feed === undeclaredFeed(this.source, name) });
      }
      return changes;
    });
  }

  /** A timestamp that no version of the feed has or will have, for the result of a failed pull. */
  async takeTimestamp(feed: string): Promise<Timestamp> {
    let at = '';
    await this.journal.commit((_, nextTimestamp) => [{ op: 'tick', feed, at: (at = nextTimestamp(feed, this.nowMs)) }]);
    return at;
  }

  private async reserve(feeds: string[], file: Omit<IncomingFile, 'feed'>): Promise<Reservation[]> {
    const { name, size, content, allowDeletions = false, isLate = false, followedBy = 0 } = file;
    const isReplay = 'replayOf' in content;
    const original = isReplay ? await describeVersion(this.store, feeds[0]!, content.replayOf) : undefined;
    const facts = {
      extension: extensionOf(name),
      name,
      size,
      modifiedMs: this.notInFuture(file.modifiedMs ?? original?.modifiedMs),
      replayOf: original?.replayOf ?? original?.at,
      allowDeletions,
      isReplay,
      origin: isReplay ? ('replay' as const) : (file.origin ?? ('pull' as const)),
      options: file.options,
      by: this.by,
      reservedMs: Date.now(),
      runMs: this.nowMs,
    };
    const forward = isReplay || file.origin === 'copy' ? undefined : this.routeOf(feeds[0]!, name);
    let reservations: Reservation[] = [];
    await this.journal.commit((records, nextTimestamp) => {
      reservations = [];
      for (const [turn, feed] of feeds.entries()) {
        const newest = newestFile(records.get(feed));
        const superseded =
          isLate || (!isReplay && newest !== undefined && isOlder(facts, newest, this.settingsOf(feed)));
        reservations.push({
          ...facts,
          feed,
          at: nextTimestamp(feed, this.nowMs - followedBy * 1_000),
          superseded,
          ...(superseded && { olderThan: newest?.name, behind: records.get(feed)?.latest?.at }),
          ...(reservations[0] ? { shared: { key: keyOf(reservations[0]), turn } } : { forward }),
        });
      }
      return reservations.map((reservation) => ({ op: 'reserve', feed: reservation.feed, reservation }));
    });
    return reservations;
  }

  /** A change of `match` gives a known file to another feed, which does not make it a new one. */
  private routeOf(feed: string, name: string): Reservation['forward'] {
    const to = this.firehosesFor(name);
    if (to.length === 0) return undefined;
    if (!this.feedsByName) {
      const byName = (this.feedsByName = new Map<string, string[]>());
      for (const [each, { files }] of this.journal.feeds)
        for (const known of files.keys()) byName.set(known, [...(byName.get(known) ?? []), each]);
    }
    return { to, knownTo: (this.feedsByName.get(name) ?? []).filter((each) => each !== feed) };
  }

  /** Servers give whole seconds, so a file that is uploaded later in this second must not look older. */
  private notInFuture(modifiedMs: number | undefined): number | undefined {
    return modifiedMs ? Math.min(modifiedMs, this.nowMs - (this.nowMs % 1_000)) : undefined;
  }

  /** Marks a declared feed's version as pending, for the workflow that transforms and loads it. */
  private async announce(reservation: Reservation, sha256: string): Promise<void> {
    const { feed, at, superseded, olderThan, allowDeletions, by } = reservation;
    if (!this.settingsOf(feed)) return;
    const pending: PendingVersion = { ...rawVersionOf(reservation, sha256), superseded, olderThan, allowDeletions, by };
    await this.store.putJson(`${pendingPrefix('feed', feed)}${at}.json`, pending);
  }

  /** Finishes the versions of one file in their turns. A sibling never overtakes one whose writer may still be at work. */
  private async recover(reservations: Reservation[]): Promise<void> {
    let isItsTurn = true;
    for (const reservation of reservations.toSorted((a, b) => (a.shared?.turn ?? 0) - (b.shared?.turn ?? 0))) {
      const { feed, at, recorded, reservedMs } = reservation;
      let sha256 = (await describeVersion(this.store, feed, keyOf(reservation)))?.sha256;
      if (!sha256 && !recorded && isItsTurn) sha256 = await this.copyFromSibling(reservation);
      isItsTurn &&= Boolean(sha256 ?? recorded);
      if (sha256 && !recorded) {
        const change: Change = { op: 'record', feed, reservation, sha256 };
        await this.announce(reservation, sha256);
        await this.journal.commit(() => [change]);
      }
      if (sha256) await settleLatest(this.store, this.journal, feed);
      if (Date.now() - reservedMs > WATCH_RESERVATION_MS) await this.journal.commit(() => [{ op: 'close', feed, at }]);
    }
  }

  /** Resolves to the hash, if the first sibling has its version. The partner may no longer have the file. */
  private async copyFromSibling(reservation: Reservation): Promise<string | undefined> {
    const { feed, shared } = reservation;
    const first = shared && (await describeVersion(this.store, feed, shared.key));
    if (first) await this.write(reservation, { sha256: first.sha256, content: this.bytesOf(shared.key) });
    return first?.sha256;
  }

  private bytesOf(key: string): ByteSource {
    return (start, end) => this.store.readRange(key, start, end);
  }
}

const keyOf = ({ feed, at, extension }: Reservation): string => rawKey(feed, at, extension);

function rawVersionOf(reservation: Reservation, sha256: string): RawVersion {
  const { feed, at, extension, name, size, modifiedMs, replayOf } = reservation;
  return { feed, at, extension, name, size, sha256, ...(modifiedMs && { modifiedMs }), ...(replayOf && { replayOf }) };
}
