import { rawKey, sourceOfFeed, type Timestamp } from '../../domain/layout.js';
import type { Outcome } from '../../domain/outcome.js';
import type { Services } from '../../platform/services.js';
import { requireWorker, wake } from '../../platform/temporal/wake.js';
import { RawHistory, type IncomingFile } from '../history/raw-history.js';
import { describeVersion } from '../history/versions.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { requireFeed } from '../sources/source-feeds.js';
import { getSource } from '../sources/stored-sources.js';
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
  // A new version needs no retry: its load includes the refused records, and checks the target.
  if (!version || state.setback) await journal.askToRetry(!version && Boolean(settings.load));
  await wake(temporal, 'feed', feed);
  return { version, isNew };
}

/** Takes a file as its feed's next version, unless it is unchanged, and wakes the feed. */
export function ingestVersion(services: Services, file: IncomingFile & { sha256: string }): Promise<AddedVersion> {
  const { feed, name, sha256 } = file;
  return addVersion(services, feed, async ({ history, settings: { order } }) => {
    if (history.lastRecorded(feed, name)?.sha256 !== sha256) return file;
    if (order === 'name') return undefined;
    // A file that is ingested again after another file, or after a roll-back, is meant to become the latest again.
    const latest = history.journal.feeds.get(feed)?.latest;
    const standing = latest && (await describeVersion(services.store, feed, rawKey(feed, latest.at, latest.extension)));
    return standing?.sha256 === sha256 ? undefined : file;
  });
}
