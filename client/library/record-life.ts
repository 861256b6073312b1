import { withQuery } from './json-api.js';

/** A value for each field of the feed's key. Give a number of more than 15 digits as a string or a bigint. */
export type KeyValues = Record<string, string | number | bigint | boolean>;

export function recordPath(feed: string, key: KeyValues, options: { limit?: number }): string {
  const pairs = Object.entries(key).flatMap(([name, value]) => (value === undefined ? [] : `${name}=${value}`));
  return withQuery('/v1/history/record', { feed, key: pairs, ...options });
}
