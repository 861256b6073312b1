import { isFailure, QuaysideError } from '../domain/failures.js';
import { INTERNAL, timestampOf } from '../domain/layout.js';
import type { StoreServices } from './services.js';

/**
 * Keeps a partner from locking an account. After one refused login, no source or firehose tries the same credentials by
 * itself for an hour. Twelve of them that start in the same minute spend one refused login between them.
 */

const HOLD_BACK_MS = 60 * 60_000;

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

/** No login was tried. */
export class HeldBack extends QuaysideError {}

/** By account: the login that others wait for, which resolves to whether it succeeded. */
const underWay = new Map<string, { succeeded: Promise<boolean>; listeners: Set<Login> }>();

const keyOf = ({ vault }: StoreServices, account: unknown): string =>
  `${INTERNAL}refused-logins/${vault.fingerprint(account)}.json`;

export async function guardLogin<T>(
  services: StoreServices,
  login: Login,
  logIn: (onProgress?: () => void) => Promise<T>,
): Promise<T> {
  // Only `quayside download` runs without a key, and nothing there runs by itself.
  if (services.settings.secretKeys.length === 0) return logIn(login.onProgress);
  const { store } = services;
  const key = keyOf(services, login.account);

  async function tryOnce(onProgress = login.onProgress): Promise<T> {
    const refusal = await store.getJson<{ atMs: number }>(key);
    if (!login.isAsked && refusal && Date.now() < refusal.atMs + HOLD_BACK_MS) {
      const [from, until] = [refusal.atMs, refusal.atMs + HOLD_BACK_MS].map(timestampOf);
      const message = `${login.host} refused these credentials at ${from}, so Quayside does not try them by itself until ${until}. ${login.advice}`;
      throw new HeldBack('AuthenticationFailed', message);
    }
    if (refusal) await store.remove([key]);
    return logIn(onProgress).catch(async (error: unknown) => {
      // The refusal must reach the caller even if the store is away: another error would have it try again.
      if (isFailure(error, 'AuthenticationFailed')) await store.putJson(key, { atMs: Date.now() }).catch(() => {});
      throw error;
    });
  }

  if (login.isAsked) return tryOnce();
  for (let ahead; (ahead = underWay.get(key));) {
    ahead.listeners.add(login);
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
      underWay.delete(key);
      // The session goes on reporting its progress, which is no longer the others'.
      listeners.clear();
      listeners.add(login);
    });
  underWay.set(key, { succeeded, listeners });
  return attempt;
}

/** For a person's request that the next login be tried. */
export const forgetRefusal = (services: StoreServices, account: unknown): Promise<void> =>
  services.store.remove([keyOf(services, account)]);

/** The login ahead may hang for minutes, and a cancel does not wait for that. */
function unlessAborted<T>(promise: Promise<T>, signal: AbortSignal | undefined): Promise<T> {
  return new Promise((resolve, reject) => {
    signal?.throwIfAborted();
    const leave = (): void => reject(signal?.reason);
    signal?.addEventListener('abort', leave);
    void promise.then(resolve).finally(() => signal?.removeEventListener('abort', leave));
  });
}
