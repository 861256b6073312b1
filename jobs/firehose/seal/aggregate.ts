import { failureOf, isTransient } from '../../../domain/failures.js';
import { groupBy, inLots, sumOf } from '../../../domain/grouping.js';
import type { Services } from '../../../platform/services.js';
import { findFirehose } from '../firehoses.js';
import { batchOf, bytesOf, runsPrefix, SMALL_SEGMENT_BYTES, type Stored } from '../keys.js';
import { emptyFileDueMs, sealEmptyWindows } from './empty-windows.js';
import { LaneReader, untilNotOvertaken } from './lane-reader.js';
import { sealWindow, type WindowWork } from './seal-window.js';

/** `heavy` means that nothing was done, because the work must run on the heavy task queue. */
export type AggregateStep = 'again' | 'idle' | 'heavy' | { waitMs: number };

/** Time for the writes that began at the very end of a window to finish. */
const GRACE_MS = 1_000;
const LIGHT_BYTES = 4_000_000;
const RUN_BYTES = 8_000_000;
const COMPACT_FROM_SEGMENTS = 200;
const AFTER_FAILURE_MS = 60_000;

/** Seals the windows that have ended, or all of them if a flush asks, and compacts the others. */
export async function aggregate(
  services: Services,
  id: string,
  { mayBeHeavy, signal }: { mayBeHeavy: boolean; signal?: AbortSignal },
): Promise<AggregateStep> {
  const firehose = await findFirehose(services.vault, id);
  if (!firehose) return 'idle';
  return untilNotOvertaken(async () => {
    const nowMs = Date.now();
    const reader = await LaneReader.of(services, id, 'messages');
    const { ledger, pending, segments } = reader;
    const isFlushed = pending.notes.length > 0 || firehose.deletedMs !== undefined;
    const isDue = ({ endMs }: Stored) => pending.isComplete && (isFlushed || endMs + GRACE_MS <= nowMs);
    const due = groupBy([...ledger.state.runs, ...segments].filter(isDue), batchOf);
    const crowded = groupBy(
      segments.filter((segment) => !isDue(segment)),
      batchOf,
    ).filter((group) => !pending.isComplete || isCrowded(group));
    if (!mayBeHeavy && bytesOf([...due, ...crowded].flat()) > LIGHT_BYTES) return 'heavy';

    const work = { services, firehose, reader, signal };
    try {
      for (const sources of due.sort(([one], [other]) => one.acceptedMs - other.acceptedMs)) {
        await sealEmptyWindows(work, firstWaitingMs(reader), nowMs);
        // A flush must not pass over a window that has just ended, and that may yet prove empty.
        const emptyDueMs = emptyFileDueMs(firehose, ledger.state, firstWaitingMs(reader));
        if (emptyDueMs < Infinity) return { waitMs: emptyDueMs - Date.now() };
        await sealWindow(work, sources);
      }
      if (pending.isComplete) await sealEmptyWindows(work, firstWaitingMs(reader), nowMs);
      for (const group of crowded) await compact(work, group);
    } catch (error) {
      if (signal?.aborted || isTransient(failureOf(error))) throw error;
      await reader.reportFailure(error);
      return { waitMs: AFTER_FAILURE_MS };
    }
    if (!pending.isComplete) return 'again';
    await services.store.remove(pending.notes);
    return untilNextEnd(reader, nowMs, emptyFileDueMs(firehose, ledger.state, firstWaitingMs(reader)));
  });
}

/** The start of the first window in which messages wait. */
const firstWaitingMs = ({ ledger, segments }: LaneReader): number =>
  [...ledger.state.runs, ...segments].reduce((first, { startMs }) => Math.min(first, startMs), Infinity);

const isCrowded = (segments: Stored[]): boolean =>
  (segments.length >= COMPACT_FROM_SEGMENTS || bytesOf(segments) >= RUN_BYTES) &&
  bytesOf(segments) < segments.length * SMALL_SEGMENT_BYTES;

async function compact({ services, firehose, reader, signal }: WindowWork, segments: Stored[]): Promise<void> {
  for (const lot of inLots(segments, RUN_BYTES, ({ bytes }) => bytes)) {
    signal?.throwIfAborted();
    const buffers: Buffer[] = [];
    for await (const bytes of reader.read(lot)) buffers.push(bytes);
    const key = runsPrefix(firehose.id) + reader.newName();
    await services.store.put(key, Buffer.concat(buffers));
    const { startMs, endMs, revision, acceptedMs } = lot[0]!;
    const count = sumOf(lot, (segment) => segment.count);
    await reader.claim(lot, { runs: [{ key, bytes: bytesOf(lot), count, startMs, endMs, revision, acceptedMs }] });
  }
}

/** Also waits for the end of a flushed window, because the API nodes announce each window only once. */
function untilNextEnd(
  { ledger: { state }, segments }: LaneReader,
  lookedMs: number,
  emptyDueMs: number,
): AggregateStep {
  const marked = Object.values(state.lanes.messages.marks).map(({ windowEndMs }) => windowEndMs);
  const dueMs = [...marked, ...[...state.runs, ...segments].map(({ endMs }) => endMs)]
    .map((endMs) => endMs + GRACE_MS)
    .reduce((soonest, timeMs) => (timeMs > lookedMs ? Math.min(soonest, timeMs) : soonest), emptyDueMs);
  return dueMs === Infinity ? 'idle' : { waitMs: dueMs - Date.now() };
}
