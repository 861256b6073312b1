import type { Failure } from './failures.js';
import { timestampOf, type Timestamp } from './layout.js';

/** One entry of `_error`, without its record. */
export interface ErrorEntry {
  stage: 'extract' | 'transform' | 'load';
  reason: string;
  line?: number;
}

export interface ChangeCounts {
  created: number;
  updated: number;
  deleted: number;
}

export interface Counts extends ChangeCounts {
  records: number;
  /** The entries of `_error`, refused records among them. */
  errors: number;
  refused: number;
}

export const NO_COUNTS: Counts = { records: 0, created: 0, updated: 0, deleted: 0, errors: 0, refused: 0 };

export interface Outcome extends Counts {
  at: Timestamp;
  /** A `retry` sent records again, and a `pull` failed. Neither has a version under `raw/`. */
  kind: 'version' | 'retry' | 'pull';
  /** The version is in history, but was not loaded because a newer version exists. */
  superseded?: boolean;
  /** It held up later versions, until it was dismissed or a corrected file came. */
  skipped?: boolean;
  /** Records of a late file that were left out, because a newer file has set them. */
  outdated?: number;
  /** The fields that the user's table has no column for. */
  left_out?: string[];
  /** Under `records: all`, whether a file went into the firehose's outbox. That does not say that it is delivered. */
  sent?: boolean;
  failure?: Failure;
  finishedMs: number;
}

/** As the API and `--json` show it. */
export const outcomeReport = <Given extends Outcome>({ finishedMs, ...outcome }: Given) => ({
  ...outcome,
  finished: timestampOf(finishedMs),
});

/** The outcomes that make a command fail. */
export const failedOutcomes = <Given extends Outcome>(outcomes: Given[]): (Given & { failure: Failure })[] =>
  outcomes.flatMap((outcome) =>
    outcome.failure && !outcome.skipped ? [{ ...outcome, failure: outcome.failure }] : [],
  );

/** What became of the newest version that was meant to be loaded. */
export const lastLoadOf = <Given extends Pick<Outcome, 'kind' | 'superseded'>>({ outcomes }: { outcomes: Given[] }) =>
  outcomes.findLast(({ kind, superseded }) => kind !== 'pull' && !superseded);
