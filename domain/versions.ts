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
}

/** What lies under a feed's pending prefix, as `<at>.json`, until the version is transformed and loaded. */
export interface PendingVersion extends RawVersion {
  /** Under `order: name`, it sorts before the newest file: it is history, and not the feed's present state. */
  superseded: boolean;
  /** Set by `replay --allow-deletions`. */
  allowDeletions: boolean;
}
