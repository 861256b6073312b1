import type { Failure } from '../../domain/failures.js';
import type { Services } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { wake } from '../../platform/temporal/wake.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds } from '../sources/source-feeds.js';
import { cachedFeedJournal, pendingVersions } from './feed-journal.js';
import { isHold } from './guards.js';
import { tableOf } from './target.js';

/** A feed that another has to wait for. It has a `failure` if it will not go on by itself soon. */
export interface Awaited {
  feed: string;
  failure?: Failure;
}

const neededBy = (source: Source, feed: string): string[] =>
  declaredFeeds(source)
    .find(({ name }) => name === feed)
    ?.settings.needs?.map((name) => `${source.name}/${name}`) ?? [];

const dependentsOf = (source: Source, feed: string): string[] =>
  declaredFeeds(source).flatMap(({ name }) => (neededBy(source, name).includes(feed) ? name : []));

/** The feeds that this one needs, and those that need it. */
const relativesOf = (source: Source, feed: string): string[] => [
  ...neededBy(source, feed),
  ...dependentsOf(source, feed),
];

/** The tables of the feeds that need this one. A name that the feed's own database lacks does no harm. */
export function childTablesOf(source: Source, feed: string): string[] {
  const children = declaredFeeds(source).filter(({ name }) => neededBy(source, name).includes(feed));
  return children.flatMap(({ settings }) => tableOf(settings)?.name ?? []);
}

/** What the feed's `needs` make it wait for, if anything. */
export async function awaitedBy(store: Store, source: Source, feed: string): Promise<Awaited | undefined> {
  const found = await Promise.all(neededBy(source, feed).map((needed) => standingOf(store, source, needed)));
  return found.find((one) => one?.failure) ?? found.find(Boolean);
}

async function standingOf(store: Store, source: Source, feed: string): Promise<Awaited | undefined> {
  // In this order, a version that fails meanwhile shows as pending or as a gap.
  const hasPending = (await pendingVersions(store, feed, 1)).length > 0;
  const { plan, isRetryWanted, setback, block, gaps } = await cachedFeedJournal(store, feed).refresh();
  if (setback?.isStopped) return { feed, failure: setback.failure };
  if (block && !block.decision) return { feed, failure: block.failure };
  if (hasPending || plan || isRetryWanted) {
    const further = await awaitedBy(store, source, feed);
    return further?.failure ? further : { feed };
  }
  const gap = gaps.findLast(({ failure }) => failure.type === 'BadData' || isHold(failure));
  return gap && { feed, failure: gap.failure };
}

/** Whether a feed that needs another, or is needed, is at work. It may then have this one's refused records tried again. */
export async function isRelativeAtWork(store: Store, source: Source, feed: string): Promise<boolean> {
  if (relativesOf(source, feed).length === 0) return false;
  const linked = declaredFeeds(source).filter(({ name }) => relativesOf(source, name).length > 0);
  const look = async () =>
    (await Promise.all(linked.map(({ name }) => standingOf(store, source, name)))).some((one) => one && !one.failure);
  // A feed that finishes during the first look may give work to one that was already looked at.
  return (await look()) || look();
}

export const waitsFor = (feed: string, failure: Failure): Failure => ({
  type: 'NeedsFeed',
  message: `It waits for ${feed}, which is not loaded (${failure.type}). It goes on once that is mended or dismissed.`,
});

/** Call it when a feed has nothing more to do. */
export async function wakeDependents({ store, temporal }: Services, source: Source, feed: string): Promise<void> {
  for (const name of dependentsOf(source, feed)) {
    const hasPending = (await pendingVersions(store, name, 1)).length > 0;
    if (hasPending || (await cachedFeedJournal(store, name).refresh()).isRetryWanted)
      await wake(temporal, 'feed', name);
  }
}

/** Call it when a feed has changed its target. A foreign key may now allow what a relative's target refused. */
export async function retryRelatives({ store, temporal }: Services, source: Source, feed: string): Promise<void> {
  for (const name of relativesOf(source, feed)) {
    const journal = cachedFeedJournal(store, name);
    if (!(await journal.refresh()).loaded?.refused) continue;
    await journal.askToRetry();
    await wake(temporal, 'feed', name);
  }
}
