import pLimit from 'p-limit';
import type { RawHistory } from '../../adapters/history/raw-history.js';
import type { Store } from '../../adapters/store/store.js';
import { allOf } from '../../domain/all-of.js';
import { QuaysideError } from '../../domain/failures.js';
import { rawKey } from '../../domain/layout.js';
import type { WantedFile } from '../../domain/pull/choose-files.js';
import type { LocalCopies } from './local-copies.js';
import type { Spool } from './spool.js';

/** From this size on, uploading while the file still downloads saves more than it costs. */
const LARGE_BYTES = 4 << 20;

/** Takes a download to its two homes, the local folder and the bucket, whichever protocol brings it. */
export class Receiver {
  private readonly streamedUploads = pLimit(8);

  constructor(
    private readonly store: Store,
    private readonly history: RawHistory,
    private readonly copies: LocalCopies,
    /** The remote file is about to be removed, so an unchanged one counts only if retention has left its version. */
    private readonly isOnlyCopy: boolean,
  ) {}

  /** Resolves to whether the file added a version. It is recorded after `turn`, and not at all if that rejects. */
  async receive(
    file: WantedFile,
    spool: Spool,
    download: () => Promise<unknown>,
    turn?: Promise<unknown>,
  ): Promise<boolean> {
    const hashed = spool.fill(download);
    const published = hashed.then(() => this.copies.publish(spool, file.path));
    const recorded = Promise.resolve(turn).then(() => this.record(file, spool, hashed));
    await allOf([hashed, recorded, published]);
    await this.history.noteFetched(file.feed, file.path, file.modifiedMs);
    return recorded;
  }

  private async record(file: WantedFile, spool: Spool, hashed: Promise<string>): Promise<boolean> {
    const { feed, path: name, size: listedSize = 0 } = file;
    const last = this.history.lastRecorded(feed, name);
    const stream = spool.bytes.bind(spool);

    // Another size means other content, so the upload need not wait for the hash.
    if (listedSize >= LARGE_BYTES && listedSize !== last?.size) {
      const sha256 = hashed.then((hash) =>
        spool.size === listedSize ? hash : Promise.reject(new QuaysideError('FileNotSteady', 'Another size.')),
      );
      sha256.catch(() => {});
      try {
        await spool.grownTo(1);
        await this.streamedUploads(() =>
          this.history.record({ feed, name, size: listedSize, sha256, content: stream }),
        );
        return true;
      } catch (error) {
        // A listed size is only a hint. If it was wrong, the file is recorded below, at its true size.
        await hashed;
        if (spool.size === listedSize) throw error;
      }
    }

    const sha256 = await hashed;
    if (
      last?.sha256 === sha256 &&
      (!this.isOnlyCopy || (await this.store.stat(rawKey(feed, last.at, last.extension))))
    ) {
      return false;
    }
    const { size, buffer } = spool;
    const record = () => this.history.record({ feed, name, size, sha256, content: buffer ?? stream });
    await (buffer ? record() : this.streamedUploads(record));
    return true;
  }
}
