import pLimit, { type LimitFunction } from 'p-limit';
import { isFailure, QuaysideError } from '../../domain/failures.js';
import { INTERNAL, timestampOf } from '../../domain/layout.js';
import type { AttemptContext } from './attempt-context.js';

const HOLD_BACK_MS = 60 * 60_000;

/** Twelve sources on one account fire at the same minute. Taking turns, they spend one refused login between them. */
const turns = new Map<string, LimitFunction>();

/** Runs `tryLogin`. After a refused login, scheduled runs hold back, so that the partner does not lock the account. */
export async function logIn<T>(
  { store, vault, settings, signal, attempt: { scheduled } }: AttemptContext,
  host: string,
  credentials: unknown,
  tryLogin: () => Promise<T>,
): Promise<T> {
  // Only `quayside download` runs without a key, and it has no schedules to protect.
  if (settings.secretKeys.length === 0) return tryLogin();
  const key = `${INTERNAL}refused-logins/${vault.fingerprint([host, credentials])}.json`;

  async function tryOnce(): Promise<T> {
    const refusal = await store.getJson<{ atMs: number }>(key);
    if (scheduled && refusal && Date.now() < refusal.atMs + HOLD_BACK_MS) {
      throw new QuaysideError(
        'AuthenticationFailed',
        `${host} refused these credentials at ${timestampOf(refusal.atMs)}, so scheduled runs do not try them until ${timestampOf(refusal.atMs + HOLD_BACK_MS)}. Apply new ones, or try now with \`quayside run\`.`,
      );
    }
    if (refusal) await store.remove([key]);
    return tryLogin().catch(async (error: unknown) => {
      if (isFailure(error, 'AuthenticationFailed')) await store.putJson(key, { atMs: Date.now() });
      throw error;
    });
  }

  if (!scheduled) return tryOnce();
  const turn = turns.get(key) ?? pLimit(1);
  turns.set(key, turn);
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    // The login ahead may hang for minutes, and a cancel does not wait for that.
    const leave = (): void => reject(signal.reason);
    signal.addEventListener('abort', leave);
    void turn(async () => {
      signal.removeEventListener('abort', leave);
      if (!signal.aborted) await tryOnce().then(resolve, reject);
    });
  });
}
