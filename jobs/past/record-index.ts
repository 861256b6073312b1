import { buffer } from 'node:stream/consumers';
import pLimit from 'p-limit';
import { failureOf } from '../../domain/failures.js';
import { groupBy, inLots, sumOf } from '../../domain/grouping.js';
import {
  historyPrefix,
  INTERNAL,
  RESULT_KINDS,
  resultKey,
  timestampInKey,
  type Timestamp,
} from '../../domain/layout.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { declaredFeeds } from '../sources/source-feeds.js';
import { listSources } from '../sources/stored-sources.js';
import { buildSegment, SegmentHead, type Finding, type ResultFile, type Segment } from './index-segment.js';
import { RecordKey } from './record-key.js';

/*
 * The index of records is only a cache. The listing of the result files says what history there is, and a segment counts
 * for those of them that it names with their size. Any other file is read.
 */

interface StoredSegment {
  key: string;
  folder: string;
  keyId: string;
  first: Timestamp;
  last: Timestamp;
  headBytes: number;
  /** Of reading its files. */
  cost: number;
}

const INDEX = `${INTERNAL}record-index/`;
const EMPTY_BYTES = '[]\n'.length;
/** A request takes about as long as reading this many bytes. */
const REQUEST_COST = 256 << 10;
/** Files that cost less are quicker to read than to keep a segment for. */
const LEAST_COST = 4 << 20;
const MOST_COST = 256 << 20;
const MOST_SMALL_SEGMENTS = 8;
const SEGMENTS_AT_ONCE = 16;
const STORE_LIMIT_MS = 20_000;

/** Bounds the memory that searches take together. */
const building = pLimit(2);

const folderOf = (feed: string): string => `${INDEX}${encodeURIComponent(feed)}/`;
const idOf = ({ at, kind, size }: ResultFile): string => `${at} ${kind} ${size}`;
const costOf = ({ size }: ResultFile): number => size + REQUEST_COST;
const hasEntries = ({ size }: ResultFile): boolean => size > EMPTY_BYTES;

/** A feed's result files, oldest first. */
export async function listResults(store: Store, feed: string, after?: Timestamp): Promise<ResultFile[]> {
  const prefix = historyPrefix('result', feed);
  const objects = await store.listAll(prefix, { startAfter: after && `${prefix}${after}~` });
  return objects.flatMap(({ key, size }) => {
    const at = timestampInKey(key) ?? '';
    const kind = RESULT_KINDS.find((each) => key === resultKey(feed, at, each));
    return kind ? { at, kind, size } : [];
  });
}

/** Where the listed files have a key with this hash. If it had to read much, it stores what it learned. */
export async function findPlaces(
  store: Store,
  feed: string,
  key: RecordKey,
  hash: number,
  listing: Promise<ResultFile[]>,
): Promise<Finding> {
  const [listed, indexed] = await Promise.all([listing, searchSegments(store, feed, key, hash)]);
  const unread = new Map(listed.filter(hasEntries).map((file) => [idOf(file), file]));
  const news = ({ files, places }: Finding): Finding => {
    const taken = files.filter((file) => unread.delete(idOf(file)));
    const isTaken = new Set<ResultFile>(taken);
    return { files: taken, places: places.filter(({ file }) => isTaken.has(file)) };
  };
  const findings = indexed.flatMap((finding) => (finding ? news(finding) : []));
  let mayStore = true;
  for (const lot of inLots(unread.values(), MOST_COST, costOf)) {
    const isLarge = sumOf(lot, costOf) >= LEAST_COST;
    const build = () => buildSegment(store, feed, key, lot);
    const segment = await (isLarge ? building(build) : build());
    const { bytes, headBytes } = segment;
    const head = SegmentHead.of(bytes.subarray(0, headBytes))!;
    findings.push((await head.find(hash, (start, end) => bytes.subarray(start, end)))!);
    // The credentials may be for reading only.
    if (isLarge && mayStore)
      await putSegment(store.with({ signal: AbortSignal.timeout(STORE_LIMIT_MS) }), feed, key, lot, segment).catch(
        () => (mayStore = false),
      );
  }
  return { files: findings.flatMap(({ files }) => files), places: findings.flatMap(({ places }) => places) };
}

async function searchSegments(store: Store, feed: string, key: RecordKey, hash: number) {
  const segments = (await listSegments(store, folderOf(feed))).filter(({ keyId }) => keyId === key.id);
  return pLimit(SEGMENTS_AT_ONCE).map(segments, async (segment) => {
    const head = await readHead(store, segment);
    return head?.find(hash, (start, end) => store.readRange(segment.key, start, end)).catch(() => undefined);
  });
}

