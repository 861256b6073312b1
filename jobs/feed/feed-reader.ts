import { QuaysideError } from '../../domain/failures.js';
import { inThreads } from '../../formats/task-threads.js';
import type { RunTask } from '../../formats/tasks.js';
import type { Store } from '../../platform/store/store.js';
import type { FeedSettings, VersionSettings } from '../sources/feed-schema.js';
import type { Source } from '../sources/schema.js';
import type { FeedJournal } from './feed-journal.js';
import type { Layer, Loaded } from './state.js';

const missing = (key: string) =>
  new QuaysideError(
    'StoreRefused',
    `${key} is missing from the bucket. The feed needs it to find the changes. Restore it.`,
  );

/** What it takes to read a feed's versions and compare them, in one turn of the feed. It stores nothing. */
export class FeedReader {
  readonly turn: number;
  readonly run: RunTask;
  /** The feed's settings without their secrets; or those that this turn's version was begun with. */
  readonly readSettings: VersionSettings;
  private readonly background: Promise<unknown>[] = [];

  constructor(
    readonly store: Store,
    readonly journal: FeedJournal,
    readonly feed: string,
    readonly settings: FeedSettings,
    readonly source: Source,
    readonly folder: string,
    readonly signal: AbortSignal,
  ) {
    this.turn = journal.state.turn;
    this.run = inThreads(signal);
    const { load: _load, ...readSettings } = settings;
    this.readSettings = journal.state.begun?.settings ?? readSettings;
  }

  /** Tracks a task that may never be awaited after a failure. The scratch folder stays until the task ends. */
  meanwhile<T>(task: Promise<T>): Promise<T> {
    this.background.push(task.catch(() => {}));
    return task;
  }

  /** Waits for those tasks. */
  settle(): Promise<unknown> {
    return Promise.all(this.background);
  }

  async fetch(key: string, path: string): Promise<string> {
    if (await this.store.getFile(key, path)) return path;
    throw missing(key);
  }

  /** Oldest first. */
  async layersOf({ layers }: Loaded): Promise<Layer[]> {
    if (!layers) return [];
    return (await this.store.getJson<Layer[]>(layers.listKey)) ?? Promise.reject(missing(layers.listKey));
  }
}
