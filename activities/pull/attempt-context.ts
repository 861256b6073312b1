import type { RawHistory } from '../../adapters/history/raw-history.js';
import type { StoreServices } from '../../adapters/services.js';
import type { PullAttempt, PullProgress, PullSummary } from '../../domain/pull/run.js';
import type { Source } from '../../domain/schemas/source.js';

/** What one attempt works with. Its store waits out an outage, for as long as the attempt is not cancelled. */
export interface AttemptContext extends StoreServices {
  attempt: PullAttempt;
  source: Source;
  history: RawHistory;
  signal: AbortSignal;
  /** Both are changed in place as files arrive. */
  progress: PullProgress;
  summary: PullSummary;
  trace?: (line: string) => void;
}

export function countFile(summary: PullSummary, bytes: number, isNew: boolean): void {
  summary.files++;
  summary.bytes += bytes;
  if (isNew) summary.versions++;
}
