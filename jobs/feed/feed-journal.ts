import { randomUUID } from 'node:crypto';
import { INTERNAL, pendingPrefix, type Timestamp } from '../../domain/layout.js';
import { Journal, cachedPerStore } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import type { PendingVersion } from '../history/versions.js';
import { applyEvent, restoreState } from './apply-event.js';
import { keysInUse, type FeedEvent, type FeedState, type ReloadCause } from './state.js';

/** The prefix of all of a feed's internal objects. */
export const feedPrefix = (feed: string): string => `${INTERNAL}feeds/${encodeURIComponent(feed)}/`;
export const markerKey = (feed: string, at: Timestamp): string => `${pendingPrefix('feed', feed)}${at}.json`;

/** The versions that wait to be transformed and loaded, oldest first. */
export async function pendingVersions(store: Store, feed: string, limit?: number): Promise<Timestamp[]> {
  const prefix = pendingPrefix('feed', feed);
  return (await store.listAll(prefix, { limit })).map(({ key }) => key.slice(prefix.length, -'.json'.length));
}

/** The name of a version's file, while the version is pending. */
export const pendingFile = async (store: Store, feed: string, at: Timestamp): Promise<string | undefined> =>
  (await store.getJson<PendingVersion>(markerKey(feed, at)))?.name;

/** A feed's own state, and the objects that it points to. */
export class FeedJournal extends Journal<FeedState, FeedEvent> {
  private readonly folder: string;

  constructor(
    private readonly bucket: Store,
    feed: string,
  ) {
    super(bucket, `${feedPrefix(feed)}journal/`, {
      restore: restoreState,
      save: (state) => state,
      apply: applyEvent,
    });
    this.folder = feedPrefix(feed);
  }

  /** A unique key for an object that an event of this turn will refer to. */
  newKey(turn: number, name: string): string {
    return `${this.folder}data/${turn}-${randomUUID()}-${name}`;
  }

  /** For the records of a batch, where they are not those of its `json` object. */
  newBatchKey(): string {
    return `${this.folder}batch-records/${randomUUID()}.json`;
  }

  /** Layers have a folder of their own, because `unusedKeys` would otherwise list them all after each version. */
  newLayerPrefix(turn: number): string {
    return `${this.folder}layers/${turn}-${randomUUID()}-`;
  }

  /** The unused objects of earlier turns. Those of the current turn may still be committed. */
  async unusedKeys(hadLayers: boolean): Promise<string[]> {
    const [{ turn, loaded }, inUse] = [this.state, keysInUse(this.state)];
    const unused: string[] = [];
    for (const name of hadLayers && !loaded?.layers ? ['data/', 'layers/'] : ['data/']) {
      const prefix = this.folder + name;
      for await (const { key } of this.bucket.list(prefix))
        if (parseInt(key.slice(prefix.length)) < turn && !inUse.has(key)) unused.push(key);
    }
    return unused;
  }

  /**
   * Asks the feed to resend refused records and retry a stopped load at its next wake-up. With `mayBeBehind`, the feed
   * also checks the target against what was loaded.
   */
  async askToRetry(mayBeBehind = false): Promise<void> {
    await this.refresh();
    await this.append(({ loaded, setback, isRetryWanted }) =>
      setback?.isStopped || (loaded && (loaded.refused || mayBeBehind) && !isRetryWanted)
        ? { type: 'retryWanted', mayBeBehind: mayBeBehind && Boolean(loaded) }
        : undefined,
    );
  }

  /** The cause must be recorded now, because the table is no longer empty after the next change is sent. */
  async wantReload(cause: ReloadCause): Promise<void> {
    await this.append(() => ({ type: 'reloadWanted', cause }));
  }
}

/** Its state is shared by all in this process that use this `store`. */
export const cachedFeedJournal = cachedPerStore((store, feed) => new FeedJournal(store, feed));
