import pLimit from 'p-limit';
import type { DownloadSink, SftpSession } from '../../adapters/sftp/session-types.js';
import { isFailure } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import {
  chooseFiles,
  isKnownUnchanged,
  spentDoneFiles,
  type ListedFile,
  type WantedFile,
} from '../../domain/pull/choose-files.js';
import { joinRemote } from '../../domain/pull/directories.js';
import { formatBytes } from '../../domain/quantities.js';
import type { SftpSettings } from '../../domain/schemas/source.js';
import { afterFetch } from './after-fetch.js';
import { countFile, type AttemptContext } from './attempt-context.js';
import { inFeedOrder } from './in-feed-order.js';
import { listSource, type SourceListing } from './list-source.js';
import type { LocalCopies } from './local-copies.js';
import { Receiver } from './receiver.js';
import { continuationOf, keepPart, openSpool } from './resume.js';
import { steadyCheck } from './steady-check.js';
import { Troubles } from './troubles.js';

/** Enough to fill a long link with small files, and few enough to hold open while the store is away. */
const FILES_AT_ONCE = 384;

/** Brings home the wanted files of one listing. */
export class DirectoryFetch {
  private readonly listedMs = Date.now();
  private readonly receiver: Receiver;
  private readonly troubles: Troubles;
  private readonly isStillThereAndSteady: (file: ListedFile) => Promise<boolean>;
  private readonly clearRemote: (file: ListedFile) => Promise<boolean>;
  private readonly cleared = new Set<string>();
  private downloaded = 0;

  constructor(
    private readonly context: AttemptContext,
    private readonly sftp: SftpSettings,
    private readonly session: SftpSession,
    private readonly listing: SourceListing,
    private readonly copies: LocalCopies,
  ) {
    const { source, signal } = context;
    this.receiver = new Receiver(context, copies, sftp.after !== 'keep');
    this.troubles = new Troubles([...listing.unreadable]);
    this.isStillThereAndSteady = steadyCheck(sftp, this.listedMs, () => listSource(session, source, sftp), signal);
    this.clearRemote = afterFetch(session, sftp, listing.directory);
  }

  async run(): Promise<void> {
    const { sftp, listing, troubles } = this;
    const { source, history, log, summary, signal } = this.context;
    const { ready, notReady } = chooseFiles(source, sftp, listing.files, this.listedMs);
    summary.notReady = notReady.length;
    const missing: WantedFile[] = [];
    for (const file of ready) if (!(await this.isAlreadyHere(file))) missing.push(file);

    await this.fetchAll(missing);
    signal.throwIfAborted();
    if (troubles.fatal) throw troubles.fatal;

    await pLimit(64).map(spentDoneFiles(sftp, listing.files, [...ready, ...notReady], this.cleared), (done) =>
      this.clearRemote(done).catch((error: unknown) => troubles.note(done.path, error)),
    );
    if (listing.unreadable.length === 0) await history.noteListing((name) => listing.files.has(name));
    await history.ledger.checkpoint();
    for (const { path, reason } of troubles.unreadable) log.warn(`${path}: ${reason}`);
    if (troubles.unsteady) throw troubles.unsteady;
    summary.unreadable = troubles.describeUnreadable(summary);
  }

  /** Finished by an earlier attempt of this run, or skipped by `incremental`. */
  private async isAlreadyHere(file: WantedFile): Promise<boolean> {
    const { history, attempt, summary } = this.context;
    const last = history.lastRecorded(file.feed, file.path);
    if (!last || !isKnownUnchanged(this.sftp, file, last)) return false;
    if (attempt.attempt > 1 && ((await this.copies.writtenMs(file.path)) ?? 0) >= attempt.startedMs) {
      countFile(summary, last.size, last.at >= timestampOf(attempt.startedMs));
      return true;
    }
    if (this.sftp.incremental) summary.skipped++;
    return this.sftp.incremental;
  }

  /** Files download side by side, but those of one feed are recorded in order. */
  private fetchAll(files: WantedFile[]): Promise<void> {
    const bytes = files.reduce((sum, { size = 0 }) => sum + size, 0);
    Object.assign(this.context.progress, { totalFiles: files.length, totalBytes: bytes });
    this.session.expect({ files: files.length, bytes });
    // A read-once mailbox will not serve a file again. So each is recorded before the next is asked for, and whatever
    // became of the one before.
    const isReadOnce = this.sftp.transfer === 'cautious';
    return inFeedOrder(files, isReadOnce ? 1 : FILES_AT_ONCE, (file, turn) =>
      this.fetch(file, isReadOnce ? undefined : turn).catch((error: unknown) => this.troubles.note(file.path, error)),
    );
  }

  private async fetch(file: WantedFile, turn: Promise<void> | undefined): Promise<void> {
    const { log, attempt, progress } = this.context;
    if (!(await this.isStillThereAndSteady(file))) return;
    if (this.troubles.fatal) throw this.troubles.fatal;
    const spool = await openSpool(this.copies, attempt, file);
    try {
      const { fromOffset, sink } = await continuationOf(spool, file);
      if (fromOffset > 0) log.info(`${file.path}: resuming at ${formatBytes(spool.size)}`);
      progress.bytes += fromOffset;
      await this.receiver.receive(file, spool, () => this.download(file, sink, fromOffset), turn);
    } catch (error) {
      if (isFailure(error, 'NetworkError') || isFailure(error, 'Stalled'))
        await keepPart(this.copies, attempt, file, spool);
      throw error;
    } finally {
      await spool.close();
    }
    if (this.sftp.after === 'keep') return;
    if (await this.clearRemote(file)) this.cleared.add(file.path);
    else log.warn(`${file.path}: left on the server, as it may not be the file that was fetched`);
  }

  /** After the last download the partner is let go, however long the store may yet take. */
  private async download(file: WantedFile, sink: DownloadSink, fromOffset: number): Promise<void> {
    const { progress } = this.context;
    const counting: DownloadSink = (chunks) => {
      for (const chunk of chunks) progress.bytes += chunk.length;
      return sink(chunks);
    };
    const path = joinRemote(this.listing.directory, file.path);
    await this.session.download(path, { ...file, kind: 'file' }, counting, fromOffset);
    if (++this.downloaded === progress.totalFiles && this.sftp.after === 'keep') void this.session.close();
  }
}
