import { unescape } from 'node:querystring';

/** What goes to a URL's own origin and to no other: its login, which undici would drop, and the user's headers. */
export function secretHeaders(url: string, headers: Record<string, string> = {}): Record<string, string> {
  const { username, password } = new URL(url);
  const login = unescape(`${username}:${password}`);
  return {
    ...(login !== ':' && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
    ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
  };
}

const LONGEST_WAIT_MS = 5 * 60_000;

/** How long a `Retry-After` header asks to wait, in seconds or until a date, within reason. 0 if it asks nothing. */
export function retryAfterMs(header: string | null | undefined): number {
  const waitMs = /^\d+$/.test(header ?? '') ? Number(header) * 1000 : Date.parse(header ?? '') - Date.now();
  return waitMs > 0 ? Math.min(waitMs, LONGEST_WAIT_MS) : 0;
}
