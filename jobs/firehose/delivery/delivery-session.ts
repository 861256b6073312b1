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

/** These are the partner's doing, or the configuration's. Any other failure is ours, and Temporal tries again. */
const OF_PARTNER: FailureType[] = [
  'AuthenticationFailed',
  'HostKeyMismatch',
  'Unsupported',
  'BadConfiguration',
  'NetworkError',
  'Stalled',
  'FileNotSteady',
];

/** At most one login to the partner's server. Whatever ends it is recorded in the ledger as trouble. */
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
  get trouble(): DeliveryRetryState | undefined {
    return retryStateOf(ledgerOf(this.services.store, this.firehose.id).state, this.firehose);
  }

  /** Logs in while files of about this size are still being made, unless the server is in trouble. */
  prepareFor(bytes: number): void {
    // A failure to record is thrown by `use`, if the files come.
    if (!this.trouble)
      this.logIn().then(
        () => this.session?.expect({ files: 1, bytes, upload: true }),
        () => {},
      );
  }

  /** Resolves to the trouble that stopped the login or the work, if any did. */
  async use(work: (session: PlaceSession) => Promise<void>): Promise<DeliveryRetryState | undefined> {
    const { progress } = this;
    const trouble =
      (await progress.during('logging in', () => this.logIn())) ??
      (await this.recording(() => progress.during('sending', () => work(this.session!))));
    if (!trouble) progress.moved();
    return trouble;
  }

  /** Waits for a login that is under way, since a refusal that went unrecorded would be tried again. */
  async end(): Promise<void> {
    await this.login?.catch(() => {});
    await this.session?.close();
  }

  private logIn(): Promise<DeliveryRetryState | undefined> {
    return (this.login ??= this.recording(async () => {
      const { services, firehose, signal } = this;
      const afterStall = this.trouble?.failure.type === 'Stalled';
      // Catches up with other workers' claims meanwhile. If that fails, the first claim does so again.
      claimsOf(services.store)
        .journal.refresh()
        .catch(() => {});
      const place = placeOfFirehose(firehose.config);
      const advice = `PUT new ones, or try now with \`quayside firehose retry ${firehose.id}\`.`;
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
      if (!OF_PARTNER.includes(failureOf(error).type)) throw error;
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
  // One that was held back has tried no login, so it may ask the guard again.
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
