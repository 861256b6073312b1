import { outcomeReport } from '../../domain/outcome.js';
import { counted } from '../../domain/text.js';
import { FeedJournal } from '../../jobs/feed/feed-journal.js';
import { followFeed, outcomesFromNow } from '../../jobs/feed/follow.js';
import { dismissGaps } from '../../jobs/feed/operate.js';
import { requireWorker } from '../../platform/temporal/wake.js';
import { interruption } from '../interruption.js';
import { printResult, type JsonOption } from '../output.js';
import { withServices } from '../with-services.js';
import { outcomeLines, requireSuccess } from './outcomes.js';

/** Follows the versions that waited, if any did. */
export function dismiss(feed: string, options: JsonOption): Promise<void> {
  return withServices(async (services) => {
    const state = await new FeedJournal(services.store, feed).refresh();
    if (state.block) await requireWorker(services.temporal);
    const { dismissed, refused } = await dismissGaps(services, feed);
    const outcomes = state.block ? await followFeed(services, feed, outcomesFromNow(state), interruption()) : [];
    printResult(options, { feed, dismissed, refused, outcomes: outcomes.map(outcomeReport) }, () => [
      ...(dismissed.length + refused === 0 ? [`${feed}: there is nothing to dismiss`] : []),
      ...(refused > 0 ? [`${feed}: dismissed ${counted(refused, 'refused record')}`] : []),
      ...dismissed.map(({ at, file, failure }) => `${feed} ${at}: dismissed ${file ?? 'its file'} (${failure.type})`),
      ...outcomeLines(outcomes.filter(({ skipped }) => !skipped)),
    ]);
    requireSuccess(outcomes);
  });
}
