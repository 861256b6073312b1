import { LRUCache } from 'lru-cache';
import pLimit from 'p-limit';
import { unlessAborted } from '../../domain/concurrency.js';
import { QuaysideError } from '../../domain/failures.js';
import type { StoreServices } from '../../platform/services.js';
import { DiffFiles } from './diff-files.js';
import type { DiffRequest } from './diff-request.js';

/** A diff that is larger than `bytes` is kept alone. */
const LIMITS = { running: 2, waiting: 8, kept: 32, bytes: 2_000_000_000, idleMs: 10 * 60_000 };

/** Computes each diff once, and keeps the recent ones for their next pages. */
export class DiffCache {
  private readonly kept: LRUCache<string, DiffFiles>;
  private readonly unfinished = new Map<string, Promise<void>>();
  private readonly turns;
  private readonly closing = new AbortController();

  constructor(
    private readonly services: Pick<StoreServices, 'store' | 'settings'>,
    private readonly limits = LIMITS,
  ) {
    this.turns = pLimit(limits.running);
    this.kept = new LRUCache({
      max: limits.kept,
      maxSize: limits.bytes,
      sizeCalculation: ({ bytes }) => Math.min(bytes, limits.bytes),
      ttl: limits.idleMs,
      ttlAutopurge: true,
      updateAgeOnGet: true,
      dispose: (diff) => void diff.release(),
    });
  }

  /** The caller must `release` the files. If it gives up waiting, the work goes on, so that a second try finds it done. */
  async open(request: DiffRequest, signal?: AbortSignal): Promise<DiffFiles> {
    for (;;) {
      const diff = this.kept.get(request.id);
      if (diff) return diff.retain();
      await unlessAborted(this.unfinished.get(request.id) ?? this.start(request), signal);
    }
  }

  async close(): Promise<void> {
    this.closing.abort();
    await Promise.allSettled(this.unfinished.values());
    this.kept.clear();
  }

  private start(request: DiffRequest): Promise<void> {
    if (this.unfinished.size >= this.limits.running + this.limits.waiting)
      throw new QuaysideError(
        'AlreadyRunning',
        `${this.unfinished.size} other diffs are running or waiting, which is the limit. Try again in a minute.`,
      );
    const work = this.turns(async () => {
      this.kept.set(request.id, await DiffFiles.compute(this.services, request, this.closing.signal));
    }).finally(() => this.unfinished.delete(request.id));
    this.unfinished.set(request.id, work);
    return work;
  }
}
