import type { Outcome } from '../../domain/feed/outcome.js';
import { requireFeed } from '../../domain/feed/require-feed.js';
import { sourceOfFeed, type Timestamp } from '../../domain/layout.js';
import type { FeedSettings } from '../../domain/schemas/feed.js';
import { RawHistory, type IncomingFile } from '../history/raw-history.js';
import type { Services } from '../services.js';
import { getSource } from '../sources.js';
import { requireWorker } from '../temporal/require-worker.js';
import { wake } from '../temporal/wake.js';
import { FeedJournal } from './feed-journal.js';

export interface AddedVersion {
  /** Absent if there was no file to add. */
  version?: Timestamp;
  /** For `followFeed`. Unlike a time, it holds however far the clocks are apart. */
  isNew: (outcome: Outcome) => boolean;
}

/** Records the file that `choose` gives, if any, as a declared feed's next version, and wakes the feed. */
export async function addVersion(
  { store, vault, temporal }: Services,
  feed: string,
  choose: (history: RawHistory, settings: FeedSettings) => Promise<IncomingFile | undefined>,
): Promise<AddedVersion> {
  const { source, settings } = requireFeed([await getSource(vault, sourceOfFeed(feed))], feed);
  const journal = new FeedJournal(store, feed);
  const [history, state] = await Promise.all([
    RawHistory.open(store, source),
    journal.refresh(),
    requireWorker(temporal),
  ]);
  const earlier = new Set(state.outcomes.map(({ at }) => at));
  const file = await choose(history, settings);
  const version = file && (await history.record(file)).at;
  // A version's own load includes the refused records.
  if (!version || state.setback) await journal.askToRetry();
  await wake(temporal, 'feed', feed);
  return { version, isNew: ({ at }) => !earlier.has(at) };
}
