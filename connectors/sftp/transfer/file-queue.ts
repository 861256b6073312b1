import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { isRefusal, STATUS } from '../wire/protocol.js';
import type { ChannelPool } from './channel-pool.js';
import { RemoteFile } from './remote-file.js';
import { KIB } from './tuning.js';

/** Small files are closed within this time. Large ones are few, and may take hours. */
const DRAIN = { looks: 100, everyMs: 50 };

const servers = new Map<string, ServerFiles>();

const MAX_OPEN_FILES = 512;
const MAX_LARGE_FILES = 8;
const UNKNOWN_SIZE_BYTES = 128 * KIB;

interface Turn {
  weight: number;
  /** After a failed open: the limit at the time, and how many files were open beside it. */
  failed?: { limit: number; beside: number };
  start: (alone: boolean) => void;
}

/** `window` tells how many bytes the file may have in flight just now. */
type Transfer<T> = (file: RemoteFile, window: () => number) => Promise<T>;

/** Queues files, shares the window of bytes in flight among them, and learns the server's limit on open files. */
export class FileQueue {
  private readonly retries: Turn[] = [];
  private readonly closing = new Map<string, Promise<unknown>>();
  private waiting: Turn[] = [];
  private nextWaiting = 0;
  private limit = MAX_OPEN_FILES;
  private running = 0;
  private weight = 0;
  /** Open, or closed without a reply yet. */
  private held = 0;
  private probing = false;
  private readonly server: ServerFiles;

  constructor(private readonly pool: ChannelPool) {
    this.server = ServerFiles.of(pool.address);
    pool.onGrowth = () => this.admit();
  }

  /** Opens the file in its turn, and closes it after `transfer` without waiting for the reply. */
  async run<T>(path: string, flags: number, size: number | undefined, transfer: Transfer<T>): Promise<T> {
    const { windowBytes } = this.pool.tuning;
    const weight = Math.ceil(Math.min(size || UNKNOWN_SIZE_BYTES, windowBytes / MAX_LARGE_FILES));
    const file = await this.open(path, flags, weight);
    try {
      return await transfer(file, () => weight && (windowBytes * weight) / this.weight);
    } finally {
      const closed = file
        .close()
        .catch(() => {})
        .then(() => {
          this.held--;
          this.server.closed();
          if (this.closing.get(path) === closed) this.closing.delete(path);
          if (!this.pool.tuning.inOrder) this.leave(weight);
          else this.admit();
        });
      this.closing.set(path, closed);
      if (this.pool.tuning.inOrder) this.leave(weight);
    }
  }

  /** Windows cannot rename or remove a file until our handle on it is closed. */
  async closed(path: string): Promise<void> {
    await this.closing.get(path);
  }

  /**
   * "Too many open files" has no status of its own, and may be a plain "permission denied". So a file that fails to open
   * beside others, of any session, is tried alone. If it then opens, the others were the reason, and this session keeps to
   * the number that it had open.
   */
  private async open(path: string, flags: number, weight: number): Promise<RemoteFile> {
    for (let failed: Turn['failed']; ;) {
      const alone = await new Promise<boolean>((start) => {
        (failed ? this.retries : this.waiting).push({ weight, failed, start });
        this.admit();
      });
      const { limit, server } = this;
      while (!alone && server.pause) await server.pause;
      const crowded = server.count > 0;
      const open = (): Promise<RemoteFile> => {
        server.count++;
        return RemoteFile.open(this.pool, path, flags).catch((error: unknown) => {
          server.closed();
          throw error;
        });
      };
      try {
        const file = await (alone ? server.alone(open) : open());
        this.held++;
        if (alone) this.limit = Math.max(1, Math.min(limit - 1, failed!.beside));
        return file;
      } catch (error) {
        const beside = this.held;
        const suspect = !alone && (crowded || server.count > 0 || this.running > 1) && mayBeOpenFileLimit(error);
        // Its retry must be in the queue before its place is given away.
        queueMicrotask(() => this.leave(weight));
        if (!suspect) throw error;
        failed = { limit, beside };
      } finally {
        if (alone) {
          this.probing = false;
          this.admit();
        }
      }
    }
  }

  private leave(weight: number): void {
    this.running--;
    this.weight -= weight;
    this.admit();
  }

  private admit(): void {
    const { filesPerChannel, windowBytes } = this.pool.tuning;
    const room = Math.min(this.limit, filesPerChannel * Math.max(1, this.pool.channels.length));
    while (!this.probing) {
      const turn = this.retries[0] ?? this.waiting[this.nextWaiting];
      if (!turn) break;
      const alone = turn.failed?.limit === this.limit;
      const fits = this.running < room && (this.running === 0 || this.weight + turn.weight <= windowBytes);
      if (alone ? this.running + this.held > 0 : !fits) break;
      if (!this.retries.shift()) this.dropFirstWaiting();
      this.running++;
      this.weight += turn.weight;
      this.probing = alone;
      turn.start(alone);
    }
  }

  /** `shift` copies a long array each time. */
  private dropFirstWaiting(): void {
    if (++this.nextWaiting * 2 < this.waiting.length) return;
    this.waiting = this.waiting.slice(this.nextWaiting);
    this.nextWaiting = 0;
  }
}

/** Counts the files that this process has open on one server, whose limit may hold over all of its sessions. */
class ServerFiles {
  /** Being opened, open, or closed without a reply yet. */
  count = 0;
  /** While it is set, no session opens a further file. */
  pause: Promise<unknown> | undefined;
  private readonly inTurn = pLimit(1);
  /** How many files were still open after the last `drain`. The next one does not wait for those. */
  private lasting = 0;

  static of(address: string): ServerFiles {
    const key = address.toLowerCase();
    if (!servers.has(key)) servers.set(key, new ServerFiles());
    return servers.get(key)!;
  }

  /** Runs `open` once the other sessions' files are closed, as far as they close soon. */
  alone<T>(open: () => Promise<T>): Promise<T> {
    return this.inTurn(() => {
      const opening = this.drain().then(open);
      this.pause = opening.catch(() => {}).then(() => (this.pause = undefined));
      return this.pause.then(() => opening);
    });
  }

  private async drain(): Promise<void> {
    for (let look = 0; look < DRAIN.looks && this.count > this.lasting; look++) await sleep(DRAIN.everyMs);
    this.lasting = this.count;
  }

  closed(): void {
    this.lasting = Math.min(this.lasting, --this.count);
  }
}

const mayBeOpenFileLimit = (error: unknown): boolean => isRefusal(error) && error.status !== STATUS.noSuchFile;
