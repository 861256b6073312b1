import pLimit from 'p-limit';
import { pendingPrefix, rawKey, type Timestamp } from '../../domain/layout.js';
import { extensionOf } from '../../domain/remote-paths.js';
import type { Store } from '../../platform/store/store.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, undeclaredFeed } from '../sources/source-feeds.js';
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
  /** It must not become `latest`. A file that is no replay may also be late by the feed's `order`. */
  isLate?: boolean;
  /** How many more versions this run may add to the feed. One second before the run's start is left free for each. */
  followedBy?: number;
}

/** After this long, a reservation's writer is surely dead, and can no longer overwrite `latest`. */
const WATCH_RESERVATION_MS = 60 * 60_000;
/** Every run reads the journal, so a partner whose names never repeat must not make it grow for ever. */
const MOST_GONE_FILES = 100_000;

/**
 * Writes one source's `raw/` stage. A version's timestamp is reserved in the journal before its object is written, so
 * no two writers share a key, and whatever a crash interrupts is found and finished by the next `open`.
 */
export class RawHistory {
  readonly journal: SourceJournal;
  private readonly write: ReturnType<typeof versionWriter>;

  private constructor(
    private readonly store: Store,
    private readonly source: Source,
    private readonly nowMs: number,
  ) {
    this.journal = new SourceJournal(store, source.name);
    this.write = versionWriter(store);
  }

  /** A run's last version of a feed takes the time `nowMs`, or the first second after the one before it. */
  static async open(store: Store, source: Source, nowMs = Date.now()): Promise<RawHistory> {
    const history = new RawHistory(store, source, nowMs);
    await history.journal.refresh();
    const interrupted = [...history.journal.feeds.values()].flatMap(({ open }) => open);
    await pLimit(16).map(interrupted, (reservation) => history.recover(reservation));
    // A restore may have brought back a `latest` of an earlier extension.
    const renamed = [...history.journal.feeds].filter(([, { extensions }]) => extensions.length > 1);
    await pLimit(16).map(renamed, ([feed, { latest }]) => settleLatest(store, history.journal, feed, latest));
    return history;
  }

  lastRecorded(feed: string, name: string): FileRecord | undefined {
    return this.journal.feeds.get(feed)?.files.get(name);
  }

  /** Whether an unchanged file was uploaded again after another file, and so should become the newest again. */
  isSentAgain(feed: string, name: string, modifiedMs: number | undefined): boolean {
    const newest = newestFile(this.journal.feeds.get(feed));
    const knownMs = this.lastRecorded(feed, name)?.modifiedMs;
    if (!newest || newest.name === name || !modifiedMs || !knownMs || modifiedMs === knownMs) return false;
    return !isOlder({ name, modifiedMs: this.notInFuture(modifiedMs) }, newest, this.settingsOf(feed));
  }

  /** Adds the file as its feed's next version, changed or not. Files of one feed go one after another. */
  async record(file: IncomingFile): Promise<RawVersion> {
    const reservation = await this.reserve(file);
    const { feed, at } = reservation;
    await this.write(reservation, file);
    const sha256 = await file.sha256;
    await this.announce(reservation, sha256);
    if (!reservation.superseded) await settleLatest(this.store, this.journal, feed, reservation);
    await this.journal.commit(() => [
      { op: 'record', feed, reservation, sha256 },
      { op: 'close', feed, at },
    ]);
    return rawVersionOf(reservation, sha256);
  }

  /** Notes the remote time and tag of a file that is both recorded and on disk. Only then may a later run skip it. */
  async noteFetched(
    feed: string,
    name: string,
    { modifiedMs, tag }: Pick<FileRecord, 'modifiedMs' | 'tag'>,
    isWatched = false,
  ): Promise<void> {
    const last = this.lastRecorded(feed, name);
    const unchangedSinceMs = isWatched ? Date.now() : undefined;
    const isNoted = last?.modifiedMs === modifiedMs && last?.tag === tag;
    if (!isNoted || last?.goneSinceMs || (isWatched && !last?.unchangedSinceMs))
      await this.journal.commit(() => [{ op: 'seen', feed, name, modifiedMs, tag, unchangedSinceMs }]);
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

  private async reserve(file: IncomingFile): Promise<Reservation> {
    const { feed, name, size, content, allowDeletions = false, isLate = false, followedBy = 0 } = file;
    const isReplay = 'replayOf' in content;
    const original = isReplay ? await describeVersion(this.store, feed, content.replayOf) : undefined;
    const settings = this.settingsOf(feed);
    const reservation: Reservation = {
      feed,
      at: '',
      extension: extensionOf(name),
      name,
      size,
      modifiedMs: this.notInFuture(file.modifiedMs ?? original?.modifiedMs),
      replayOf: original?.replayOf ?? original?.at,
      superseded: false,
      allowDeletions,
      isReplay,
      reservedMs: Date.now(),
      runMs: this.nowMs,
    };
    await this.journal.commit((feeds, nextTimestamp) => {
      reservation.at = nextTimestamp(feed, this.nowMs - followedBy * 1_000);
      const newest = newestFile(feeds.get(feed));
      reservation.superseded = isLate || (!isReplay && newest !== undefined && isOlder(reservation, newest, settings));
      reservation.olderThan = reservation.superseded ? newest?.name : undefined;
      reservation.behind = reservation.superseded ? feeds.get(feed)?.latest?.at : undefined;
      return [{ op: 'reserve', feed, reservation }];
    });
    return reservation;
  }

  /** Servers give whole seconds, so a file that is uploaded later in this second must not look older. */
  private notInFuture(modifiedMs: number | undefined): number | undefined {
    return modifiedMs ? Math.min(modifiedMs, this.nowMs - (this.nowMs % 1_000)) : undefined;
  }

  /** Marks a declared feed's version as pending, for the workflow that transforms and loads it. */
  private async announce(reservation: Reservation, sha256: string): Promise<void> {
    const { feed, at, superseded, olderThan, allowDeletions } = reservation;
    if (!this.settingsOf(feed)) return;
    const pending: PendingVersion = { ...rawVersionOf(reservation, sha256), superseded, olderThan, allowDeletions };
    await this.store.putJson(`${pendingPrefix('feed', feed)}${at}.json`, pending);
  }

  private async recover(reservation: Reservation): Promise<void> {
    const { feed, at, extension, recorded, reservedMs } = reservation;
    const version = await describeVersion(this.store, feed, rawKey(feed, at, extension));
    if (version && !recorded) {
      await this.announce(reservation, version.sha256);
      await this.journal.commit(() => [{ op: 'record', feed, reservation, sha256: version.sha256 }]);
    }
    if (version) await settleLatest(this.store, this.journal, feed);
    if (Date.now() - reservedMs > WATCH_RESERVATION_MS) await this.journal.commit(() => [{ op: 'close', feed, at }]);
  }

  private settingsOf(feed: string) {
    return declaredFeeds(this.source).find(({ name }) => name === feed)?.settings;
  }
}

function rawVersionOf(reservation: Reservation, sha256: string): RawVersion {
  const { feed, at, extension, name, size, modifiedMs, replayOf } = reservation;
  return { feed, at, extension, name, size, sha256, ...(modifiedMs && { modifiedMs }), ...(replayOf && { replayOf }) };
}
