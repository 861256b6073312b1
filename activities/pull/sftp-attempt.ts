import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { openSession } from '../../adapters/sftp/open-session.js';
import type { DownloadSink, SftpSession } from '../../adapters/sftp/session-types.js';
import { storedPins } from '../../adapters/store/host-key-pins.js';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import {
  chooseFiles,
  doneFileOf,
  isKnownUnchanged,
  isSameFile,
  steadyPeriodMs,
  type ListedFile,
  type WantedFile,
} from '../../domain/pull/choose-files.js';
import { joinRemote } from '../../domain/pull/directories.js';
import { counted, formatBytes } from '../../domain/quantities.js';
import { redact } from '../../domain/redaction.js';
import type { SftpSettings } from '../../domain/schemas/source.js';
import { afterFetch } from './after-fetch.js';
import type { AttemptContext } from './attempt-context.js';
import { listSource, type SourceListing, type Unreadable } from './list-source.js';
import { LocalCopies } from './local-copies.js';
import { logIn } from './log-in.js';
import { Receiver } from './receiver.js';
import { continuationOf, keepPart, openSpool } from './resume.js';

/** Enough to fill a long link with small files, and few enough to hold open while the store is away. */
const FILES_AT_ONCE = 384;
const NAMED_AT_MOST = 20;

/** Connects, lists, fetches and records. The session is closed on every path. */
export async function pullOverSftp(context: AttemptContext, sftp: SftpSettings): Promise<void> {
  const { store, settings, source, attempt, signal, trace } = context;
  const afterStall = attempt.previousFailure?.type === 'Stalled';
  const { host, port, username, password, private_key, jump } = sftp;
  const session = await logIn(context, host, [port, username, password, private_key, jump], () =>
    openSession(sftp, { pins: storedPins(store), signal, afterStall, trace }),
  );
  try {
    const listing = await listSource(session, source, sftp);
    context.summary.directory = listing.directory;
    await LocalCopies.use(settings.inputsDir, source, (copies) =>
      new DirectoryFetch(context, sftp, session, listing, copies).run(),
    );
  } finally {
    await session.close();
  }
}

class DirectoryFetch {
  private readonly listedMs = Date.now();
  private readonly receiver: Receiver;
  private readonly clearRemote: (file: ListedFile) => Promise<boolean>;
  private readonly unreadable: Unreadable[];
  private readonly cleared = new Set<string>();
  private downloaded = 0;
  private secondLook: Promise<SourceListing> | undefined;
  /** The first failure that ends the attempt. Files under way finish if they can, and no others start. */
  private fatal: unknown;
  private unsteady: unknown;

  constructor(
    private readonly context: AttemptContext,
    private readonly sftp: SftpSettings,
    private readonly session: SftpSession,
    private readonly listing: SourceListing,
    private readonly copies: LocalCopies,
  ) {
    this.receiver = new Receiver(context.store, context.history, copies, sftp.after !== 'keep');
    this.clearRemote = afterFetch(session, sftp, listing.directory);
    this.unreadable = [...listing.unreadable];
  }

  async run(): Promise<void> {
    const { source, history, progress, summary, signal } = this.context;
    const { ready, notReady } = chooseFiles(source, this.sftp, this.listing.files, this.listedMs);
    summary.notReady = notReady.length;
    const files: WantedFile[] = [];
    for (const file of ready) if (!(await this.isAlreadyHere(file))) files.push(file);
    progress.totalFiles = files.length;
    progress.totalBytes = files.reduce((sum, { size = 0 }) => sum + size, 0);
    this.session.expect({ files: progress.totalFiles, bytes: progress.totalBytes });

    await this.fetchAll(files);
    signal.throwIfAborted();
    if (this.fatal) throw this.fatal;
    await this.clearDoneFiles([...ready, ...notReady]);
    if (this.listing.unreadable.length === 0) await history.noteListing((name) => this.listing.files.has(name));
    await history.ledger.checkpoint();
    for (const { path, reason } of this.unreadable) this.context.log.warn(`${path}: ${reason}`);
    if (this.unsteady) throw this.unsteady;
    if (this.unreadable.length > 0) summary.unreadable = this.describeUnreadable();
  }

  /** Finished by an earlier attempt of this run, or skipped by `incremental`. */
  private async isAlreadyHere(file: WantedFile): Promise<boolean> {
    const { history, attempt, summary } = this.context;
    const last = history.lastRecorded(file.feed, file.path);
    if (!last || !isKnownUnchanged(this.sftp, file, last)) return false;
    if (attempt.attempt > 1 && ((await this.copies.writtenMs(file.path)) ?? 0) >= attempt.startedMs) {
      this.count(last.size, last.at >= timestampOf(attempt.startedMs));
      return true;
    }
    if (this.sftp.incremental) summary.skipped++;
    return this.sftp.incremental;
  }

