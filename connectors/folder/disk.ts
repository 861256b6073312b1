import * as fs from 'node:fs';
import { dirname, join } from 'node:path';
import { QuaysideError } from '../../domain/failures.js';
import { readablePath } from '../../domain/remote-paths.js';
import type { RemoteAttributes, RemoteEntry } from '../contracts/place.js';
import { bytesOfName, nameOfBytes } from '../raw-names.js';
import { Fence, type Bounds } from './fence.js';
import { ignoring, MISSING, READ_PINNED, UNREACHABLE, withPin, type Pin } from './pin.js';

export interface DiskOptions {
  bounds: Bounds;
  /** A delivery's renames must outlast a power cut. A source's need not: at worst it reads the file again. */
  isOutput: boolean;
}

/** The next bytes of a file. Without a `descriptor` they are the last, and the file is closed. */
export interface Piece {
  bytes: Uint8Array<ArrayBuffer>;
  descriptor?: number;
}

/** What a copy keeps of its original. */
export interface Stamp extends RemoteAttributes {
  mode: number;
  modifiedMs: number;
}

export type Operation = Exclude<keyof Disk, 'perform'>;

const MOST_NAMES = 1_000_000;
const PIECE_BYTES = 2 << 20;
/** One sync at the end of a large file could take longer than the stall timeout. */
const SYNC_EVERY_BYTES = 32 << 20;

/** The operations on one directory. Each blocks, so they run in a thread of their own: see `DiskThread`. */
export class Disk {
  private readonly fence: Fence;
  private readonly reading = new Map<number, { opened: fs.BigIntStats; offset: number }>();
  private readonly unsynced = new Map<number, number>();

  constructor(
    private readonly options: DiskOptions,
    /** Shows that a long operation is alive. */
    private readonly onProgress: () => void,
  ) {
    this.fence = new Fence(options.bounds);
  }

  /** A refusal or a missing file counts only if the directory is still there afterwards. */
  perform(operation: Operation, path: string, rest: unknown[]): unknown {
    let value: unknown;
    this.fence.requireDirectory();
    try {
      return (value = Reflect.apply(this[operation], this, [this.fence.absolute(path), ...rest]));
    } finally {
      if (value === undefined) this.fence.requireDirectory();
    }
  }

  list(path: string): RemoteEntry[] | undefined {
    return ignoring(MISSING, () =>
      this.fence.enter(`${path}/`, ({ handle, real }) => {
        const names = fs.readdirSync(bytesOfName(handle), 'buffer').map(nameOfBytes);
        if (names.length > MOST_NAMES)
          throw new QuaysideError(
            'Unsupported',
            `${path} has more than ${MOST_NAMES} names. Move the old files elsewhere.`,
          );
        return names.flatMap((name) => {
          this.onProgress();
          const found = this.describe(path, name, bytesOfName(`${handle}/${name}`));
          // Quayside's own folders hold none of the partner's files, so leaving them out is no error.
          const isOwn = found?.kind === 'directory' && !found.isLink && this.fence.variableAround(join(real, name));
          return found && !isOwn ? { name, ...found } : [];
        });
      }),
    );
  }

  stat(path: string): RemoteAttributes | undefined {
    if (path === this.options.bounds.directory) return attributesOf(fs.statSync(path, { bigint: true }));
    return ignoring(MISSING, () => this.fence.atName(path, (name) => this.describe(path, '', name)));
  }

  realPath(path: string): string | undefined {
    return ignoring(UNREACHABLE, () =>
      withPin(path, ({ real }) => (this.fence.faultOf(path, real) ? undefined : real)),
    );
  }

  stampOf(path: string): Stamp {
    const stats = this.fence.enter(path, ({ handle }) => fs.statSync(bytesOfName(handle), { bigint: true }));
    return { ...attributesOf(stats), mode: Number(stats.mode) & 0o666 };
  }

  /** Opens a file that is as `listed`, and reads its first piece. */
  read(path: string, listed: RemoteAttributes, offset: number): Piece {
    const descriptor = ignoring(MISSING, () =>
      this.fence.enter(path, ({ handle }) => {
        const stats = fs.statSync(bytesOfName(handle), { bigint: true });
        this.fence.requireNoSecret(path, stats);
        if (!stats.isFile()) throw notSteady(path, 'is no longer a file');
        return fs.openSync(bytesOfName(handle), READ_PINNED);
      }),
    );
    if (descriptor === undefined) throw notSteady(path, 'was removed before it could be read');
    const opened = fs.fstatSync(descriptor, { bigint: true });
    const { size, modifiedMs } = attributesOf(opened);
    if (size !== listed.size || modifiedMs !== listed.modifiedMs) {
      fs.closeSync(descriptor);
      throw notSteady(path, 'changed after it was listed');
    }
    this.reading.set(descriptor, { opened, offset });
    return this.readMore(path, descriptor);
  }

