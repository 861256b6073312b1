import { dismissGaps } from '../../adapters/feed/dismiss.js';
import { followFeed, outcomesFromNow } from '../../adapters/feed/follow.js';
import { FeedJournal } from '../../adapters/feed/feed-journal.js';
import { requireWorker } from '../../adapters/temporal/require-worker.js';
import { outcomeReport } from '../../domain/feed/outcome.js';
import { counted } from '../../domain/quantities.js';
import type { JsonOption } from '../commands/define.js';
import { interruption } from '../interruption.js';
import { printResult } from '../output.js';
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
