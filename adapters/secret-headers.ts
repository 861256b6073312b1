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
