import {
  lanePrefix,
  notesPrefix,
  runsPrefix,
  segmentAt,
  segmentsPrefix,
  streamOf,
  type IntakeLane,
  type Segment,
} from '../../domain/firehose/keys.js';
import type { LaneState } from '../../domain/firehose/ledger.js';
import type { Store } from '../store/store.js';

/** What lies under a lane's pending prefix, oldest first. */
export interface Pending {
  notes: string[];
  runs: string[];
  segments: Segment[];
  /** False if there is more than one look takes in. */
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
 * A listing may miss a segment that lands while it runs, and yet show the writer's next one. Claiming that one would
 * pass over the first. But all that came before a listed segment is there when a second listing starts.
 */
export async function withoutGaps(store: Store, id: string, lane: IntakeLane, listed: Segment[]): Promise<Segment[]> {
  const lastKey = listed.at(-1)?.key;
  if (lastKey === undefined) return [];
  const latestOf = new Map(listed.map(({ writer, sequence }) => [writer, sequence]));
  const segments: Segment[] = [];
  for await (const { key, size } of store.list(segmentsPrefix(id, lane))) {
    const segment = segmentAt(key, size);
    if (segment.sequence <= (latestOf.get(segment.writer) ?? 0)) segments.push(segment);
    if (key >= lastKey) break;
  }
  return segments;
}

/** A segment at or below its mark was either taken already, or landed after its requests had been told of a failure. */
export const isClaimed = ({ marks, retired }: LaneState, segment: Segment): boolean =>
  segment.sequence <= (marks[streamOf(segment)]?.sequence ?? 0) ||
  segment.sequence <= (retired?.writers[segment.writer]?.sequence ?? 0) ||
  segment.acceptedMs < (retired?.beforeMs ?? 0);
