import { FeedJournal } from '../../adapters/feed/feed-journal.js';
import { RawHistory, type IncomingFile } from '../../adapters/history/raw-history.js';
import type { Services } from '../../adapters/services.js';
import { getSource } from '../../adapters/sources.js';
import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { wake } from '../../adapters/temporal/wake.js';
import { sourceOfFeed } from '../../domain/layout.js';
import type { FeedSettings } from '../../domain/schemas/feed.js';
import type { JsonOption } from '../commands/define.js';
import { printResult } from '../output.js';
import { withServices } from '../with-services.js';
import { followFeed, outcomeLines, requireSuccess } from './follow.js';
import { requireFeed } from './require-feed.js';

/** Records the file that `choose` gives, if any, as the feed's next version, and follows it through the stages. */
export function addVersion(
  feed: string,
  options: JsonOption,
  choose: (history: RawHistory, services: Services, settings: FeedSettings) => Promise<IncomingFile | undefined>,
): Promise<void> {
  return withServices(async (services) => {
    const { store, vault, temporal } = services;
    const source = await getSource(vault, sourceOfFeed(feed));
    const { settings } = requireFeed([source], feed);
    const journal = new FeedJournal(store, feed);
    const [history, state] = await Promise.all([
      RawHistory.open(store, source),
      journal.refresh(),
      requireWorker(temporal),
    ]);
    const earlier = new Set(state.outcomes.map(({ at }) => at));
    const file = await choose(history, services, settings);
    const version = file && (await history.record(file));
    // A version's own load includes the refused records.
    if (!version || state.setback) await journal.askToRetry();
    await wake(temporal, 'feed', feed);
    const outcomes = await followFeed(services, feed, ({ at }) => !earlier.has(at));
    printResult(options, { feed, version: version?.at ?? null, outcomes }, () => [
      ...(version ? [] : [`${feed}: the file is unchanged, so there is no new version`]),
      ...outcomeLines(outcomes),
    ]);
    requireSuccess(outcomes);
  });
}
