import type { Store } from '../../platform/store/store.js';
import {
  lanePrefix,
  notesPrefix,
  numberIn,
  runsPrefix,
  segmentAt,
  segmentNameStart,
  segmentsPrefix,
  streamOf,
  type IntakeLane,
  type Segment,
} from './keys.js';
import type { Lane, LaneState, Ledger } from './ledger.js';

/** What lies under a lane's pending prefix, oldest first. */
export interface Pending {
  notes: string[];
  runs: string[];
  segments: Segment[];
  /** False if the listing stopped at its limit. */
  isComplete: boolean;
}

const MOST_OBJECTS = 10_000;

export async function listPending(store: Store, id: string, lane: IntakeLane, limit = MOST_OBJECTS): Promise<Pending> {
  const pending: Pending = { notes: [], runs: [], segments: [], isComplete: true };
  const [notes, runs] = [notesPrefix(id, lane), runsPrefix(id)];
  for await (const { key, size } of store.list(lanePrefix(id, lane))) {
    if (key.startsWith(notes)) pending.notes.push(key);
    else if (key.startsWith(runs)) pending.runs.push(key);
    else if (pending.segments.push(segmentAt(key, size)) === limit) return { ...pending, isComplete: false };
  }
  return pending;
}

/**
 * Adds the segments that the listing missed. Each segment's name points to its writer's previous segment. A claim
 * without them would move the writer's mark past unread messages. A listing misses a segment that is written while it
 * runs, and on distributed MinIO a segment that some drives lack. Read `ledger` after the listing. Resolves to a
 * segment that is neither claimed nor in the bucket, if there is one.
 */
export async function fillGaps(store: Store, id: string, lane: IntakeLane, { segments }: Pending, ledger: Ledger) {
  const listed = new Set(segments.map(segmentNameStart));
  try {
    // The loop also reaches those that it adds.
    for (const segment of segments) {
      const previous = segment.previous && { ...segment, ...segment.previous };
      if (!previous || listed.has(segmentNameStart(previous)) || isClaimed(ledger.lanes[lane], previous)) continue;
      const [found] = await store.listAll(segmentsPrefix(id, lane) + segmentNameStart(previous));
      listed.add(segmentNameStart(previous));
      if (found) segments.push(segmentAt(found.key, found.size));
      else if (previous.acceptedMs >= (ledger.skipGapsBeforeMs ?? 0)) return previous;
    }
    return undefined;
  } finally {
    segments.sort((one, other) => (one.key < other.key ? -1 : 1));
  }
}

/** The keys of the segments that are claimed, and of the runs that no claim names or ever will. */
export function leftoversIn({ segments, runs }: Pending, ledger: Ledger, lane: Lane): string[] {
  const live = new Set(ledger.runs.map(({ key }) => key));
  return [
    ...segments.filter((segment) => isClaimed(ledger.lanes[lane], segment)).map(({ key }) => key),
    ...runs.filter((key) => !live.has(key) && numberIn(key) < ledger.lanes[lane].version),
  ];
}

/** A segment at or below its mark was either taken already, or landed after its requests had been told of a failure. */
export const isClaimed = ({ marks, retired }: LaneState, segment: Segment): boolean =>
  segment.sequence <= (marks[streamOf(segment)]?.sequence ?? 0) ||
  segment.sequence <= (retired?.writers[segment.writer]?.sequence ?? 0) ||
  segment.acceptedMs < (retired?.beforeMs ?? 0);
