import pLimit from 'p-limit';
import type { DownloadSink, FileSelection, PlaceSession } from '../../connectors/contracts/place.js';
import { isFailure } from '../../domain/failures.js';
import { LEFT_BECAUSE, type Unmarked } from '../../domain/pull-run.js';
import { joinRemote } from '../../domain/remote-paths.js';
import { formatBytes } from '../../domain/text.js';
import { receivedMs } from '../history/source-journal.js';
import { unmatchedRules } from '../sources/forward-rules.js';
import { AfterFetch, type RemovalConditions } from './after-fetch.js';
import { countFile, type AttemptContext } from './attempt-context.js';
import {
  awaitedMarkerFinder,
  chooseFiles,
  doneFileMatcher,
  isKnownUnchanged,
  isProvablySameFile,
  leftAloneMatcher,
  offeredFiles,
  settlePeriodMs,
  skipsUnchanged,
  spentDoneFiles,
  type ListedFile,
  type WantedFile,
} from './choose-files.js';
import { FileFailures, isLasting } from './file-failures.js';
import { inFeedOrder } from './in-feed-order.js';
import { listSource, type SourceListing } from './list-source.js';
import { foldersOf, lostCopyFinder, type LocalCopies } from './local-copies.js';
import { Receiver } from './receiver.js';
import { settleFiles } from './settle-files.js';
import { continuationOf, savePartialDownload, openStagedFile } from './staged-file.js';
import { steadyCheck, removalConditions } from './steady-check.js';
import { Unrecorded } from './unrecorded.js';

/** Enough to saturate a high-latency link with small files, and few enough to hold open while the bucket is down. */
const FILES_AT_ONCE = 384;
/** The summary goes into the workflow's history. */
const MOST_UNMATCHED_NAMED = 10;

/** Downloads and records the wanted files of one listing. */
export class DirectoryFetch {
  private readonly listedMs = Date.now();
  private readonly receiver: Receiver;
  private readonly unrecorded: Unrecorded;
  private readonly failures: FileFailures;
  private readonly isStillThereAndSteady: (file: ListedFile) => Promise<boolean>;
  private readonly after: AfterFetch;
  private readonly clearingInTurn = pLimit(FILES_AT_ONCE);
  private readonly clearing: Promise<void>[] = [];
  private readonly cleared = new Set<string>();
  private readonly recovered = new Map<string, ListedFile>();
  private readonly lacksCopy: ReturnType<typeof lostCopyFinder>;
  private downloaded = 0;

  constructor(
    private readonly context: AttemptContext,
    private readonly selection: FileSelection,
    private readonly session: PlaceSession,
    private readonly listing: SourceListing,
    private readonly copies: LocalCopies,
  ) {
    const { source, signal, settings } = context;
    this.lacksCopy = lostCopyFinder(settings.inputsDir, source);
    const isRemoving = selection.after !== 'keep';
    this.receiver = new Receiver(context, copies, isRemoving, isRemoving && settlePeriodMs(selection) > 0);
    this.unrecorded = new Unrecorded(copies.folder);
    this.failures = new FileFailures([...listing.unreadable]);
    const listAgain = () => listSource(session, source, selection, async () => [listing.directory]);
    this.isStillThereAndSteady = steadyCheck(selection, this.listedMs, listAgain, signal);
    this.after = new AfterFetch(session, selection, listing.directory, copies);
  }

  async run(): Promise<void> {
    const { selection, listing, failures } = this;
    const { source, history, log, summary, signal } = this.context;
    await this.recordLeftovers();
    if (selection.after !== 'keep') for (const file of listing.displaced) await this.finishDisplaced(file);

    const { ready, notReady } = chooseFiles(source, selection, listing.files, this.listedMs);
    summary.notReady = notReady.length;
    const unmatched = source.forward ? this.noteUnmatched() : [];
    summary.unmarked = this.firstUnmarked(notReady);
    const { journal } = history;
    const { settled, settling, watches } = settleFiles(source, selection, ready, journal.feeds, this.listedMs);
    if (watches.length > 0) await journal.commit(() => watches);
    if (settling.length > 0) summary.settling = settling.length;
    for (const { path } of settling) log.info(`${path}: left for a later run ${LEFT_BECAUSE.recent}`);
    const missing: WantedFile[] = [];
    for (const file of settled) if (!(await this.isAlreadyHere(file))) missing.push(file);

    await this.fetchAll(missing);
    await Promise.all(this.clearing);
    signal.throwIfAborted();
    if (failures.fatal) throw failures.fatal;

    await pLimit(64).map(
      spentDoneFiles(selection, listing.files, [...ready, ...notReady, ...unmatched], this.cleared),
      (done) =>
        failures.clearing(done.path, this.after.clear(done)).catch((error: unknown) => failures.note(done.path, error)),
    );
    if (listing.unreadable.length === 0) await history.noteListing((name) => listing.files.has(name));
    await journal.checkpoint();
    for (const { path, reason } of failures.unreadable) log.warn(`${path}: ${reason}`);
    if (failures.unsteady) throw failures.unsteady;
    summary.unreadable = failures.describeUnreadable(summary);
  }

