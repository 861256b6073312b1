import pLimit from 'p-limit';
import type { Failure } from '../../domain/failures.js';
import { resultKey, type Timestamp } from '../../domain/layout.js';
import { NO_COUNTS, type Outcome } from '../../domain/outcome.js';
import { errorFile } from '../../formats/records/json-array.js';
import type { Services } from '../../platform/services.js';
import { wake } from '../../platform/temporal/wake.js';
import { RawHistory } from '../history/raw-history.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { declaredFeeds } from '../sources/source-feeds.js';
import { findSource } from '../sources/stored-sources.js';
import { cachedFeedJournal, pendingVersions } from './feed-journal.js';
import type { FeedState } from './state.js';
import { lookAtTarget, whyBehind } from './target.js';

const LOOK_TIMEOUT_MS = 5_000;

export interface PullEnd {
  source: string;
  runAt: Timestamp;
  failure?: Failure;
}

/** Notes a failed pull in each declared feed, and wakes those that have something to do. It does not wait for them. */
export async function afterPull(
  { store, vault, temporal }: Services,
  { source: name, runAt, failure }: PullEnd,
): Promise<void> {
  const source = await findSource(vault, name);
  if (!source) return;
  const history = failure && (await RawHistory.open(store, source, Date.parse(runAt)));

  await pLimit(8).map(declaredFeeds(source), async ({ name: feed, settings }) => {
    const journal = cachedFeedJournal(store, feed);
    const hasPending = (await pendingVersions(store, feed, 1)).length > 0;
    // The load of a pending version checks the target by itself.
    await journal.askToRetry(!hasPending && !failure && (await isBehind(feed, settings, await journal.refresh())));
    if (history) {
      const at = await history.takeTimestamp(feed);
      await store.create(
        resultKey(feed, at, 'error'),
        errorFile({ stage: 'extract', reason: `${failure.type}: ${failure.message}` }),
      );
      const outcome: Outcome = { at, kind: 'pull', ...NO_COUNTS, errors: 1, failure, finishedMs: Date.now() };
      await journal.append(() => ({ type: 'pullFailed', outcome }));
      await journal.checkpoint();
    }
    const { plan, isRetryWanted } = journal.state;
    if (plan || isRetryWanted || hasPending) await wake(temporal, 'feed', feed);
  });
}

/** If the table cannot be checked, that must not fail a run that has nothing to load. */
async function isBehind(feed: string, settings: FeedSettings, state: FeedState): Promise<boolean> {
  if (!state.loaded || state.plan) return false;
  const look = await lookAtTarget(settings, state.loaded.memory.names, LOOK_TIMEOUT_MS).catch(() => undefined);
  return whyBehind(feed, state, settings, look) !== undefined;
}
