import pLimit from 'p-limit';
import { allOf } from '../../domain/concurrency.js';
import { QuaysideError } from '../../domain/failures.js';
import { rawKey } from '../../domain/layout.js';
import { formatBytes } from '../../domain/text.js';
import { SMALL_OBJECT_BYTES } from '../../platform/store/bulk-writer.js';
import type { Fetched, IncomingFile } from '../history/raw-history.js';
import type { LentBytes } from '../history/version-writer.js';
import { countFile, type AttemptContext } from './attempt-context.js';
import { isProvablySameFile, type WantedFile } from './choose-files.js';
import { Gathering } from './gathering.js';
import type { LocalCopies } from './local-copies.js';
import type { StagedFile } from './staged-file.js';

type Arriving = WantedFile & Pick<IncomingFile, 'isLate'>;

/** From this size on, uploading while the file still downloads saves more than it costs. */
const LARGE_BYTES = 4 << 20;

/** Saves a download to the local folder and to the bucket, for any protocol. */
export class Receiver {
  private readonly uploads = pLimit(8);
  private readonly gathering = new Gathering();
  private readonly spareBuffers: Buffer[] = [];
  private readonly followers = new Map<WantedFile, number>();

  constructor(
    private readonly context: AttemptContext,
    private readonly copies: LocalCopies,
    /** The remote file is about to be removed, so an unchanged one counts only if retention has left its version. */
    private readonly isOnlyCopy: boolean,
    /** `after` needs to know for how long a file has been unchanged. */
    private readonly isWatching = false,
  ) {}

  /** Takes the files that are about to come, in order, so that their versions' times need not run ahead of the clock. */
  expect(files: WantedFile[]): void {
    const { history, announcer } = this.context;
    announcer.expect(files);
    const mayBeNew = new Map<string, number>();
    for (const file of files.toReversed()) {
      const later = mayBeNew.get(file.feed) ?? 0;
      if (later > 0) this.followers.set(file, later);
      if (
        !history.siblingsOf(file.feed).every((feed) => isProvablySameFile(file, history.lastRecorded(feed, file.path)))
      )
        mayBeNew.set(file.feed, later + 1);
    }
  }

  /** The file is recorded after `turn`, and not at all if that rejects. */
  async receive(
    file: Arriving,
    staged: StagedFile,
    download: () => Promise<unknown>,
    turn?: Promise<unknown>,
  ): Promise<void> {
    const { history, announcer, log, progress, summary } = this.context;
    const hashed = staged.fill(() => this.gathering.during(download));
    let fetched: Fetched | undefined;
    const published = hashed.then(async () => {
      await this.copies.publish(staged, file.path);
      const unchangedSinceMs = this.isWatching ? (file.unchangedSinceMs ?? Date.now()) : undefined;
      return (fetched = { modifiedMs: file.modifiedMs, tag: file.tag, unchangedSinceMs });
    });
    // The files of one feed are recorded one by one, so only its first has anything to gain from company.
    const isSmall = (file.size ?? 0) <= SMALL_OBJECT_BYTES;
    const due = turn ?? (isSmall ? hashed.then(() => this.gathering.join()) : Promise.resolve());
    const recorded = due.then(() => this.record(file, staged, hashed, () => fetched));
    await allOf([hashed, recorded, published]);
    await history.noteFetched(history.siblingsOf(file.feed), file.path, await published);
    const versions = await recorded;
    if (versions > 0) announcer.recorded();
    log.info(`${file.path}: ${formatBytes(staged.size)}, ${versions > 0 ? 'new version' : 'unchanged'}`);
    countFile(summary, staged.size, versions);
    progress.files++;
  }

  /** Resolves to the number of versions that the file added: one for each feed to which it is new. */
  private async record(
    file: Arriving,
    staged: StagedFile,
    hashed: Promise<string>,
    fetched: IncomingFile['fetched'],
  ): Promise<number> {
    const { history } = this.context;
    const { path: name, size: listedSize = 0, modifiedMs, isLate } = file;
    const facts = { name, modifiedMs, isLate, fetched, followedBy: this.followers.get(file) };
    const siblings = history.siblingsOf(file.feed);
    const stream = staged.bytes.bind(staged);

    // Another size means other content, so the upload need not wait for the hash.
    if (listedSize >= LARGE_BYTES && siblings.every((feed) => listedSize !== history.lastRecorded(feed, name)?.size)) {
      const sha256 = hashed.then((hash) =>
        staged.size === listedSize ? hash : Promise.reject(new QuaysideError('FileNotSteady', 'Another size.')),
      );
      sha256.catch(() => {});
      try {
        await staged.grownTo(1);
        await this.uploads(() => history.recordFor(siblings, { ...facts, size: listedSize, sha256, content: stream }));
        return siblings.length;
      } catch (error) {
        // A listed size is only a hint. If it was wrong, the file is recorded below, at its true size.
        await hashed;
        if (staged.size === listedSize) throw error;
      }
    }

    const sha256 = await hashed;
    const feeds: string[] = [];
    for (const feed of siblings) if (!(await this.isKnown(feed, file, sha256))) feeds.push(feed);
    if (feeds.length === 0) return 0;
    const { size } = staged;
    if (size < LARGE_BYTES)
      await history.recordFor(feeds, { ...facts, size, sha256, content: staged.buffer ?? this.lent(staged) });
    else await this.uploads(() => history.recordFor(feeds, { ...facts, size, sha256, content: stream }));
    return feeds.length;
  }

  private async isKnown(feed: string, { path, modifiedMs }: Arriving, sha256: string): Promise<boolean> {
    const { history, store } = this.context;
    const last = history.lastRecorded(feed, path);
    if (last?.sha256 !== sha256 || history.isSentAgain(feed, path, modifiedMs)) return false;
    // Under `append`, a second version would add the rows again.
    if (!this.isOnlyCopy || last.isInherited || history.settingsOf(feed)?.append) return true;
    return (await store.stat(rawKey(feed, last.at, last.extension))) !== undefined;
  }

  /** Reads the file once for both objects, and reuses the buffer for the next file to reduce garbage collection. */
  private lent(staged: StagedFile): LentBytes {
    return {
      lend: (use) =>
        this.uploads(async () => {
          const buffer = this.spareBuffers.pop() ?? Buffer.allocUnsafeSlow(LARGE_BYTES);
          await use(await staged.readInto(buffer));
          // Not after a failure, when a socket may still be sending it.
          this.spareBuffers.push(buffer);
        }),
    };
  }
}
