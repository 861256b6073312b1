import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import { compareFiles, type FileStamp } from '../history/order.js';
import type { PendingVersion } from '../history/versions.js';
import type { VersionSettings } from '../sources/feed-schema.js';

/** A version's file, and its place among the feed's others. A correction takes the place of the file that it corrects. */
export interface PlacedFile extends FileStamp {
  /** When the file first came. It orders the files that their names and times do not. */
  cameAt: Timestamp;
  /** Under a name that the partner uses for every file, a file from this time on is the next one, and no correction. */
  nextDueMs?: number;
}

/** A version that the target does not hold in full. It is a problem until another version mends it, or it is dismissed. */
export interface Gap {
  at: Timestamp;
  failure: Failure;
  file?: PlacedFile;
  /** For a replay, the version that was received. */
  replayOf?: Timestamp;
  /** No version mends it. */
  isLasting?: boolean;
}

/** Files that come closer together than this are somebody's tries, and no routine. */
const SHORTEST_ROUTINE_MS = 60_000;
const LONGEST_CORRECTION_MS = 12 * 3_600_000;

const timeOf = ({ modifiedMs, cameAt }: Omit<PlacedFile, 'name'>): number => modifiedMs ?? Date.parse(cameAt);

/** Whether the version is the gap's own file again, or a corrected one. */
export function mends(version: PendingVersion, { at, replayOf = at, file, isLasting }: Gap): boolean {
  if (isLasting) return false;
  if (version.replayOf) return version.replayOf === replayOf;
  const sentMs = timeOf({ modifiedMs: version.modifiedMs, cameAt: version.at });
  return version.at > at && version.name === file?.name && sentMs < (file.nextDueMs ?? Infinity);
}

/** `previous` is the file that was loaded last. */
export function placeOf(version: PendingVersion, gaps: Gap[], previous: PlacedFile | undefined): PlacedFile {
  const corrected = gaps.find((gap) => gap.file && mends(version, gap))?.file;
  if (corrected) return corrected;
  const { name, modifiedMs, at, replayOf = at } = version;
  const file = { name, modifiedMs, cameAt: replayOf };
  const routineMs = previous?.name === name ? timeOf(file) - timeOf(previous) : 0;
  if (routineMs < SHORTEST_ROUTINE_MS) return file;
  return { ...file, nextDueMs: timeOf(file) + Math.min(routineMs / 2, LONGEST_CORRECTION_MS) };
}

export const isNewer = (one: PlacedFile, other: PlacedFile, order: VersionSettings['order']): boolean =>
  (compareFiles(one, other, order) || Date.parse(one.cameAt) - Date.parse(other.cameAt)) > 0;

/** As the status shows it. */
export const gapReport = ({ at, file, failure }: Gap) => ({ at, file: file?.name, failure });
