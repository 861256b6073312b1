import pLimit from 'p-limit';
import type { TableLook } from '../../connectors/contracts/target.js';
import { failureOf, type Failure } from '../../domain/failures.js';
import { cachedPerStore } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import type { FeedState } from '../feed/state.js';
import { tableOf } from '../feed/target.js';
import type { DeclaredFeed } from '../sources/source-feeds.js';

interface LoadedFeed extends DeclaredFeed {
  state: FeedState;
}

interface CachedLook {
  atMs: number;
  /** What the look depended on. */
  of: string;
  look: TableLook | Failure;
}

const TIMEOUT_MS = 3_000;
/** Callers that poll get a cached result of up to this age, so that they do not keep a database busy or awake. */
const RECENT_MS = 5 * 60_000;
/** A database that gave no answer is left alone for this long, whoever asks. */
const REST_MS = 60_000;

const cachedLooks = cachedPerStore((): { last?: CachedLook } => ({}));

/** Checks the feeds' tables, over one connection for each database. Tables not reached in time are left out. */
export async function lookAtTargets(store: Store, feeds: LoadedFeed[], isRecentEnough: boolean) {
  const looks = new Map<string, CachedLook['look']>();
  const byDatabase = new Map<string, LoadedFeed[]>();
  const basisOf = ({ settings, state }: LoadedFeed) => JSON.stringify([state.turn, settings]);
  for (const feed of feeds) {
    const url = tableOf(feed.settings)?.connection;
    if (!url) continue;
    const { last } = cachedLooks(store, feed.name);
    const ageMs = last && 'state' in last.look ? (isRecentEnough ? RECENT_MS : 0) : REST_MS;
    if (last?.of === basisOf(feed) && Date.now() - last.atMs < ageMs) looks.set(feed.name, last.look);
    else byDatabase.set(url, [...(byDatabase.get(url) ?? []), feed]);
  }
  await pLimit(16).map(byDatabase.values(), async (ofDatabase) => {
    const bases = ofDatabase.map(basisOf);
    const untilMs = Date.now() + 2 * TIMEOUT_MS;
    const failure = await tableOf(ofDatabase[0]!.settings)!
      .lookAtMany(TIMEOUT_MS, async (look) => {
        for (const { name, settings, state } of ofDatabase) {
          const [table = '', fields = []] = [tableOf(settings)?.name, state.loaded?.memory.names];
          if (Date.now() < untilMs) looks.set(name, await look(table, settings, fields).catch(failureOf));
        }
      })
      .catch(failureOf);
    for (const [index, { name }] of ofDatabase.entries()) {
      if (failure) looks.set(name, failure);
      const look = looks.get(name);
      // A table that was locked is asked again at once.
      if (look && (failure || 'state' in look))
        cachedLooks(store, name).last = { atMs: Date.now(), of: bases[index]!, look };
    }
  });
  return looks;
}
