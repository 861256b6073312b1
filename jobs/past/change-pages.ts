import { QuaysideError } from '../../domain/failures.js';
import { RESULT_KINDS, resultKey } from '../../domain/layout.js';
import { itemOn } from '../../formats/records/json-array.js';
import type { Store } from '../../platform/store/store.js';
import { requireFeedName } from '../history/find-versions.js';
import { wholeSecond, type AskedTime } from '../history/parse-time.js';

const MOST_BYTES = 500_000;

/**
 * The first entries of each of a version's result files, as one JSON object. It is put together as text, so that
 * numbers keep their digits and fields their order.
 */
export async function previewChanges(store: Store, feed: string, time: AskedTime, limit: number): Promise<string> {
  const at = wholeSecond(time);
  requireFeedName(feed);
  const previews = await Promise.all(RESULT_KINDS.map((kind) => firstEntries(store, resultKey(feed, at, kind), limit)));
  if (!previews.some(Boolean))
    throw new QuaysideError(
      'NotFound',
      `${feed} has no results for ${at}. Only a declared feed has results, and only after the version is processed.`,
    );
  const fields = RESULT_KINDS.map((kind, index) => {
    const { entries = [], more = false } = previews[index] ?? {};
    return `"${kind}":{"entries":[${entries.join(',')}],"more":${more}}`;
  });
  return `{${fields.join(',')}}`;
}

async function firstEntries(store: Store, key: string, limit: number) {
  const body = await store.openStart(key, MOST_BYTES);
  if (!body) return undefined;
  const bytes = Buffer.concat((await body.toArray()) as Buffer[]);
  // What follows the last line end is nothing, or part of an entry.
  const wholeLines = bytes.toString().split('\n').slice(0, -1);
  const entries = wholeLines.flatMap((line) => itemOn(line) ?? []);
  return { entries: entries.slice(0, limit), more: entries.length > limit || !wholeLines.at(-1)?.endsWith(']') };
}
