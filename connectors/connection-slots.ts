import { QuaysideError } from '../domain/failures.js';

const WAITING_PROGRESS_MS = 1_000;

export interface Slot {
  /** Set on a further connection: asks it to close, because another session has none. */
  reclaim?: () => void;
  release(): void;
}

const servers = new Map<string, ConnectionSlots>();

const ONE_CONNECTION_MS = 60 * 60_000;
/** Until when each account is kept to one connection, because it refused a further login or was cut while it had more. */
const oneConnectionUntil = new Map<string, number>();

export const isKeptToOneConnection = (account: string): boolean => Date.now() < (oneConnectionUntil.get(account) ?? 0);
export const keepToOneConnection = (account: string): void =>
  void oneConnectionUntil.set(account, Date.now() + ONE_CONNECTION_MS);

/** Counts this process's connections to one server. A session's first connection goes before anybody's second. */
export class ConnectionSlots {
  private readonly taken = new Set<Slot>();
  private readonly waiting: { limit: number; grant: (slot: Slot) => void }[] = [];

  static of(address: string): ConnectionSlots {
    const key = address.toLowerCase();
    if (!servers.has(key)) servers.set(key, new ConnectionSlots());
    return servers.get(key)!;
  }

  get inUse(): number {
    return this.taken.size;
  }

  /** Waits for a free slot, and calls `onWaiting` each second meanwhile. */
  takeFirst(limit: number, signal: AbortSignal, onWaiting?: () => void): Promise<Slot> {
    return new Promise((resolve, reject) => {
      signal.throwIfAborted();
      const ticker = setInterval(() => onWaiting?.(), WAITING_PROGRESS_MS);
      const leave = (): void => {
        clearInterval(ticker);
        signal.removeEventListener('abort', abort);
        this.waiting.splice(this.waiting.indexOf(waiter), 1);
      };
      const abort = (): void => {
        leave();
        reject(signal.reason);
        this.serve();
      };
      const grant = (slot: Slot): void => {
        leave();
        resolve(slot);
      };
      const waiter = { limit, grant };
      signal.addEventListener('abort', abort);
      this.waiting.push(waiter);
      this.serve();
    });
  }

  /** Takes a slot for an extra connection, if one is free. It never waits. */
  takeExtra(limit: number, reclaim: () => void): Slot | undefined {
    return this.waiting.length === 0 && this.taken.size < limit ? this.take(reclaim) : undefined;
  }

  private take(reclaim?: () => void): Slot {
    const slot: Slot = {
      reclaim,
      release: () => {
        this.taken.delete(slot);
        this.serve();
      },
    };
    this.taken.add(slot);
    return slot;
  }

  private serve(): void {
    while (this.waiting[0] && this.taken.size < this.waiting[0].limit) this.waiting[0].grant(this.take());
    if (!this.waiting[0]) return;
    const shortfall = this.taken.size - this.waiting[0].limit + this.waiting.length;
    for (const slot of [...this.taken].filter(({ reclaim }) => reclaim).slice(0, shortfall)) slot.reclaim!();
  }
}

export const noLongerNeeded = (): QuaysideError =>
  new QuaysideError('NetworkError', 'The connection was no longer needed.');
