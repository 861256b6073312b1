export interface Backoff {
  baseDelayMs: number;
  maxDelayMs: number;
}

export interface RetryPolicy extends Backoff {
  attempts: number;
}

/** The wait after the given attempt, counted from 1, has failed. */
export function backoffMs({ baseDelayMs, maxDelayMs }: Backoff, attempt: number): number {
  return Math.min(maxDelayMs, baseDelayMs * 2 ** Math.min(attempt - 1, 40));
}
