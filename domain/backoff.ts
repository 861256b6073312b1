import { isTransient, type Failure } from './failures.js';

interface Backoff {
  baseDelayMs: number;
  maxDelayMs: number;
}

export interface RetryPolicy extends Backoff {
  attempts: number;
}

/** What follows a failed attempt, for pulls, loads, deliveries and polls alike. */
type NextStep =
  /** Trying again would fail the same way, or lock the account. A person has to act. */
  { action: 'stop' } | { action: 'give up' } | { action: 'retry'; waitMs: number; usesAttempt: boolean };

/** The wait after the given attempt, counted from 1, has failed. */
export function backoffMs({ baseDelayMs, maxDelayMs }: Backoff, attempt: number): number {
  return Math.min(maxDelayMs, baseDelayMs * 2 ** Math.min(attempt - 1, 40));
}

/** `attempt` counts from 1. A failure because the bucket is unavailable does not use up an attempt. */
export function afterFailure(failure: Failure, attempt: number, policy: RetryPolicy): NextStep {
  if (!isTransient(failure)) return { action: 'stop' };
  const usesAttempt = failure.type !== 'StoreUnavailable';
  if (usesAttempt && attempt >= policy.attempts) return { action: 'give up' };
  return { action: 'retry', waitMs: backoffMs(policy, attempt), usesAttempt };
}
