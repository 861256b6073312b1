import { QuaysideError } from '../../domain/failures.js';
import { rawKey, sourceOfFeed, type Timestamp } from '../../domain/layout.js';
import type { Outcome } from '../../domain/outcome.js';
import type { Services } from '../../platform/services.js';
import { requireWorker, wake } from '../../platform/temporal/wake.js';
import { publishEvents } from '../events/record-events.js';
import { announceForwarded } from '../firehose/forwarding.js';
import { RawHistory, type IncomingFile } from '../history/raw-history.js';
import { describeVersion } from '../history/versions.js';
import type { FeedSettings } from '../sources/feed-schema.js';
import { dateInName } from '../sources/file-patterns.js';
import type { Source } from '../sources/schema.js';
import { requireFeed, siblingFinder, type DeclaredFeed } from '../sources/source-feeds.js';
import { getSource } from '../sources/stored-sources.js';
import { publishFeedEvents } from './feed-events.js';
import { cachedFeedJournal, type FeedJournal } from './feed-journal.js';
import { outcomesFromNow } from './follow.js';

export interface AddedVersion {
  feed: string;
  /** Absent if there was no file to add. */
  version?: Timestamp;
  /** For `followFeed`. */
  isNew: (outcome: Outcome) => boolean;
}

export interface OpenFeed extends Omit<AddedVersion, 'version'> {
  history: RawHistory;
  settings: FeedSettings;
  journal: FeedJournal;
}

/** Records the file that `choose` gives, if any, as a declared feed's next version, and wakes the feed. */
export async function addVersion(
  services: Services,
  feed: string,
  choose: (open: OpenFeed) => Promise<IncomingFile | undefined>,
): Promise<AddedVersion> {
  const [open] = await openFeeds(services, feed, () => [feed]);
  const file = await choose(open!);
  return handOver(services, open!, file && (await open!.history.record(file)).at);
}

/**
 * Takes a file as the next version of its feed and of the feed's siblings, unless it is unchanged, and wakes them. It
 * resolves to what the feed itself got, with the same for each of its `siblings`.
 */
export async function ingestVersion(
  services: Services,
  file: IncomingFile & { sha256: string },
): Promise<AddedVersion & { siblings: AddedVersion[] }> {
  const opened = await openFeeds(services, file.feed, (source) => siblingFinder(source)(file.feed));
  const { history, settings } = opened[0]!;
  // The file would be ordered, and its rows dated, by the day of the command.
  if (settings.match?.includes('{date:') && !dateInName(settings.match, file.name))
    throw new QuaysideError(
      'BadConfiguration',
      `${file.name} has no date in its name. Rename it to fit ${settings.match}.`,
    );
  const started = await history.startNewSiblings();
  const known = history.lastRecorded(file.feed, file.name);
  // The siblings had this file before the feed was added, so only the feed lacks it.
  const takers =
    known?.isInherited && known.sha256 === file.sha256 ? [file.feed] : await feedsLacking(services, opened, file);
  const versions = [
    ...started,
    ...(takers.length > 0 ? await history.recordFor(takers, { ...file, origin: 'ingest' }) : []),
  ];
  await announceForwarded(services, sourceOfFeed(file.feed), history.journal);
  const added = await Promise.all(
    opened.map((open) => handOver(services, open, versions.findLast(({ feed }) => feed === open.feed)?.at)),
  );
  for (const { feed } of started)
    if (!opened.some((open) => open.feed === feed)) await wake(services.temporal, 'feed', feed);
  const own = added.find(({ feed }) => feed === file.feed)!;
  return { ...own, siblings: added.filter((each) => each !== own) };
}

async function feedsLacking(
  { store }: Services,
  opened: OpenFeed[],
  { name, sha256 }: IncomingFile,
): Promise<string[]> {
  async function isUnchanged({ feed, history, settings: { order, append } }: OpenFeed): Promise<boolean> {
    if (history.lastRecorded(feed, name)?.sha256 !== sha256) return false;
    if (order === 'name' || append) return true;
    // A file that is ingested again after another file, or after a roll-back, is meant to become the latest again.
    const latest = history.journal.feeds.get(feed)?.latest;
    const standing = latest && (await describeVersion(store, feed, rawKey(feed, latest.at, latest.extension)));
    return standing?.sha256 === sha256;
  }
  const unchanged = await Promise.all(opened.map(isUnchanged));
  return opened.flatMap(({ feed }, index) => (unchanged[index] ? [] : feed));
}

/** `choose` names the feeds to open, of the source that `feed` belongs to. */
async function openFeeds(
  { store, vault, temporal, by }: Services,
  feed: string,
  choose: (source: Source) => string[],
): Promise<OpenFeed[]> {
  const source = await getSource(vault, sourceOfFeed(feed));
  const feeds = choose(source).map((name) => requireFeed([source], name));
  const opening = RawHistory.open(store, source, Date.now(), by);
  const open = async ({ name, settings }: DeclaredFeed): Promise<OpenFeed> => {
    const journal = cachedFeedJournal(store, name);
    const [history, state] = await Promise.all([opening, journal.refresh()]);
    return { feed: name, history, settings, journal, isNew: outcomesFromNow(state) };
  };
  const [opened] = await Promise.all([Promise.all(feeds.map(open)), requireWorker(temporal)]);
  return opened;
}

async function handOver(
  services: Services,
  { feed, settings, history, journal, isNew }: OpenFeed,
  version: Timestamp | undefined,
): Promise<AddedVersion> {
  // A new version needs no retry: its load includes the refused records, and checks the target.
  if (!version || journal.state.setback) await journal.askToRetry(!version && Boolean(settings.load));
  await Promise.all([
    wake(services.temporal, 'feed', feed),
    publishEvents(services, history.journal.events).then(() => publishFeedEvents(services, feed, journal)),
  ]);
  return { feed, version, isNew };
}
