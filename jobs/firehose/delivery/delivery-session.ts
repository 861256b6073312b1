import { setTimeout as sleep } from 'node:timers/promises';
import type { PlaceSession } from '../../../connectors/contracts/place.js';
import { afterFailure } from '../../../domain/backoff.js';
import { failureOf, type Failure, type FailureType } from '../../../domain/failures.js';
import { redact } from '../../../domain/redaction.js';
import { guardLogin, HeldBack } from '../../../platform/login-guard.js';
import { durationSetting } from '../../../platform/schemas/duration.js';
import type { Services } from '../../../platform/services.js';
import type { Firehose } from '../firehoses.js';
import type { DeliveryRetryState } from '../ledger.js';
import { ledgerOf, retryStateOf } from '../ledger-journal.js';
import { placeOfFirehose } from '../schema.js';
import { claimsOf } from './name-claims.js';
import type { ProgressWatch } from './progress.js';

/** Failures that the partner or the configuration causes. Temporal retries any other failure. */
const PARTNER_FAILURES: FailureType[] = [
  'AuthenticationFailed',
  'HostKeyMismatch',
  'CertificateNotTrusted',
  'ProxyRefused',
  'Unsupported',
  'BadConfiguration',
  'DirectoryNotFound',
  'NetworkError',
  'Stalled',
  'FileNotSteady',
];

/** At most one login to the partner's server. A failure is recorded in the ledger as the retry state. */
export class DeliverySession {
  private login: Promise<DeliveryRetryState | undefined> | undefined;
  private session: PlaceSession | undefined;

  constructor(
    private readonly services: Services,
    readonly firehose: Firehose,
    readonly progress: ProgressWatch,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** As the ledger had it when it was last read. */
  get retryState(): DeliveryRetryState | undefined {
    return retryStateOf(ledgerOf(this.services.store, this.firehose.id).state, this.firehose);
  }

  /** Logs in while files of about this size are still being made, unless delivery is failing. */
  prepareFor(bytes: number): void {
    // If the failure cannot be recorded, `use` throws that error later.
    if (!this.retryState)
      this.logIn().then(
        () => this.session?.expect({ files: 1, bytes, upload: true }),
        () => {},
      );
  }

  /** Resolves to the retry state if the login or the work failed. */
  async use(work: (session: PlaceSession) => Promise<void>): Promise<DeliveryRetryState | undefined> {
    const { progress } = this;
    const retryState =
      (await progress.during('logging in', () => this.logIn())) ??
      (await this.recording(() => progress.during('sending', () => work(this.session!))));
    if (!retryState) progress.moved();
    return retryState;
  }

  /** Waits for a login in progress, because a refused login must be recorded or it would be tried again. */
  async end(): Promise<void> {
    await this.login?.catch(() => {});
    await this.session?.close();
  }

  private logIn(): Promise<DeliveryRetryState | undefined> {
    return (this.login ??= this.recording(async () => {
      const { services, firehose, signal } = this;
      const afterStall = this.retryState?.failure.type === 'Stalled';
      // Catches up with other workers' claims meanwhile. If that fails, the first claim does so again.
      claimsOf(services.store)
        .journal.refresh()
        .catch(() => {});
      const place = placeOfFirehose(firehose.config);
      const advice = `Give the firehose new credentials, or try now with \`quayside firehose retry ${firehose.id}\`.`;
      const login = {
        host: place.name,
        account: place.account,
        isAsked: false,
        advice,
        signal,
        onProgress: this.progress.heard,
      };
      this.session = await guardLogin(services, login, (onProgress) =>
        place.open({ store: services.store, signal, afterStall, onProgress }),
      );
    }));
  }

  private async recording(work: () => Promise<void>): Promise<DeliveryRetryState | undefined> {
    try {
      await work();
      return undefined;
    } catch (error) {
      this.signal?.throwIfAborted();
      if (!PARTNER_FAILURES.includes(failureOf(error).type)) throw error;
      return recordFailure(this.services, this.firehose, error, this.progress.quietSinceMs, this.signal);
    }
  }
}

async function recordFailure(
  services: Services,
  firehose: Firehose,
  error: unknown,
  quietSinceMs: number,
  signal?: AbortSignal,
) {
  const { id, version: configVersion } = firehose;
  const baseDelayMs = durationSetting(services.settings, 'QUAYSIDE_DELIVERY_DELAY', '5s');
  const { type, message } = failureOf(error);
  const failure = { type, message: redact(message) };
  const policy = { attempts: Infinity, baseDelayMs, maxDelayMs: 12 * baseDelayMs };
  // The lock-out guard held this login back, so no login was tried and it is safe to retry.
  const cause: Failure = error instanceof HeldBack ? { type: 'NetworkError', message } : failure;
  const isParked = afterFailure(cause, 1, policy).action === 'stop';
  services.log.warn({ firehose: id, type }, `Firehose ${id} ${isParked ? 'is parked' : 'will try again'}: ${message}`);
  for (let warned = false; ; warned = true) {
    try {
      const entry = await ledgerOf(services.store, id).append((ledger) => {
        const { sinceMs = quietSinceMs, attempts = 0 } = retryStateOf(ledger, firehose) ?? {};
        const next = afterFailure(cause, attempts + 1, policy);
        const nextTryMs = next.action === 'retry' ? Date.now() + next.waitMs : undefined;
        return {
          type: 'trouble',
          trouble: { failure, configVersion, sinceMs, attempts: attempts + 1, nextTryMs },
        } as const;
      });
      return entry.trouble;
    } catch (error) {
      // Failing here would have Temporal run the activity again, and that is another refused login.
      if (!isParked || failureOf(error).type !== 'StoreUnavailable') throw error;
      if (!warned) services.log.warn({ firehose: id }, `Firehose ${id} waits for the bucket, to record why it stopped`);
      await sleep(1_000, undefined, { signal });
    }
  }
}
