import { resultKey, type Timestamp } from '../../domain/layout.js';
import type { Services } from '../../platform/services.js';
import { findDeclaredFeed } from '../sources/stored-sources.js';
import { fateOfBlock } from './block.js';
import { cachedFeedJournal, markerKey, pendingVersions } from './feed-journal.js';
import { isFinished } from './state.js';

export type FeedStep =
  | { action: 'transform'; at: Timestamp }
  | { action: 'load' }
  | { action: 'wait'; waitMs: number }
  | { action: 'none' };

const MARKERS_AT_ONCE = 100;

/** A load or a version that was cut off comes first, then the pending versions, then whatever else the target lacks. */
export async function nextStep({ store, vault }: Services, feed: string): Promise<FeedStep> {
  const [declared, state, pending] = await Promise.all([
    findDeclaredFeed(vault, feed),
    cachedFeedJournal(store, feed).refresh(),
    pendingVersions(store, feed, MARKERS_AT_ONCE),
  ]);
  // Its versions stay pending, in case it is declared again.
  if (!declared) return { action: 'none' };
  const spent: Timestamp[] = [];
  for (const at of pending) {
    if (!(isFinished(state, at) ?? (await store.stat(resultKey(feed, at, 'error'))))) break;
    spent.push(at);
  }
  await store.remove(spent.map((at) => markerKey(feed, at)));
  if (spent.length === MARKERS_AT_ONCE) return { action: 'wait', waitMs: 0 };

  const first = pending.find((each) => each === (state.begun?.at ?? state.rereadAt)) ?? pending[spent.length];
  const isWaiting =
    first === state.block?.at && (await fateOfBlock({ store, vault }, declared.source, feed, state)) === 'wait';
  const at = isWaiting ? undefined : first;
  const { plan, setback, isRetryWanted } = state;
  if (!(plan || at || isRetryWanted)) return { action: 'none' };
  if (setback && setback.retryAtMs > Date.now() && setback.fingerprint === vault.fingerprint(declared.source))
    return { action: 'wait', waitMs: setback.retryAtMs - Date.now() };
  return at && !plan ? { action: 'transform', at } : { action: 'load' };
}
