import { gapReport } from '../../domain/feed/gaps.js';
import { requireFeed } from '../../domain/feed/require-feed.js';
import { sourceOfFeed } from '../../domain/layout.js';
import type { Dismissal } from '../../domain/schemas/status-replies.js';
import type { Services } from '../services.js';
import { getSource } from '../sources.js';
import { wake } from '../temporal/wake.js';
import { FeedJournal } from './feed-journal.js';

/** Gives up on what the feed's versions have left unloaded, refused records too, and lets those that waited go on. It does not wait for them. */
export async function dismissGaps({ store, vault, temporal }: Services, feed: string): Promise<Dismissal> {
  requireFeed([await getSource(vault, sourceOfFeed(feed))], feed);
  const journal = new FeedJournal(store, feed);
  const { gaps, block, loaded } = await journal.refresh();
  // They are named, so that one which turns up meanwhile is not dismissed unseen.
  const dismissed = [...gaps, ...(block && (block.decision ?? 'retry') === 'retry' ? [block] : [])];
  const [times, refused] = [dismissed.map(({ at }) => at), loaded?.refused];
  if (times.length > 0 || refused)
    await journal.append(() => ({ type: 'dismissed', times, refusedKey: refused?.changesKey }));
  if (block) await journal.askToRetry().then(() => wake(temporal, 'feed', feed));
  return { feed, dismissed: dismissed.map(gapReport), refused: refused?.count ?? 0 };
}
