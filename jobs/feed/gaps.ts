import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import { compareFiles, type FileStamp, type OrderSettings } from '../history/order.js';
import type { PendingVersion } from '../history/versions.js';

/** A file and its position in the feed's order. A correction takes the position of the file that it corrects. */
export interface OrderedFile extends FileStamp {
  /** When the file first arrived. It breaks ties between files that names and modification times do not order. */
  cameAt: Timestamp;
  /** If every file has the same name: from this time on, a file is the next regular one, not a correction. */
  nextDueMs?: number;
}

/** A version that is not fully loaded. It is a problem until another version fixes it, or it is dismissed. */
export interface Gap {
  at: Timestamp;
  failure: Failure;
  file?: OrderedFile;
  /** For a replay, the version that was received. */
  replayOf?: Timestamp;
  /** No later version fixes it. It must be dismissed. */
  isLasting?: boolean;
  /** It is from a feed with `append`. */
  isAppended?: boolean;
}

/** Files that arrive closer together than this are manual tries, not a regular schedule. */
const SHORTEST_ROUTINE_MS = 60_000;
const LONGEST_CORRECTION_MS = 12 * 3_600_000;

export const timeOf = ({ modifiedMs, cameAt }: Omit<OrderedFile, 'name'>): number => modifiedMs ?? Date.parse(cameAt);

/** Whether nothing of the version reached the target. */
export const isUnsent = ({ failure }: Gap): boolean => failure.type !== 'PartlyLoaded';

/** Whether the version is the gap's own file again, or a corrected one. */
export function mends(version: PendingVersion, { at, replayOf = at, file, isLasting }: Gap): boolean {
  if (isLasting) return false;
  if (version.replayOf) return version.replayOf === replayOf;
  return version.at > at && version.name === file?.name && sentMsOf(version) < (file.nextDueMs ?? Infinity);
}

/** `previous` is the file that was loaded last. */
export function orderedFileOf(version: PendingVersion, gaps: Gap[], previous: OrderedFile | undefined): OrderedFile {
  const corrected = gaps.find((gap) => gap.file && mends(version, gap))?.file;
  if (corrected) return corrected;
  const { name, modifiedMs, at, replayOf = at } = version;
  const file = { name, modifiedMs, cameAt: replayOf };
  const routineMs = previous?.name === name ? timeOf(file) - timeOf(previous) : 0;
  if (routineMs < SHORTEST_ROUTINE_MS) return file;
  return { ...file, nextDueMs: timeOf(file) + Math.min(routineMs / 2, LONGEST_CORRECTION_MS) };
}

export const isNewer = (one: OrderedFile, other: OrderedFile, settings: OrderSettings): boolean =>
  (compareFiles(one, other, settings) || Date.parse(one.cameAt) - Date.parse(other.cameAt)) > 0;

/** As the status shows it. */
export const gapReport = ({ at, file, failure }: Gap) => ({ at, file: file?.name, failure });

/** When the partner wrote a version, or else when it first came. */
export const sentMsOf = ({ modifiedMs, at, replayOf: cameAt = at }: PendingVersion): number =>
  timeOf({ modifiedMs, cameAt });
