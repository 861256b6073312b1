import { text } from 'node:stream/consumers';
import pLimit from 'p-limit';
import type { FailureType } from '../../domain/failures.js';
import {
  historyPrefix,
  jsonKey,
  RESULT_KINDS,
  resultKey,
  timestampInKey,
  timestampOf,
  type Timestamp,
} from '../../domain/layout.js';
import type { Store } from '../../platform/store/store.js';
import { cachedFeedJournal, pendingVersions } from '../feed/feed-journal.js';
import { isHold } from '../feed/guards.js';
import { isFinished, type FeedState } from '../feed/state.js';
import { newestObjects, requireVersions, timestampInHistory } from '../history/find-versions.js';
import type { AskedTime } from '../history/parse-time.js';
import { outcomeIn, type StoredOutcome } from '../history/result-files.js';
import { describeObject, ORIGINS } from '../history/versions.js';
import { countResults } from './change-pages.js';
import type { Arrival, Version } from './version-reports.js';

type Fate = Pick<Version, 'state' | 'failure' | 'counts'>;

/** What the bucket and the feed's journal say of the listed versions. */
interface Known {
  state: FeedState;
  pending: Set<Timestamp>;
  /** Of their `json` and `result` objects, by key. */
  sizes: Map<string, number>;
  /** Each version's share of `MOST_COUNTED_BYTES`. */
  countedBytes: number;
}

export const REQUESTS_AT_ONCE = 32;
const HOLD_ENTRY_BYTES = 4_000;
const EMPTY_BYTES = '[]\n'.length;
/** Release 0.1.0 stored no counts. A listing reads this much of its result files to count them. */
const MOST_COUNTED_BYTES = 100_000_000;

/** The newest `limit` versions at or before `until`, oldest first. Throws `NotFound` for a feed that has none at all. */
export async function findVersions(
  store: Store,
  feed: string,
  { limit = Infinity, until }: { limit?: number; until?: AskedTime },
): Promise<Version[]> {
  const last = until && (await timestampInHistory(store, feed, until));
  const keys = (await newestObjects(store, feed, 'raw', limit, last)).map(({ key }) => key);
  if (keys.length === 0) return requireVersions(store, feed).then(() => []);
  const inTurn = pLimit(REQUESTS_AT_ONCE);
  const [arrivals, known] = await Promise.all([
    inTurn.map(keys, (key) => arrivalOf(store, feed, key)),
    whatIsKnown(store, feed, timestampInKey(keys[0]!)!, timestampInKey(keys.at(-1)!)!),
  ]);
  return inTurn.map(
    arrivals.filter((arrival) => arrival !== undefined),
    async (arrival) => ({
      ...arrival,
      ...(await fateOf(store, feed, arrival.at, { ...known, countedBytes: MOST_COUNTED_BYTES / keys.length })),
      stages: stagesOf(feed, arrival.at, known.sizes),
    }),
  );
}

/** `key` is a history object's, under `raw/`. Resolves to nothing if the version has been removed. */
export async function arrivalOf(store: Store, feed: string, key: string): Promise<Arrival | undefined> {
  const object = await store.stat(key);
  const version = object && (await describeObject(store, feed, object));
  if (!version) return undefined;
  const { at, name, size, sha256, replayOf, modifiedMs } = version;
  const { origin, by } = object.metadata;
  return {
    at,
    name,
    size,
    sha256,
    origin: ORIGINS.find((each) => each === origin),
    replay_of: replayOf,
    by,
    modified: modifiedMs ? timestampOf(modifiedMs) : undefined,
  };
}

/** In this order, a version that finishes meanwhile shows as waiting or with its results, and never as only stored. */
async function whatIsKnown(store: Store, feed: string, first: Timestamp, last: Timestamp) {
  const pending = new Set(await pendingVersions(store, feed));
  const state = { ...(await cachedFeedJournal(store, feed).refresh()) };
  const sizes = new Map<string, number>();
  await Promise.all(
    [historyPrefix('json', feed), historyPrefix('result', feed)].map(async (prefix) => {
      for await (const { key, size } of store.list(prefix, { startAfter: prefix + first })) {
        if (key.slice(prefix.length, prefix.length + last.length) > last) break;
        sizes.set(key, size);
      }
    }),
  );
  return { state, pending, sizes };
}