  /** Files download side by side, but those of one feed are recorded in order, each waiting for the one before. */
  private async fetchAll(files: WantedFile[]): Promise<void> {
    // A read-once mailbox will not serve a file again: each is recorded before the next is asked for.
    const limit = pLimit(this.sftp.transfer === 'cautious' ? 1 : FILES_AT_ONCE);
    const lastOfFeed = new Map<string, Promise<void>>();
    for (const file of files) {
      const before = lastOfFeed.get(file.feed);
      // For the same reason it is recorded whatever became of the one before.
      const turn = this.sftp.transfer === 'cautious' ? before?.catch(() => {}) : before;
      const fetched = limit(() => this.fetch(file, turn)).catch((error: unknown) => this.note(file, error));
      const finished = fetched.finally(() => turn);
      finished.catch(() => {});
      lastOfFeed.set(file.feed, finished);
      fetched.catch(() => {});
    }
    await Promise.allSettled(lastOfFeed.values());
  }

  private async fetch(file: WantedFile, turn: Promise<void> | undefined): Promise<void> {
    const { log, attempt, progress } = this.context;
    if (!(await this.isStillThereAndSteady(file))) return;
    if (this.fatal) throw this.fatal;
    const spool = await openSpool(this.copies, attempt, file);
    try {
      const { fromOffset, sink } = await continuationOf(spool, file);
      if (fromOffset > 0) log.info(`${file.path}: resuming at ${formatBytes(spool.size)}`);
      progress.bytes += fromOffset;
      const counting = (chunks: Buffer[]) => {
        for (const chunk of chunks) progress.bytes += chunk.length;
        return sink(chunks);
      };
      const download = () => this.download(file, counting, fromOffset);
      const isNew = await this.receiver.receive(file, spool, download, turn);
      log.info(`${file.path}: ${formatBytes(spool.size)}, ${isNew ? 'new version' : 'unchanged'}`);
      this.count(spool.size, isNew);
      progress.files++;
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
    await this.session.download(
      joinRemote(this.listing.directory, file.path),
      { ...file, kind: 'file' },
      sink,
      fromOffset,
    );
    if (++this.downloaded === this.context.progress.totalFiles && this.sftp.after === 'keep') void this.session.close();
  }

  /** Looks by a second listing, which one request for all files pays for, and which read-once mailboxes allow. */
  private async isStillThereAndSteady(file: WantedFile): Promise<boolean> {
    const { source, signal } = this.context;
    const periodMs = steadyPeriodMs(this.sftp, file, this.listedMs);
    if (periodMs === 0) return true;
    this.secondLook ??= sleep(Math.max(0, this.listedMs + periodMs - Date.now()), undefined, { signal }).then(() =>
      listSource(this.session, source, this.sftp),
    );
    const now = (await this.secondLook).files.get(file.path);
    if (now && !isSameFile(file, now)) throw new QuaysideError('FileNotSteady', `${file.path} is still being written.`);
    return now !== undefined;
  }

  /** Rethrows what should hold back the later files of the feed: a failure that the next attempt may overcome. */
  private note(file: WantedFile, error: unknown): void {
    const { type, message } = failureOf(error);
    if (type === 'FileRefused' || type === 'BadData') {
      this.unreadable.push({ path: file.path, reason: message });
      return;
    }
    if (type === 'FileNotSteady') this.unsteady ??= error;
    else this.fatal ??= error;
    throw error;
  }

  /** A done-file goes the way of its files, once all of them have gone. */
  private async clearDoneFiles(files: WantedFile[]): Promise<void> {
    const pattern = this.sftp.ready.done_file;
    if (!pattern) return;
    const spent = new Set([...this.cleared].map((path) => doneFileOf(pattern, path)));
    for (const { path } of files) if (!this.cleared.has(path)) spent.delete(doneFileOf(pattern, path));
    const doneFiles = [...spent].flatMap((path) => this.listing.files.get(path) ?? []);
    await pLimit(64).map(doneFiles, (done) =>
      this.clearRemote(done).catch((error: unknown) => this.note({ ...done, feed: '' }, error)),
    );
  }

  private count(bytes: number, isNew: boolean): void {
    const { summary } = this.context;
    summary.files++;
    summary.bytes += bytes;
    if (isNew) summary.versions++;
  }

  private describeUnreadable(): string {
    const { source, summary } = this.context;
    const named = this.unreadable.slice(0, NAMED_AT_MOST).map(({ path, reason }) => `${path}: ${reason.slice(0, 500)}`);
    const more = this.unreadable.length - named.length;
    const lines = [
      `${source.name}: ${counted(summary.files, 'file')} arrived, but there was trouble with ${this.unreadable.length}:`,
      ...named,
    ];
    return redact([...lines, ...(more > 0 ? [`and ${more} more, named in the log`] : [])].join('\n'));
  }
}
