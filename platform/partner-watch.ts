import { failureOf, isTransient, type Failure } from '../domain/failures.js';

/** Longer than the default wait between two attempts, so that an outage is one outage across them. */
const FAILURE_COUNTS_MS = 90_000;
export const CHECK_FIREWALL = 'Check the address, and that the firewall there lets this machine in.';

interface Silence {
  sinceMs: number;
  cause: Failure;
  /** The server has shown a sign of life, and no try has failed yet: it may only be slow. */
  mayBeSlow: boolean;
}

const watches = new Map<string, PartnerWatch>();

/** A partner's server. */
export interface Partner {
  address: string;
  /** How many pulls, deliveries and loads one worker runs against it at a time. */
  turns: number;
}

/** Tracks how long one server has been silent. An answer to any job in this process resets the time. */
export class PartnerWatch {
  private readonly tries = new Set<{ isGreeted: boolean }>();
  private quietSinceMs = 0;
  private failed: { failure: Failure; atMs: number } | undefined;

  private constructor(private readonly address: string) {}

  static of(address: string): PartnerWatch {
    const key = address.toLowerCase();
    if (!watches.has(key)) watches.set(key, new PartnerWatch(address));
    return watches.get(key)!;
  }

  /** Watches a login, or a request up to its headers. `reach` calls `onGreeting` at the first sign of life. */
  async watch<T>(signal: AbortSignal, reach: (onGreeting: () => void) => Promise<T>): Promise<T> {
    if (!this.silence()) this.heard();
    const attempt = { isGreeted: false };
    this.tries.add(attempt);
    try {
      const reached = await reach(() => (attempt.isGreeted = true));
      // After a stall, a successful login is not enough: the server must also send data.
      if (this.failed?.failure.type !== 'Stalled') this.heard();
      return reached;
    } catch (error) {
      const failure = failureOf(error);
      if (signal.aborted || failure.type === 'StoreUnavailable') throw error;
      if (isTransient(failure)) this.failed = { failure, atMs: Date.now() };
      else this.heard();
      throw error;
    } finally {
      this.tries.delete(attempt);
    }
  }

  heard(): void {
    this.quietSinceMs = Date.now();
    this.failed = undefined;
  }

  /** The server went quiet in the middle of a transfer. */
  stalled(message: string): void {
    this.failed = { failure: { type: 'Stalled', message }, atMs: Date.now() };
  }

  silence(): Silence | undefined {
    const { tries, failed, quietSinceMs: sinceMs } = this;
    if (tries.size === 0 && !(failed && Date.now() - failed.atMs < FAILURE_COUNTS_MS)) return undefined;
    if (failed) return { sinceMs, cause: failed.failure, mayBeSlow: false };
    return {
      sinceMs,
      cause: { type: 'NetworkError', message: `${this.address} does not answer. ${CHECK_FIREWALL}` },
      mayBeSlow: [...tries].some(({ isGreeted }) => isGreeted),
    };
  }
}

export const partnerAt = (url: string): Partner => ({ address: URL.parse(url)?.host ?? '', turns: 16 });