const stagesOf = (feed: string, at: Timestamp, sizes: Known['sizes']): Version['stages'] => [
  'raw',
  ...(sizes.has(jsonKey(feed, at)) ? (['json'] as const) : []),
  ...RESULT_KINDS.filter((kind) => sizes.has(resultKey(feed, at, kind))),
];

async function fateOf(store: Store, feed: string, at: Timestamp, known: Known): Promise<Fate> {
  const { state, pending, sizes } = known;
  const recent = state.outcomes.find((each) => each.at === at);
  if (recent) return { ...fateIn({ ...recent, failure: recent.failure?.type }), failure: recent.failure };
  const errorKey = resultKey(feed, at, 'error');
  if (pending.has(at) && !(isFinished(state, at) ?? sizes.has(errorKey))) return fateOfPending(at, state);
  if (!sizes.has(errorKey)) return { state: 'stored' };
  const stored = outcomeIn((await store.stat(errorKey))?.metadata ?? {});
  const fate = stored ? fateIn(stored) : await fateByResults(store, feed, at, known);
  const { failure } = state.gaps.find((gap) => gap.at === at) ?? {};
  return failure ? { ...fate, state: stateAfter(failure.type), failure } : fate;
}

function fateOfPending(at: Timestamp, { block, setback }: FeedState): Fate {
  if (setback?.at === at) return { state: 'failing', failure: setback.failure };
  if (block?.at === at && !block.decision) return { state: stateAfter(block.failure.type), failure: block.failure };
  return { state: 'waiting' };
}

function fateIn(outcome: StoredOutcome): Fate {
  const { failure: type, skipped, superseded, sent, records, created, updated, deleted, errors } = outcome;
  const state = skipped ? 'skipped' : type ? stateAfter(type) : superseded && !sent ? 'late' : 'loaded';
  const wasRead = !skipped && state !== 'unreadable';
  const counts = { records: wasRead ? records : undefined, created, updated, deleted, errors };
  return { state, failure: type && { type }, counts };
}

function stateAfter(type: FailureType): Version['state'] {
  if (isHold({ type, message: '' })) return 'held';
  return type === 'FileOutOfOrder' ? 'late' : type === 'BadData' ? 'unreadable' : 'partly_loaded';
}

/** Release 0.1.0 left the same empty files for an unchanged version and for a late one. */
async function fateByResults(store: Store, feed: string, at: Timestamp, known: Known): Promise<Fate> {
  const [errorBytes = 0, ...changeBytes] = (['error', 'created', 'updated', 'deleted'] as const).map((kind) =>
    known.sizes.get(resultKey(feed, at, kind)),
  );
  const hasChanges = changeBytes.some((size = 0) => size > EMPTY_BYTES);
  const isHeld = async () =>
    errorBytes > EMPTY_BYTES && (await endsInHold(store, resultKey(feed, at, 'error'), errorBytes));
  const state = hasChanges
    ? 'loaded'
    : !changeBytes.some(Boolean)
      ? 'unreadable'
      : (await isHeld())
        ? 'held'
        : 'processed';
  const bytes = changeBytes.reduce((sum: number, size = 0) => sum + size, errorBytes);
  return { state, counts: bytes <= known.countedBytes ? await countResults(store, feed, at) : undefined };
}

/** A guard's entry comes last, and is the only one of the load that has no record. */
async function endsInHold(store: Store, key: string, size: number): Promise<boolean> {
  const end = await text(store.readRange(key, Math.max(0, size - HOLD_ENTRY_BYTES), size));
  return /^\{"stage":"load",.*"line":null,"record":null\}$/.test(end.split('\n').at(-3) ?? '');
}
