import { unlessAborted } from '../domain/concurrency.js';
import { isFailure, QuaysideError } from '../domain/failures.js';
import { INTERNAL, timestampOf } from '../domain/layout.js';
import type { StoreServices } from './services.js';

/**
 * Keeps a partner from locking an account. After one refused login, no source or firehose tries the same credentials
 * automatically for an hour. Jobs that start together wait for the first login, so only that one is refused.
 */

const LOGIN_PAUSE_MS = 60 * 60_000;

interface Login {
  /** Names the server in messages. */
  host: string;
  account: unknown;
  /** A person asked for it, so it is always tried. */
  isAsked: boolean;
  /** What a person can do while the account is held back. */
  advice: string;
  signal?: AbortSignal;
  /** Also called while this login waits behind another, whenever that one makes progress. */
  onProgress?: () => void;
}

/** By account: the login that others wait for, which resolves to whether it succeeded. */
const loginsInProgress = new Map<string, { succeeded: Promise<boolean>; listeners: Set<Login> }>();

/** No login was tried. */
export class HeldBack extends QuaysideError {}

const keyOf = ({ vault }: StoreServices, account: unknown): string =>
  `${INTERNAL}refused-logins/${vault.fingerprint(account)}.json`;

export async function guardLogin<T>(
  services: StoreServices,
  login: Login,
  logIn: (onProgress?: () => void) => Promise<T>,
): Promise<T> {
  // Only `quayside download` runs without a secret key, and it never logs in automatically.
  if (services.settings.secretKeys.length === 0) return logIn(login.onProgress);
  const { store } = services;
  const key = keyOf(services, login.account);

  async function tryOnce(onProgress = login.onProgress): Promise<T> {
    const refusal = await store.getJson<{ atMs: number }>(key);
    if (!login.isAsked && refusal && Date.now() < refusal.atMs + LOGIN_PAUSE_MS) {
      const [from, until] = [refusal.atMs, refusal.atMs + LOGIN_PAUSE_MS].map(timestampOf);
      const message = `${login.host} refused these credentials at ${from}, so Quayside does not try them automatically until ${until}. ${login.advice}`;
      throw new HeldBack('AuthenticationFailed', message);
    }
    const session = await logIn(onProgress).catch(async (error: unknown) => {
      // The caller must get the refusal even if the bucket is unavailable. Any other error would make it retry.
      if (isFailure(error, 'AuthenticationFailed')) await store.putJson(key, { atMs: Date.now() }).catch(() => {});
      throw error;
    });
    // Only a login that worked ends the pause. A failure here must not leave the session open.
    if (refusal) await store.remove([key]).catch(() => {});
    return session;
  }

  if (login.isAsked) return tryOnce();
  for (let ahead; (ahead = loginsInProgress.get(key));) {
    ahead.listeners.add(login);
    // The login ahead may hang for minutes, and a cancel does not wait for that.
    if (await unlessAborted(ahead.succeeded, login.signal)) return tryOnce();
  }
  const listeners = new Set([login]);
  const attempt = tryOnce(() => listeners.forEach(({ onProgress }) => onProgress?.()));
  const succeeded = attempt
    .then(
      () => true,
      () => false,
    )
    .finally(() => {
      loginsInProgress.delete(key);
      // The session goes on reporting its progress, which is no longer the others'.
      listeners.clear();
      listeners.add(login);
    });
  loginsInProgress.set(key, { succeeded, listeners });
  return attempt;
}

/** Allows the next login at once, because a person has asked for it. */
export const forgetRefusal = (services: StoreServices, account: unknown): Promise<void> =>
  services.store.remove([keyOf(services, account)]);
