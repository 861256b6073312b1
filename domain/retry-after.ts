const LONGEST_WAIT_MS = 5 * 60_000;

/** How long a `Retry-After` header asks to wait, in seconds or until a date, within reason. 0 if it asks nothing. */
export function retryAfterMs(header: string | null | undefined): number {
  const waitMs = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_WAIT_MS) : 0;
}