/** The hourly upkeep. It costs one listing for a feed that has little news. Resolves to the number of feeds that failed. */
export async function extendIndexes({ store, vault, log }: Omit<StoreServices, 'settings'>): Promise<number> {
  const feeds = (await listSources(vault)).flatMap(declaredFeeds).filter(({ settings }) => settings.key?.length);
  const stored = groupBy(await listSegments(store, INDEX), ({ folder, keyId }) => folder + keyId);
  const unused = new Map(stored.map((segments) => [segments[0].folder + segments[0].keyId, segments]));
  let failed = 0;
  for (const { name: feed, settings } of feeds) {
    const key = new RecordKey(feed, settings);
    const segments = unused.get(folderOf(feed) + key.id) ?? [];
    unused.delete(folderOf(feed) + key.id);
    await extendIndex(store, feed, key, segments).catch((error: unknown) => {
      const { type, message } = failureOf(error);
      if (type === 'Cancelled') throw error;
      log.warn({ feed }, `${feed}: the index of records was not extended: ${message}`);
      failed++;
    });
  }
  await store.remove([...unused.values()].flat().map(({ key }) => key));
  return failed;
}

async function extendIndex(store: Store, feed: string, key: RecordKey, segments: StoredSegment[]): Promise<void> {
  const newest = segments.reduce((latest, { last }) => (last > latest ? last : latest), '') || undefined;
  const news = await listResults(store, feed, newest);
  // Searches add segments too, and join none.
  const isScattered = segments.filter(({ cost }) => cost < MOST_COST / 2).length > MOST_SMALL_SEGMENTS;
  if (sumOf(news.filter(hasEntries), costOf) < LEAST_COST && !isScattered) return;

  const files = (newest ? await listResults(store, feed) : news).filter(hasEntries);
  const unread = new Map(files.map((file) => [idOf(file), file]));
  const heads = await pLimit(SEGMENTS_AT_ONCE).map(segments, (segment) => readHead(store, segment));
  const standing = segments
    .map((segment, at) => ({ segment, covered: heads[at]?.files.filter((file) => unread.delete(idOf(file))) ?? [] }))
    .filter(({ covered }) => covered.length > 0);
  // Small segments are read again with the new files. Their sizes then fall by halves, so there are never many.
  let fresh = [...unread.values()];
  standing.sort((one, other) => sumOf(other.covered, costOf) - sumOf(one.covered, costOf));
  while (standing.length > 0) {
    const [cost, added] = [sumOf(fresh, costOf), sumOf(standing.at(-1)!.covered, costOf)];
    if ((added > 2 * cost && !isScattered) || cost + added > MOST_COST) break;
    fresh = [...standing.pop()!.covered, ...fresh];
  }
  const kept = new Set(standing.map(({ segment }) => segment.key));
  fresh.sort((one, other) => one.at.localeCompare(other.at));
  for (const lot of inLots(fresh, MOST_COST, costOf))
    kept.add(await putSegment(store, feed, key, lot, await buildSegment(store, feed, key, lot)));
  await store.remove(segments.flatMap((segment) => (kept.has(segment.key) ? [] : segment.key)));
}

/**
 * For versions up to `until` that are removed. A segment that also covers later versions stays, because reading those
 * again every hour would cost more than it saves. With `isForgotten`, it goes too.
 */
export async function dropIndex(store: Store, feed: string, until: Timestamp, isForgotten = false): Promise<void> {
  const segments = await listSegments(store, folderOf(feed));
  await store.remove(segments.flatMap(({ key, first, last }) => ((isForgotten ? first : last) <= until ? key : [])));
}

async function listSegments(store: Store, prefix: string): Promise<StoredSegment[]> {
  return (await store.listAll(prefix)).map(({ key }) => {
    const folder = key.slice(0, key.lastIndexOf('/') + 1);
    const [keyId = '', first = '', last = '', headBytes, cost] = key.slice(folder.length).split('_');
    return { key, folder, keyId, first, last, headBytes: Number(headBytes), cost: Number(cost) };
  });
}

/** Nothing if the segment is damaged, or the upkeep has replaced it meanwhile. */
function readHead(store: Store, { key, headBytes }: StoredSegment): Promise<SegmentHead | undefined> {
  return buffer(store.readRange(key, 0, headBytes)).then(
    (bytes) => SegmentHead.of(bytes),
    () => undefined,
  );
}

/** `files` are oldest first. Resolves to the segment's key. */
async function putSegment(store: Store, feed: string, { id }: RecordKey, files: ResultFile[], segment: Segment) {
  const key = folderOf(feed) + [id, files[0]!.at, files.at(-1)!.at, segment.headBytes, sumOf(files, costOf)].join('_');
  await store.put(key, segment.bytes);
  return key;
}
