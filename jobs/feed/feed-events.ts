import { SCHEDULE, type EventFacts } from '../../domain/events.js';
import type { Failure } from '../../domain/failures.js';
import { jsonKey, RESULT_KINDS, resultKey, sourceOfFeed, type Timestamp } from '../../domain/layout.js';
import type { Outcome } from '../../domain/outcome.js';
import type { StoreServices } from '../../platform/services.js';
import { eventLogOf } from '../events/event-log.js';
import { leaveToSweep, publishEvents } from '../events/record-events.js';
import { RawHistory } from '../history/raw-history.js';
import { SourceJournal } from '../history/source-journal.js';
import type { PendingVersion } from '../history/versions.js';
import { findSource } from '../sources/stored-sources.js';
import { cachedFeedJournal } from './feed-journal.js';
import { isHold } from './guards.js';
import type { FeedEvent, FeedState } from './state.js';

type EventsOf = (entry: FeedEvent, state: FeedState) => EventFacts[];

/** Gives what `append` needs for an entry of a feed's work. A version's events name whoever brought that version. */
export async function eventsOfWork(
  feed: string,
  entry: FeedEvent,
  markerOf: (at: Timestamp) => Promise<PendingVersion | undefined>,
): Promise<EventsOf> {
  const outcomes = entry.type === 'finished' ? [entry.outcome, ...(entry.followers ?? [])].filter(isNews) : [];
  const stop = stopIn(entry);
  const times = [...outcomes, ...(stop ? [stop] : [])].map(({ at }) => at);
  const markers = await Promise.all(times.map(markerOf));
  const factsOf = ({ at, failure }: { at: Timestamp; failure?: Failure }): EventFacts => {
    const { by = SCHEDULE, name } = markers[times.indexOf(at)] ?? {};
    const isHeld = failure && (isHold(failure) || failure.type === 'FileOutOfOrder');
    const type = isHeld ? 'version.held' : failure ? 'version.failed' : 'version.loaded';
    return { type, subject: feed, by, version: at, file: name, reason: failure?.type };
  };
  return (_, { block, setback }) => {
    if (!stop) return outcomes.map((outcome) => ({ ...factsOf(outcome), ...resultsOf(feed, outcome) }));
    const standing = entry.type === 'blocked' ? block : setback?.isStopped ? setback : undefined;
    return standing?.at === stop.at && standing.failure.type === stop.failure.type ? [] : [factsOf(stop)];
  };
}

/** The version that cannot go on until something changes. */
const stopIn = (entry: FeedEvent): { at: Timestamp; failure: Failure } | undefined =>
  entry.type === 'blocked'
    ? entry.block
    : entry.type === 'setback' && entry.setback.isStopped
      ? entry.setback
      : undefined;

/** A skipped version had its event when it was held, and a retry is news only if it changed the target. */
function isNews({ kind, skipped, superseded, sent, failure, created, updated, deleted }: Outcome): boolean {
  if (kind === 'retry') return created + updated + deleted > 0;
  return !skipped && (!superseded || failure !== undefined || sent === true);
}

function resultsOf(feed: string, outcome: Outcome): Pick<EventFacts, 'counts' | 'keys'> {
  const { at, kind, failure, records, created, updated, deleted, errors, refused } = outcome;
  const results = failure ? (['error'] as const) : RESULT_KINDS;
  const keys = Object.fromEntries(results.map((result) => [result, resultKey(feed, at, result)]));
  if (kind === 'version' && !failure) keys.json = jsonKey(feed, at);
  return { counts: { records, created, updated, deleted, errors, refused }, keys };
}

/** Like `publishEvents`, but a version's arrival comes first, even if the process that received it has died. */
export async function publishFeedEvents(
  services: StoreServices,
  feed: string,
  journal = cachedFeedJournal(services.store, feed),
): Promise<void> {
  const log = eventLogOf(services.store);
  const outbox = journal.outbox();
  if (!outbox?.events.length) return;
  const own = { outbox: () => outbox, release: () => journal.release(outbox) };
  const unannounced = () =>
    log
      .lacking(outbox)
      .flatMap(({ version }) => version ?? [])
      .filter((at) => !log.state.tail.some(({ subject, version }) => subject === feed && version === at));
  try {
    if (unannounced().length > 0) await log.refresh();
    const times = unannounced();
    await publishEvents(services, ...(times.length > 0 ? [await arrivalsOf(services, feed, times)] : []), own);
  } catch (error) {
    leaveToSweep(services)(error);
  }
}

/** A version is pending before the source's journal records it. If its writer died in between, this finishes the job. */
async function arrivalsOf({ store, vault }: StoreServices, feed: string, times: Timestamp[]) {
  const journal = new SourceJournal(store, sourceOfFeed(feed));
  await journal.refresh();
  const isCutOff = journal.feeds.get(feed)?.open.some(({ at, recorded }) => !recorded && times.includes(at));
  const source = isCutOff && (await findSource(vault, sourceOfFeed(feed)));
  return (source ? (await RawHistory.open(store, source)).journal : journal).events;
}
