import type { Failure } from '../failures.js';
import { timestampOf, type Timestamp } from '../layout.js';

/** One entry of `_error`, without its record. */
export interface ErrorEntry {
  stage: 'extract' | 'transform' | 'load';
  reason: string;
  line?: number;
}

export interface Counts {
  records: number;
  created: number;
  updated: number;
  deleted: number;
  /** The entries of `_error`, refused records among them. */
  errors: number;
  refused: number;
}

export const NO_COUNTS: Counts = { records: 0, created: 0, updated: 0, deleted: 0, errors: 0, refused: 0 };

export interface Outcome extends Counts {
  at: Timestamp;
  /** A `retry` sent refused records again, and a `pull` failed. Neither has a version under `raw/`. */
  kind: 'version' | 'retry' | 'pull';
  /** It went into history, and was not loaded because a newer version stands. */
  superseded?: boolean;
  failure?: Failure;
  finishedMs: number;
}

/** As the API and `--json` show it. */
export const outcomeReport = <Given extends Outcome>({ finishedMs, ...outcome }: Given) => ({
  ...outcome,
  finished: timestampOf(finishedMs),
});
