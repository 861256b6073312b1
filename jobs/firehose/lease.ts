import { setTimeout as sleep } from 'node:timers/promises';

const LEASE_MS = 300;
const FORGET_AFTER_MS = 60_000;

interface Reading<Value> {
  startedMs: number;
  value: Promise<Value>;
  /** The reading that will replace it. */
  next?: Reading<Value>;
}

/** Call it before replying to a change. After this wait, no process still uses a value that it cached before. */
export const waitForLeasesToExpire = (): Promise<void> => sleep(LEASE_MS + 10);

/** Caches `read` for a moment, and refreshes it early while it is in use. Failures and `undefined` are not cached. */
export function leased<Value>(read: (name: string) => Promise<Value>) {
  const readings = new Map<string, Reading<Value>>();
  let tidiedMs = 0;

  function start(name: string): Reading<Value> {
    const reading = { startedMs: performance.now(), value: read(name) };
    reading.value.then(
      (value) => (value === undefined ? readings.delete(name) : readings.set(name, reading)),
      () => readings.delete(name),
    );
    if (reading.startedMs - tidiedMs > FORGET_AFTER_MS) {
      tidiedMs = reading.startedMs;
      for (const [old, { startedMs }] of readings) if (tidiedMs - startedMs > FORGET_AFTER_MS) readings.delete(old);
    }
    return reading;
  }

  return (name: string): Promise<Value> => {
    const nowMs = performance.now();
    let reading = readings.get(name);
    if (reading && nowMs - reading.startedMs <= LEASE_MS) {
      if (nowMs - reading.startedMs > LEASE_MS / 2) reading.next ??= start(name);
      return reading.value;
    }
    reading = reading?.next && nowMs - reading.next.startedMs <= LEASE_MS ? reading.next : start(name);
    readings.set(name, reading);
    return reading.value;
  };
}
