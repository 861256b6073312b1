import type { Readable } from 'node:stream';
import { QuaysideError } from '../../domain/failures.js';
import {
  historyPrefix,
  jsonKey,
  jsonLatestKey,
  rawKey,
  resultKey,
  sourceOfFeed,
  timestampInKey,
  timestampOf,
  type ResultKind,
  type Timestamp,
} from '../../domain/layout.js';
import type { Store, StoredObject } from '../../platform/store/store.js';
import { isMoment, type AskedTime } from './parse-time.js';
import { feedsOfSource } from './source-journal.js';

/** A form of a version: as received, as records, or one of its result files. */
export type Form = 'raw' | 'json' | ResultKind;

const FIRST_SPAN_MS = 64_000;
const SPAN_GROWTH = 12;

export interface OpenVersion {
  key: string;
  body: Readable;
}

/** Opens the form's newest object, the one of the version with the given timestamp, or the one that was current then. */
export async function openVersion(
  store: Store,
  feed: string,
  form: Form,
  until: AskedTime | undefined,
): Promise<OpenVersion> {
  const key = await findKey(store, feed, form, until);
  if (until && key && timestampInKey(key) !== until && (await isTimeOfVersion(store, feed, form, until)))
    throw lacksForm(feed, form, until);
  const body = key && (await store.openStream(key));
  if (body) return { key, body };
  await requireVersions(store, feed);
  const hasNoRecords = form !== 'raw' && !(await store.stat(jsonLatestKey(feed)));
  const advice = hasNoRecords
    ? ' Only a declared feed has records and results; the stage raw is the file as received.'
    : '';
  throw new QuaysideError(
    'NotFound',
    `${feed} has no ${form} version${until ? ` at or before ${until}` : ''}.${advice}`,
  );
}

/** Opens a form of this version and of no other, even if the version has been removed. */
export async function openExactVersion(store: Store, feed: string, form: Form, at: Timestamp): Promise<OpenVersion> {
  requireFeedName(feed);
  const key = form === 'raw' ? await rawKeyAt(store, feed, at) : derivedKey(feed, at, form);
  const body = key && (await store.openStream(key));
  if (body) return { key, body };
  if (await isTimeOfVersion(store, feed, form, at)) throw lacksForm(feed, form, at);
  await requireVersions(store, feed);
  throw new QuaysideError('NotFound', `${feed} has no version ${at}. Retention or \`forget\` may have removed it.`);
}

const derivedKey = (feed: string, at: Timestamp, form: Exclude<Form, 'raw'>): string =>
  form === 'json' ? jsonKey(feed, at) : resultKey(feed, at, form);

async function rawKeyAt(store: Store, feed: string, at: Timestamp): Promise<string | undefined> {
  const objects = await store.listAll(rawKey(feed, at, ''));
  return objects.find(({ key }) => timestampInKey(key) === at)?.key;
}

/** A retry and a failed pull have results under a time of their own, and no file. */
async function isTimeOfVersion(store: Store, feed: string, form: Form, time: AskedTime): Promise<boolean> {
  if (time === 'now' || isMoment(time)) return false;
  const isResult = form !== 'raw' && form !== 'json';
  return Boolean(
    (await rawKeyAt(store, feed, time)) ?? (isResult && (await store.stat(resultKey(feed, time, 'error')))),
  );
}

const lacksForm = (feed: string, form: Form, at: Timestamp) =>
  new QuaysideError(
    'NotFound',
    `The version ${at} of ${feed} has no stage ${form}. \`quayside history ${feed}\` shows what became of it.`,
  );

/** A name that could not be a feed's must not become part of a key. */
export function requireFeedName(feed: string): void {
  const isBad = (part: string) => /^\.{0,2}$|\p{Cc}|\\/u.test(part.trim()) || Buffer.byteLength(part) > 255;
  if (feed.split('/').some(isBad))
    throw new QuaysideError('NotFound', 'There is no such feed. A feed is named <source> or <source>/<name>.');
}

/** Converts a clock time to a timestamp. Exactly the versions that had arrived by then are at or before it. */
export async function timestampInHistory(store: Store, feed: string, time: AskedTime): Promise<Timestamp> {
  if (!isMoment(time)) return time;
  requireFeedName(feed);
  const [prefix, momentMs] = [historyPrefix('raw', feed), Date.parse(time)];
  for (let spanMs = FIRST_SPAN_MS; ; spanMs *= SPAN_GROWTH) {
    const startAfter = spanMs < momentMs ? prefix + timestampOf(momentMs - spanMs) : undefined;
    const around: { key: string; atMs: number }[] = [];
    let isEnd = true;
    for await (const { key } of store.list(prefix, { startAfter })) {
      const at = timestampInKey(key);
      if (!at || !key.startsWith(prefix + at)) continue;
      around.push({ key, atMs: Date.parse(at) });
      if (!(isEnd = Date.parse(at) <= momentMs + spanMs)) break;
    }
    const arrived = await countArrived(store, around, momentMs);
    const [last, next] = [around[arrived - 1], around[arrived]];
    if ((last || !startAfter) && (next || isEnd))
      return timestampOf(Math.min(Math.max(momentMs, last?.atMs ?? 0), (next?.atMs ?? Infinity) - 1_000));
  }
}

