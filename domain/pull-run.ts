import type { Failure } from './failures.js';

export interface PullRequest {
  source: string;
  /** After a refused login, a scheduled run does not try to log in. A manual run always tries. */
  scheduled: boolean;
  /** Who started a manual run. */
  by?: string;
}

export interface PullAttempt extends PullRequest {
  runId: string;
  /** When the run began, by Temporal's clock. */
  startedMs: number;
  attempt: number;
  attempts: number;
  previousFailure?: Failure;
}

/** An attempt's heartbeat. */
export interface PullProgress {
  attempt: number;
  attempts: number;
  previousFailure?: Failure;
  files: number;
  totalFiles: number;
  bytes: number;
  totalBytes: number;
  /** The last time that the attempt had to wait for the store. */
  storeFailure?: { message: string; atMs: number };
}

/** The last failed attempt of a running pull. It is in the workflow's memo, because no activity runs during a wait. */
export interface PullRetry {
  failure: Failure;
  attempt: number;
  attempts: number;
  /** When the first attempt failed. */
  sinceMs: number;
  nextTryMs: number;
}

export const retryInMemo = (memo: Record<string, unknown> | undefined) => memo?.retry as PullRetry | undefined;

/** Why `after` left a fetched file for a later run. Each text follows "left on the server". */
export const LEFT_BECAUSE = {
  recent: 'until unchanged for 5 minutes',
  cut: 'for lack of a final line end, as in an unfinished upload',
  changed: 'because the server does not report the size and time that were fetched',
};
export type LeftBecause = keyof typeof LEFT_BECAUSE;

export interface Unmarked {
  path: string;
  /** Follows "waits for". */
  marker: string;
}

export interface PullSummary {
  source: string;
  startedMs: number;
  attempts: number;
  /** The remote directory; absent for a URL. */
  directory?: string;
  /** Absent under `local_copy: false`. */
  localFolder?: string;
  /** Files fetched in this run, and their bytes. */
  files: number;
  bytes: number;
  /** The versions that the fetched files added. A new file adds one to each feed that shares it. */
  versions: number;
  /** Not fetched, because they are known to be unchanged. */
  skipped: number;
  /** Left for a later run by `ready`. */
  notReady: number;
  /** The first of those that lacks its done-file, and has not been fetched before. */
  unmarked?: Unmarked;
  /** Left for a later run by `append` or `forward`, until they have been unchanged for 5 minutes. */
  settling?: number;
  /** For each firehose of `forward`, how many files the run gave it. */
  forwarded?: Record<string, number>;
  /** The rules of `forward` that no listed file matches. */
  unmatchedRules?: string[];
  /** The files that `after` left alone because no rule of `forward` and no feed matches them, and the first few paths. */
  unmatchedFiles?: { count: number; paths: string[] };
  /** The new feeds that started from a sibling's newest version. */
  newFeeds?: string[];
  /** How many fetched files `after` did not delete or move. */
  leftOnServer?: Partial<Record<LeftBecause, number>>;
  /** Names the files that could not be downloaded. The run then fails, with this summary as its failure's details. */
  unreadable?: string;
  /** The source's declared feeds. */
  feeds: string[];
}

/** An attempt that succeeds also notes the outcome and hands over to the feeds, if it can. Then it says `isFinished`. */
export type AttemptResult = PullSummary & { isFinished?: true };

export interface EndedRun {
  runId: string;
  startedMs: number;
  finishedMs: number;
  attempts: number;
  summary?: PullSummary;
  failure?: Failure;
}

/** A source's last run. It is stored in the bucket, because Temporal deletes old histories. */
export interface LastRun extends EndedRun {
  /** For a cancelled run, the failed run before it. A cancellation mends nothing. */
  failedRun?: EndedRun;
  lastSuccessMs?: number;
  /** The remote directory that a run last found. */
  lastDirectory?: string;
  /** When a run last brought a new version. */
  lastVersionMs?: number;
  /** With the time of the first run that found it waiting. */
  unmarked?: Unmarked & { sinceMs: number };
}

export const pullWorkflowId = (source: string): string => `pull/${source}`;
