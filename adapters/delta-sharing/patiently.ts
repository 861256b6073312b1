import { setTimeout as sleep } from 'node:timers/promises';
import { backoffMs } from '../../domain/backoff.js';
import { isFailure, QuaysideError } from '../../domain/failures.js';

const ATTEMPTS = 4;
const BACKOFF = { baseDelayMs: 250, maxDelayMs: 2_000 };

/** The server is busy or broken, and may have said when to come back. */
export class Busy extends QuaysideError {
  constructor(
    message: string,
    readonly waitMs = 0,
  ) {
    super('NetworkError', message);
  }
}

/** Rides out a hiccup, so that one request in thousands does not cost the whole poll. Outages are the workflow's. */
export async function patiently<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
  for (let attempt = 1; ; attempt++) {
    try {
      return await request();
    } catch (error) {
      signal.throwIfAborted();
      if (attempt === ATTEMPTS || !isFailure(error, 'NetworkError')) throw error;
      const waitMs = Math.max(backoffMs(BACKOFF, attempt), error instanceof Busy ? error.waitMs : 0);
      await sleep(waitMs, undefined, { signal });
    }
  }
}
