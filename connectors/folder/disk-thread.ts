import { Worker } from 'node:worker_threads';
import { QuaysideError } from '../../domain/failures.js';
import type { SessionOptions } from '../contracts/place.js';
import { StallWatch } from '../stall-watch.js';
import type { Disk, DiskOptions, Operation } from './disk.js';
import type { Reply, ThreadData } from './serve-disk.js';

const ADVICE = 'Check its mount, or raise stall_timeout if it is only slow.';

/** The threads that were told to end while they waited for the disk, and have not ended yet. */
const leftBehind = new Set<{ directory: string; sinceMs: number }>();

/**
 * Runs one session's calls to the disk. A call to a hung mount cannot be interrupted. In Node's shared pool a few such calls
 * would stop all file access, name look-ups and compression in the process. Here they hold only this thread.
 */
export class DiskThread {
  private readonly worker: Worker;
  private readonly waiting: { resolve: (value: unknown) => void; reject: (reason: unknown) => void }[] = [];
  private readonly cleanUp: () => void;
  private isOnline = false;
  private ended: { reason: unknown; exited: Promise<unknown> } | undefined;

  constructor(
    private readonly options: DiskOptions,
    stallMs: number,
    { signal, onProgress }: Pick<SessionOptions, 'signal' | 'onProgress'>,
  ) {
    const { directory } = options.bounds;
    signal?.throwIfAborted();
    // Each retry would otherwise lose one more thread.
    if ([...leftBehind].some((thread) => thread.directory === directory && thread.sinceMs <= Date.now() - stallMs))
      throw new QuaysideError('Stalled', `${directory} has still not answered an earlier request. Check its mount.`);

    const progress = new Int32Array(new SharedArrayBuffer(4));
    const workerData: ThreadData = { ...options, progress };
    this.worker = new Worker(new URL('serve-disk.js', import.meta.url), { workerData })
      .on('error', (error) => void this.end(error))
      .on('online', () => (this.isOnline = true))
      .on('message', ({ value, failure }: Reply) => {
        onProgress?.();
        const caller = this.waiting.shift();
        if (failure) caller?.reject(new QuaysideError(failure.type, failure.message));
        else caller?.resolve(value);
      });

    const watch = new StallWatch(directory, stallMs, ADVICE);
    const isWaiting = () => {
      if (Atomics.exchange(progress, 0, 0) > 0) watch.heard();
      return this.isOnline && this.waiting.length > 0;
    };
    const stopWatching = watch.watch(isWaiting, (error) => void this.end(error, Date.now() - stallMs));
    const abort = () => void this.end(signal?.reason);
    signal?.addEventListener('abort', abort);
    this.cleanUp = () => {
      stopWatching();
      signal?.removeEventListener('abort', abort);
    };
  }

  /** The memory in `handOver` moves to the thread. */
  call<Name extends Operation>(
    operation: Name,
    args: Parameters<Disk[Name]>,
    handOver?: ArrayBuffer[],
  ): Promise<ReturnType<Disk[Name]>> {
    return new Promise<unknown>((resolve, reject) => {
      if (this.ended) throw this.ended.reason;
      this.worker.postMessage([operation, ...args], handOver);
      this.waiting.push({ resolve, reject });
    }) as Promise<ReturnType<Disk[Name]>>;
  }

  /** Drops the requests that have not begun. Node closes the thread's files. A thread that may be hung is not awaited. */
  async end(reason: unknown, quietSinceMs = Date.now()): Promise<void> {
    if (!this.ended) {
      const thread = { directory: this.options.bounds.directory, sinceMs: quietSinceMs };
      leftBehind.add(thread);
      const exited = this.worker.terminate().then(() => leftBehind.delete(thread));
      this.ended = { reason, exited: this.waiting.length > 0 ? Promise.resolve() : exited };
      this.cleanUp();
      for (const { reject } of this.waiting.splice(0)) reject(reason);
    }
    await this.ended.exited;
  }
}
