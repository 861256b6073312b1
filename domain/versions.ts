import type { Timestamp } from './layout.js';

/** One file as it was received. */
export interface RawVersion {
  feed: string;
  at: Timestamp;
  /** Of its keys under `raw/`: empty, or with its dot. */
  extension: string;
  /** The file's own name, with its folders if the source is recursive. */
  name: string;
  size: number;
  sha256: string;
  /** The remote file's own time, and no later than the run that fetched it. A replay has its original's. */
  modifiedMs?: number;
  /** For a replay, the version that was first received, through any chain of replays. */
  replayOf?: Timestamp;
}

/** What lies under a feed's pending prefix, as `<at>.json`, until the version is transformed and loaded. */
export interface PendingVersion extends RawVersion {
  /** It is older than the feed's newest file: it is history, and not the feed's present state. */
  superseded: boolean;
  /** The name of that newest file. */
  olderThan?: string;
  /** Set by `replay --allow-deletions`. */
  allowDeletions: boolean;
}