  /** `spare` is the memory of an earlier piece. */
  readMore(path: string, descriptor: number, spare?: Uint8Array<ArrayBuffer>): Piece {
    const file = this.reading.get(descriptor)!;
    const { opened } = file;
    const length = Math.max(0, Math.min(PIECE_BYTES, Number(opened.size) - file.offset));
    const memory = spare ? new Uint8Array(spare.buffer, 0, length) : Buffer.allocUnsafeSlow(length);
    let isMore = false;
    try {
      const bytes = memory.subarray(0, fs.readSync(descriptor, memory, 0, length, file.offset));
      file.offset += bytes.length;
      isMore = bytes.length > 0 && file.offset < opened.size;
      if (isMore) return { bytes, descriptor };
      // A writer can set the modification time back, but not the change time.
      const { size, mtimeNs, ctimeNs } = fs.fstatSync(descriptor, { bigint: true });
      if (file.offset < size || size !== opened.size || mtimeNs !== opened.mtimeNs || ctimeNs !== opened.ctimeNs)
        throw notSteady(path, 'changed while it was read');
      return { bytes };
    } finally {
      if (!isMore) this.abandon(path, descriptor);
    }
  }

  /** Whatever has the name is removed and never opened, because it may be a link, a FIFO or another file's second name. */
  create(path: string, mode = 0o666): number {
    return this.fence.atName(path, (name) => {
      ignoring(MISSING, () => fs.unlinkSync(name));
      const descriptor = fs.openSync(name, 'wx', mode);
      this.unsynced.set(descriptor, 0);
      return descriptor;
    });
  }

  write(_path: string, descriptor: number, bytes: Uint8Array): void {
    fs.writeFileSync(descriptor, bytes);
    const unsynced = this.unsynced.get(descriptor)! + bytes.length;
    if (unsynced >= SYNC_EVERY_BYTES) fs.fdatasyncSync(descriptor);
    this.unsynced.set(descriptor, unsynced % SYNC_EVERY_BYTES);
  }

  /** Closes a written file, once its bytes and its name are on the disk. */
  finish(path: string, descriptor: number, stamp?: Stamp): void {
    try {
      if (stamp)
        ignoring(['EPERM', 'ENOTSUP'], () => fs.futimesSync(descriptor, new Date(), new Date(stamp.modifiedMs)));
      fs.fsyncSync(descriptor);
    } finally {
      this.abandon(path, descriptor);
    }
    this.fence.atName(path, (_, folder) => syncFolder(folder));
  }

  /** Closes a file, unless it is closed already. */
  abandon(_path: string, descriptor: number): void {
    if (this.reading.delete(descriptor) || this.unsynced.delete(descriptor)) fs.closeSync(descriptor);
  }

  /**
   * Returns false if the two paths are on different file systems. Node has no rename that refuses a taken name, so this
   * looks just before. A link and an unlink would refuse it, but a crash between those two would deliver the file twice.
   */
  rename(from: string, to: string, { overwrite = false, sync = this.options.isOutput }): boolean {
    return this.fence.atName(from, (oldName) =>
      this.fence.atName(this.fence.absolute(to), (newName, folder) => {
        if (!overwrite && fs.lstatSync(newName, { throwIfNoEntry: false })) throw nameTaken(to);
        if (!ignoring(['EXDEV'], () => (fs.renameSync(oldName, newName), true))) return false;
        if (sync) syncFolder(folder);
        return true;
      }),
    );
  }

  remove(path: string): void {
    ignoring(MISSING, () => this.fence.atName(path, (name) => fs.unlinkSync(name)));
  }

  makeDirectories(path: string): void {
    const exists = () => ignoring(MISSING, () => fs.statSync(bytesOfName(path)))?.isDirectory();
    if (exists()) return;
    // The directory itself is never made.
    this.fence.requireDirectory();
    this.makeDirectories(dirname(path));
    this.fence.atName(path, (name, parent) => {
      try {
        fs.mkdirSync(name);
      } catch (error) {
        if (!exists()) throw error;
      }
      syncFolder(parent);
    });
  }

  /** A link that leads outside is shown without its target's size and time. Reading it then fails, and says why. */
  private describe(folder: string, name: string, entry: Buffer): Omit<RemoteEntry, 'name'> | undefined {
    const own = fs.lstatSync(entry, { bigint: true, throwIfNoEntry: false });
    if (!own?.isSymbolicLink()) return own && attributesOf(own);
    const path = join(folder, name);
    const link = { ...attributesOf(own), size: undefined };
    const target = ignoring(UNREACHABLE, () =>
      withPin(path, ({ handle, real }): RemoteAttributes => {
        const found = attributesOf(fs.statSync(bytesOfName(handle), { bigint: true }));
        return this.fence.faultOf(path, real)
          ? { ...link, kind: found.kind === 'directory' ? 'directory' : 'file' }
          : found;
      }),
    );
    return { ...(target ?? link), isLink: true };
  }
}

const attributesOf = (stats: fs.BigIntStats) => ({
  kind: stats.isFile() ? ('file' as const) : stats.isDirectory() ? ('directory' as const) : ('other' as const),
  size: Number(stats.size),
  modifiedMs: Number(stats.mtimeMs),
});

const notSteady = (path: string, what: string) => new QuaysideError('FileNotSteady', `${readablePath(path)} ${what}.`);

const nameTaken = (path: string) => new QuaysideError('FileRefused', `${readablePath(path)} exists already.`);

/** A folder that is write-only cannot be opened, and some network file systems cannot sync a folder. */
function syncFolder({ handle }: Pin): void {
  ignoring(['EACCES', 'EINVAL', 'ENOTSUP'], () => {
    const descriptor = fs.openSync(bytesOfName(`${handle}/`), 'r');
    try {
      fs.fsyncSync(descriptor);
    } finally {
      fs.closeSync(descriptor);
    }
  });
}
