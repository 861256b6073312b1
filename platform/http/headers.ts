import { unescape } from 'node:querystring';
import { z } from 'zod';
import { secret } from '../schemas/secrets.js';

/** HTTP headers that a user gives. Neither a name nor a value can start another header. */
export const headersSchema = secret(
  z.record(z.string().regex(/^[\w!#$%&'*+.^`|~-]+$/), z.string().regex(/^[\t -~]*$/, 'expected one line of ASCII')),
  // A server may echo a token without its scheme, such as `Bearer`.
  { texts: (headers) => Object.values(headers).flatMap((value) => [value, /^\w+ (\S+)$/.exec(value)?.[1]]) },
);

/** What goes to a URL's own origin and to no other: its login, which undici would drop, and the user's headers. */
export function secretHeaders(url: string, headers: Record<string, string> = {}): Record<string, string> {
  const { username, password } = new URL(url);
  const login = unescape(`${username}:${password}`);
  return {
    ...(login !== ':' && { authorization: `Basic ${Buffer.from(login).toString('base64')}` }),
    ...Object.fromEntries(Object.entries(headers).map(([name, value]) => [name.toLowerCase(), value])),
  };
}
