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
import { outcomesFromNow } from './follow.js';

export interface AddedVersion {
  /** Absent if there was no file to add. */
  version?: Timestamp;
  /** For `followFeed`. */
  isNew: (outcome: Outcome) => boolean;
}

export interface OpenFeed {
  history: RawHistory;
  settings: FeedSettings;
  journal: FeedJournal;
}

/** Records the file that `choose` gives, if any, as a declared feed's next version, and wakes the feed. */
export async function addVersion(
  { store, vault, temporal }: Services,
  feed: string,
  choose: (open: OpenFeed) => Promise<IncomingFile | undefined>,
): Promise<AddedVersion> {
  const { source, settings } = requireFeed([await getSource(vault, sourceOfFeed(feed))], feed);
  const journal = new FeedJournal(store, feed);
  const [history, state] = await Promise.all([
    RawHistory.open(store, source),
    journal.refresh(),
    requireWorker(temporal),
  ]);
  const isNew = outcomesFromNow(state);
  const file = await choose({ history, settings, journal });
  const version = file && (await history.record(file)).at;
  // A version's own load includes the refused records, and looks at the target.
  if (!version || state.setback) await journal.askToRetry(!version && Boolean(settings.load));
  await wake(temporal, 'feed', feed);
  return { version, isNew };
}