  /** Reports the rules that match no file. Returns the files that stay on the server because nothing matches them. */
  private noteUnmatched(): ListedFile[] {
    const { source, summary } = this.context;
    const offered = offeredFiles(this.selection, this.listing.files);
    const paths = offered.map(({ path }) => path);
    summary.unmatchedRules = unmatchedRules(source, paths);
    const isLeft = leftAloneMatcher(source, this.selection);
    const left = offered.filter(({ path }) => isLeft(path));
    if (left.length > 0)
      summary.unmatchedFiles = {
        count: left.length,
        paths: left.slice(0, MOST_UNMATCHED_NAMED).map(({ path }) => path),
      };
    return left;
  }

  /** A partner may clear away its old done-files. A file that was fetched before then waits for nothing. */
  private firstUnmarked(notReady: WantedFile[]): Unmarked | undefined {
    const markerOf = awaitedMarkerFinder(this.selection, this.listing.files);
    for (const file of notReady) {
      const isFetched = isProvablySameFile(file, this.context.history.lastRecorded(file.feed, file.path));
      const marker = !isFetched && markerOf(file);
      if (marker) return { path: file.path, marker };
    }
    return undefined;
  }

  /** Records the files that an earlier attempt downloaded from a read-once mailbox, but did not get into the bucket. */
  private async recordLeftovers(): Promise<void> {
    const { settings, source, history } = this.context;
    // `local_copy` may have changed since.
    for (const folder of Object.values(foldersOf(settings, source))) {
      await new Unrecorded(folder).recover(async ({ file, runMs }, staged) => {
        // Another worker may have brought a newer file of that name since.
        const last = history.lastRecorded(file.feed, file.path);
        const isLate = last !== undefined && receivedMs(last) > runMs;
        await this.receiver
          .receive({ ...file, isLate }, staged, () => Promise.resolve())
          .catch((error: unknown) => this.failures.note(file.path, error));
        this.recovered.set(file.path, file);
      });
    }
  }

  /** A newer file has taken this claimed file's name, so it cannot be renamed back. Nobody is still writing it. */
  private async finishDisplaced(claimed: ListedFile): Promise<void> {
    const { source, progress } = this.context;
    const { ready, notReady } = chooseFiles(source, this.selection, new Map([[claimed.path, claimed]]), this.listedMs);
    const file = ready[0] ?? notReady[0];
    // Any other file is left to the source that claimed it.
    if (!file && !doneFileMatcher(this.selection)(claimed.path)) return;
    if (file) progress.totalFiles++;
    try {
      const conditions = file && (await this.fetch(file));
      await this.after.clear(claimed, { sha256: conditions?.sha256 });
    } catch (error) {
      this.failures.note(claimed.path, error);
    }
  }

  /** Finished by an earlier attempt of this run, or skipped as unchanged. */
  private async isAlreadyHere(file: WantedFile): Promise<boolean> {
    const { source, history, attempt, summary } = this.context;
    const records = history.siblingsOf(file.feed).map((feed) => history.lastRecorded(feed, file.path));
    const [last] = records;
    if (!last || !isKnownUnchanged(this.selection, file, records)) return false;
    if (isProvablySameFile(file, this.recovered.get(file.path))) return true;
    const isRetry = attempt.attempt > 1;
    const hasNoCopies = source.local_copy === false;
    if (isRetry) {
      const versions = records.filter((each) => each && receivedMs(each) >= attempt.startedMs).length;
      if (hasNoCopies ? versions > 0 : ((await this.copies.writtenMs(file.path)) ?? 0) >= attempt.startedMs) {
        countFile(summary, last.size, versions);
        return true;
      }
    }
    // With no copy to show how far it came, a retry would start over, and on a bad link never reach the end.
    const isSkipped =
      (isRetry && hasNoCopies) || skipsUnchanged(this.selection, file, () => this.lacksCopy(file.path, last));
    if (isSkipped) summary.skipped++;
    return isSkipped;
  }