/** Versions arrive in the order of their timestamps, so a binary search works. */
async function countArrived(store: Store, versions: { key: string; atMs: number }[], byMs: number): Promise<number> {
  let [low, high] = [0, versions.length];
  while (low < high) {
    const middle = (low + high) >> 1;
    const { key, atMs } = versions[middle]!;
    if (Number((await store.stat(key))?.metadata.arrived ?? atMs) <= byMs) low = middle + 1;
    else high = middle;
  }
  return low;
}

/** A late file was never the current version, so it is found only by its exact timestamp. */
async function keyCurrentAt(store: Store, feed: string, form: Form, time: AskedTime): Promise<string | undefined> {
  const newestKey = async (of: Form, until: Timestamp) => (await newestObjects(store, feed, of, 1, until))[0]?.key;
  const until = await timestampInHistory(store, feed, time);
  const key = await newestKey(form, until);
  const at = key && timestampInKey(key);
  if (!at || at === time) return key;
  await requireWasCurrent(store, feed, at, until);
  if (form !== 'raw' && form !== 'json') return key;
  const raw = form === 'raw' ? key : await newestKey('raw', at);
  const behind = raw && (await store.stat(raw))?.metadata.behind;
  return behind ? newestKey(form, behind) : key;
}

/** `at` is the last version that remains from before `time`. Throws if a removed one may have come in between. */
export async function requireWasCurrent(store: Store, feed: string, at: Timestamp, time: Timestamp): Promise<void> {
  const { removed } = (await feedsOfSource(store, sourceOfFeed(feed))).get(feed) ?? {};
  if (!removed || at === time || at >= removed.last || time < removed.first) return;
  throw new QuaysideError(
    'NotFound',
    `Retention or \`forget\` has removed versions of ${feed} from ${removed.first} to ${removed.last}, so the version ` +
      `of ${time} is not known. The last one that remains from before that time is ${at}.`,
  );
}

export async function findKey(store: Store, feed: string, form: Form, until?: AskedTime): Promise<string | undefined> {
  requireFeedName(feed);
  if (until) return keyCurrentAt(store, feed, form, until);
  if (form === 'json') return jsonLatestKey(feed);
  if (form !== 'raw') return (await newestObjects(store, feed, form, 1))[0]?.key;
  const latest = (await feedsOfSource(store, sourceOfFeed(feed))).get(feed)?.latest;
  // The journal forgets a file that left the server long ago.
  return latest ? rawKey(feed, latest.at, latest.extension) : (await newestObjects(store, feed, form, 1))[0]?.key;
}

/** S3 lists forwards only. So this looks back over ever longer spans, and a long history costs no more than a short one. */
export async function newestObjects(store: Store, feed: string, form: Form, limit: number, until?: Timestamp) {
  requireFeedName(feed);
  const prefix = historyPrefix(form === 'raw' || form === 'json' ? form : 'result', feed);
  const isWanted = (key: string, at: Timestamp) =>
    form === 'raw' ? key.startsWith(prefix + at) : key === derivedKey(feed, at, form);
  const clock = (await feedsOfSource(store, sourceOfFeed(feed))).get(feed)?.clock || timestampOf(Date.now());
  const endMs = Date.parse(until && until < clock ? until : clock);
  for (let spanMs = limit === Infinity ? Infinity : FIRST_SPAN_MS; ; spanMs *= SPAN_GROWTH) {
    const startAfter = spanMs < endMs ? prefix + timestampOf(endMs - spanMs) : undefined;
    const found: StoredObject[] = [];
    for await (const object of store.list(prefix, { startAfter })) {
      const at = timestampInKey(object.key);
      if (!at || !isWanted(object.key, at)) continue;
      if (until && at > until) break;
      found.push(object);
    }
    if (found.length >= limit || !startAfter) return found.slice(-limit);
  }
}

export async function requireVersions(store: Store, feed: string): Promise<void> {
  if ((await store.listAll(historyPrefix('raw', feed), { limit: 1 })).length > 0) return;
  const others = [...(await feedsOfSource(store, sourceOfFeed(feed)))].flatMap(([name, { latest }]) =>
    latest ? [name] : [],
  );
  const hint =
    others.length > 0
      ? `Its source has: ${others.slice(0, 20).join(', ')}${others.length > 20 ? ', …' : ''}`
      : 'A feed is named <source> or <source>/<name>.';
  throw new QuaysideError('NotFound', `The feed "${feed}" has no versions. ${hint}`);
}
