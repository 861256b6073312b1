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
import type { Outcome } from '../../domain/outcome.js';
import { itemOn } from '../../formats/records/json-array.js';
import type { Store } from '../../platform/store/store.js';
import { cachedFeedJournal, pendingVersions } from '../feed/feed-journal.js';
import { isHold } from '../feed/guards.js';
import { isFinished, type FeedState } from '../feed/state.js';
import { newestObjects, requireVersions, timestampInHistory } from '../history/find-versions.js';
import type { AskedTime } from '../history/parse-time.js';
import { describeObject, ORIGINS } from '../history/versions.js';
import type { Arrival, Version } from './version-reports.js';

type Fate = Pick<Version, 'state' | 'failure' | 'counts'>;

/** What the bucket and the feed's journal say of the listed versions. */
interface Known {
  state: FeedState;
  pending: Set<Timestamp>;
  /** Of their `json` and `result` objects, by key. */
  sizes: Map<string, number>;
}

export const REQUESTS_AT_ONCE = 32;
const EMPTY_BYTES = '[]\n'.length;
/** Release 0.1.0 stored no counts. Larger result files would make a listing slow. */
const MOST_COUNTED_BYTES = 250_000;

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
    async (arrival) => {
      const stages = stagesOf(feed, arrival.at, known);
      return { ...arrival, ...(await fateOf(store, feed, arrival.at, stages, known)), stages };
    },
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
async function whatIsKnown(store: Store, feed: string, first: Timestamp, last: Timestamp): Promise<Known> {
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

const stagesOf = (feed: string, at: Timestamp, { sizes }: Known): Version['stages'] => [
  'raw',
  ...(sizes.has(jsonKey(feed, at)) ? (['json'] as const) : []),
  ...RESULT_KINDS.filter((kind) => sizes.has(resultKey(feed, at, kind))),
];

async function fateOf(store: Store, feed: string, at: Timestamp, stages: Version['stages'], known: Known) {
  const { state, pending } = known;
  const outcome = state.outcomes.find((each) => each.at === at);
  if (outcome) return fateIn(outcome);
  if (pending.has(at) && !(isFinished(state, at) ?? stages.includes('error'))) return fateOfPending(at, state);
  if (!stages.includes('error')) return { state: 'stored' } satisfies Fate;
  const { failure } = state.gaps.find((gap) => gap.at === at) ?? {};
  const fate = await fateByResults(store, feed, at, stages, known);
  return failure ? { ...fate, state: stateAfter(failure.type), failure } : fate;
}

function fateOfPending(at: Timestamp, { block, setback }: FeedState): Fate {
  if (setback?.at === at) return { state: 'failing', failure: setback.failure };
  if (block?.at === at && !block.decision) return { state: stateAfter(block.failure.type), failure: block.failure };
  return { state: 'waiting' };
}

function fateIn(outcome: Outcome): Fate {
  const { failure, skipped, superseded, sent, records, created, updated, deleted, errors } = outcome;
  const unfailed = superseded && !sent ? 'late' : 'loaded';
  const state = skipped ? 'skipped' : failure ? stateAfter(failure.type) : unfailed;
  return { state, failure, counts: { records, created, updated, deleted, errors } };
}

function stateAfter(type: FailureType): Version['state'] {
  if (isHold({ type, message: '' })) return 'held';
  return type === 'FileOutOfOrder' ? 'late' : type === 'BadData' ? 'unreadable' : 'partly_loaded';
}

/** In release 0.1.0, an unchanged, a held and a late version all left the same empty files. */
async function fateByResults(
  store: Store,
  feed: string,
  at: Timestamp,
  stages: Version['stages'],
  { sizes }: Known,
): Promise<Fate> {
  const files = RESULT_KINDS.map((kind) => resultKey(feed, at, kind)).map((key) => ({
    key,
    size: sizes.get(key) ?? 0,
  }));
  const hasChanges = files.slice(0, -1).some(({ size }) => size > EMPTY_BYTES);
  const state = hasChanges ? 'loaded' : stages.includes('created') ? 'processed' : 'unreadable';
  if (files.some(({ size }) => size > MOST_COUNTED_BYTES)) return { state };
  const [created = 0, updated = 0, deleted = 0, errors = 0] = await Promise.all(
    files.map(async ({ key, size }) =>
      size > EMPTY_BYTES ? (await store.get(key))?.toString().split('\n').filter(itemOn).length : 0,
    ),
  );
  return { state, counts: { created, updated, deleted, errors } };
}