  /** Files download in parallel, but those of one feed are recorded in order. */
  private fetchAll(files: WantedFile[]): Promise<void> {
    const { progress } = this.context;
    const bytes = files.reduce((sum, { size = 0 }) => sum + size, 0);
    progress.totalFiles += files.length;
    progress.totalBytes += bytes;
    this.session.expect({ files: files.length, bytes });
    this.receiver.expect(files);
    // A read-once mailbox will not serve a file again. So each file is recorded before the next is requested, even if
    // the previous file failed.
    return inFeedOrder(files, this.selection.isReadOnce ? 1 : FILES_AT_ONCE, (file, turn) =>
      this.fetchAndClear(file, this.selection.isReadOnce ? undefined : turn).catch((error: unknown) =>
        this.failures.note(file.path, error),
      ),
    );
  }

  /** The feed's next file does not wait for the round trips that clear this one. */
  private async fetchAndClear(file: WantedFile, turn: Promise<void> | undefined): Promise<void> {
    if (!(await this.isStillThereAndSteady(file))) return;
    const conditions = await this.fetch(file, turn);
    if (!conditions) return;
    if (this.selection.isReadOnce) return this.clear(file, conditions);
    const cleared = this.clearingInTurn(() => this.clear(file, conditions));
    this.clearing.push(cleared.catch((error: unknown) => this.failures.note(file.path, error)).catch(() => {}));
  }

  /** Resolves to the conditions under which `after` may act on the file, if it is set. */
  private async fetch(file: WantedFile, turn?: Promise<void>): Promise<RemovalConditions | undefined> {
    const { log, attempt, progress } = this.context;
    if (this.failures.fatal) throw this.failures.fatal;
    const unrecordedPath =
      this.selection.isReadOnce && (await this.unrecorded.expect({ file, runMs: attempt.startedMs }));
    const staged = await openStagedFile(this.copies, attempt, file);
    let isStillUnrecorded = false;
    try {
      const { fromOffset, sink } = await continuationOf(staged, file);
      if (fromOffset > 0) log.info(`${file.path}: resuming at ${formatBytes(staged.size)}`);
      progress.bytes += fromOffset;
      const download = async () => {
        await this.download(file, sink, fromOffset);
        if (unrecordedPath) await staged.preserveAs(unrecordedPath);
      };
      await this.receiver.receive(file, staged, download, turn);
      return this.selection.after === 'keep'
        ? undefined
        : await removalConditions(this.context, this.selection, file, staged, this.listedMs);
    } catch (error) {
      isStillUnrecorded = staged.isPreserved && !isLasting(error);
      if (!isStillUnrecorded && (isFailure(error, 'NetworkError') || isFailure(error, 'Stalled')))
        await savePartialDownload(this.copies, attempt, file, staged);
      throw error;
    } finally {
      await staged.close();
      if (unrecordedPath && !isStillUnrecorded) await this.unrecorded.release(unrecordedPath);
    }
  }

  private async clear(file: WantedFile, conditions: RemovalConditions): Promise<void> {
    const { log, summary } = this.context;
    const reason = await this.failures.clearing(file.path, this.after.clear(file, conditions));
    if (!reason) return void this.cleared.add(file.path);
    log.info(`${file.path}: left on the server ${LEFT_BECAUSE[reason]}`);
    const counts = (summary.leftOnServer ??= {});
    counts[reason] = (counts[reason] ?? 0) + 1;
  }

  /**
   * Closes the session after the last download, even if uploads to the bucket still run. A read-once mailbox stays
   * connected, because it counts a file as served only once the file is closed.
   */
  private async download(file: WantedFile, sink: DownloadSink, fromOffset: number): Promise<void> {
    const { progress } = this.context;
    const counting: DownloadSink = (chunks) => {
      for (const chunk of chunks) progress.bytes += chunk.length;
      return sink(chunks);
    };
    const path = joinRemote(this.listing.directory, file.remotePath ?? file.path);
    await this.session.download(path, { ...file, kind: 'file' }, counting, fromOffset);
    if (++this.downloaded === progress.totalFiles && this.selection.after === 'keep' && !this.selection.isReadOnce)
      void this.session.close();
  }
}
