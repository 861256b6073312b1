import { setTimeout as sleep } from 'node:timers/promises';

/** Resolves to the first truthy value of `probe`. `what` completes the sentence "Gave up waiting until …". */
export async function until<T>(
  what: string,
  probe: () => T | Promise<T>,
  timeoutMs = 60_000,
  everyMs = 25,
): Promise<NonNullable<T>> {
  const deadline = Date.now() + timeoutMs;
  for (;;) {
    const value = await probe();
    if (value) return value;
    if (Date.now() > deadline) throw new Error(`Gave up waiting until ${what}`);
    await sleep(everyMs);
  }
}

/** Runs `step` at once, and again after each pause, until `stop` is aborted. */
export async function repeat(pauseMs: number, stop: AbortSignal, step: () => unknown): Promise<void> {
  do await step();
  while (await sleep(pauseMs, true, { signal: stop }).catch(() => false));
}
