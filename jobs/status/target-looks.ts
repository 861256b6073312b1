import pLimit from 'p-limit';
import type { TableLook } from '../../connectors/contracts/target.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import { cachedPerStore } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import type { FeedState } from '../feed/state.js';
import { tableOf } from '../feed/target.js';
import type { DeclaredFeed } from '../sources/source-feeds.js';

export interface LoadedFeed extends DeclaredFeed {
  state: FeedState;
}

interface Memo {
  atMs: number;
  /** What the look depended on. */
  of: string;
  look: TableLook | Failure;
}

const PATIENCE_MS = 3_000;
/** Whatever asks again and again gets a look of up to this age, so that it does not keep a database busy or awake. */
const RECENT_MS = 5 * 60_000;
/** A database that gave no answer is left alone for this long, whoever asks. */
const REST_MS = 60_000;

const memos = cachedPerStore((): { last?: Memo } => ({}));

/** Looks at the feeds' tables, over one connection for each database. One that there was no time for has no look. */
export async function lookAtTargets(store: Store, feeds: LoadedFeed[], isRecentEnough: boolean) {
  const looks = new Map<string, Memo['look']>();
  const byDatabase = new Map<string, LoadedFeed[]>();
  const basisOf = ({ settings, state }: LoadedFeed) => JSON.stringify([state.turn, settings]);
  for (const feed of feeds) {
    const url = tableOf(feed.settings)?.connection;
    if (!url) continue;
    const { last } = memos(store, feed.name);
    const ageMs = last && 'state' in last.look ? (isRecentEnough ? RECENT_MS : 0) : REST_MS;
    if (last?.of === basisOf(feed) && Date.now() - last.atMs < ageMs) looks.set(feed.name, last.look);
    else byDatabase.set(url, [...(byDatabase.get(url) ?? []), feed]);
  }
  await pLimit(16).map(byDatabase.values(), async (ofDatabase) => {
    const bases = ofDatabase.map(basisOf);
    const untilMs = Date.now() + 2 * PATIENCE_MS;
    const failure = await tableOf(ofDatabase[0]!.settings)!
      .lookAtMany(PATIENCE_MS, async (look) => {
        for (const { name, settings, state } of ofDatabase) {
          const [table = '', fields = []] = [tableOf(settings)?.name, state.loaded?.memory.names];
          if (Date.now() < untilMs) looks.set(name, await look(table, settings, fields).catch(failureOf));
        }
      })
      .catch(failureOf);
    for (const [place, { name }] of ofDatabase.entries()) {
      if (failure) looks.set(name, failure);
      const look = looks.get(name);
      // A table that was locked is asked again at once.
      if (look && (failure || 'state' in look)) memos(store, name).last = { atMs: Date.now(), of: bases[place]!, look };
    }
  });
  return looks;
}
