import { setTimeout as sleep } from 'node:timers/promises';
import { storedPins } from '../../../connectors/sftp/login/host-key-pins.js';
import { openSession } from '../../../connectors/sftp/open-session.js';
import type { SftpSession } from '../../../connectors/sftp/session-types.js';
import { backoffMs } from '../../../domain/backoff.js';
import { failureOf, type Failure, type FailureType } from '../../../domain/failures.js';
import { redact } from '../../../domain/redaction.js';
import { durationSetting } from '../../../platform/schemas/duration.js';
import type { Services } from '../../../platform/services.js';
import { connectionOf, type Firehose } from '../firehoses.js';
import type { Trouble } from '../ledger.js';
import { ledgerOf, troubleOf } from '../ledger-journal.js';
import { claimsOf } from './name-claims.js';
import type { ProgressWatch } from './progress.js';

/** Trying again would only lock the account, or fail the same way. */
const PARKS: FailureType[] = ['AuthenticationFailed', 'HostKeyMismatch', 'Unsupported', 'BadConfiguration'];
const BACKS_OFF: FailureType[] = ['NetworkError', 'Stalled', 'FileNotSteady'];

/** At most one login to the partner's server. Whatever ends it is recorded in the ledger as trouble. */
export class DeliverySession {
  private login: Promise<Trouble | undefined> | undefined;
  private session: SftpSession | undefined;

  constructor(
    private readonly services: Services,
    readonly firehose: Firehose,
    readonly progress: ProgressWatch,
    private readonly signal: AbortSignal | undefined,
  ) {}

  /** As the ledger had it when it was last read. */
  get trouble(): Trouble | undefined {
    return troubleOf(ledgerOf(this.services.store, this.firehose.id).state, this.firehose);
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
  async use(work: (session: SftpSession) => Promise<void>): Promise<Trouble | undefined> {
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

  private logIn(): Promise<Trouble | undefined> {
    return (this.login ??= this.recording(async () => {
      const { services, firehose, signal } = this;
      const afterStall = this.trouble?.failure.type === 'Stalled';
      const pins = storedPins(services.store);
      // Catches up with other workers' claims meanwhile. If that fails, the first claim does so again.
      claimsOf(services.store)
        .journal.refresh()
        .catch(() => {});
      const onProgress = this.progress.heard;
      this.session = await openSession(connectionOf(firehose.config), { pins, signal, afterStall, onProgress });
    }));
  }

  private async recording(work: () => Promise<void>): Promise<Trouble | undefined> {
    try {
      await work();
      return undefined;
    } catch (error) {
      this.signal?.throwIfAborted();
      if (![...PARKS, ...BACKS_OFF].includes(failureOf(error).type)) throw error;
      return recordTrouble(this.services, this.firehose, failureOf(error), this.progress.quietSinceMs, this.signal);
    }
  }
}

async function recordTrouble(
  services: Services,
  firehose: Firehose,
  { type, message }: Failure,
  quietSinceMs: number,
  signal?: AbortSignal,
) {
  const { id, version: configVersion } = firehose;
  const baseDelayMs = durationSetting(services.settings, 'QUAYSIDE_DELIVERY_DELAY', '5s');
  const failure = { type, message: redact(message) };
  const isParked = PARKS.includes(type);
  services.log.warn({ firehose: id, type }, `Firehose ${id} ${isParked ? 'is parked' : 'will try again'}: ${message}`);
  for (let warned = false; ; warned = true) {
    try {
      const entry = await ledgerOf(services.store, id).append((ledger) => {
        const { sinceMs = quietSinceMs, attempts = 0 } = troubleOf(ledger, firehose) ?? {};
        const waitMs = backoffMs({ baseDelayMs, maxDelayMs: 12 * baseDelayMs }, attempts + 1);
        const nextTryMs = isParked ? undefined : Date.now() + waitMs;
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
