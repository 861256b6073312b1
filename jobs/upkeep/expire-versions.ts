import pLimit from 'p-limit';
import { groupBy } from '../../domain/grouping.js';
import { PENDING, rawKey, sourceOfFeed, timestampInKey, timestampOf, type Timestamp } from '../../domain/layout.js';
import type { Store } from '../../platform/store/store.js';
import { FeedJournal } from '../feed/feed-journal.js';
import { SourceJournal, type Change } from '../history/source-journal.js';
import { settleLatest } from '../history/version-writer.js';
import { LATE_HASHES } from '../history/versions.js';
import { dropIndex } from '../past/record-index.js';
import { removeCopies } from '../pull/local-copies.js';
import { kindOfSource, type Source } from '../sources/schema.js';
import { declaredFeeds, undeclaredFeed } from '../sources/source-feeds.js';
import { findNeeds, type HistoryObject } from './needed-versions.js';

interface LongGoneFile {
  feed: string;
  name: string;
  at: Timestamp;
  /** It is a feed of its own, which expires with it. */
  whole: boolean;
}

/** Applies a source's `retention` to the bucket and to the copies in `inputsDir`. Resolves to the number of objects removed. */
export async function expireVersions(
  store: Store,
  source: Source,
  nowMs = Date.now(),
  inputsDir?: string,
): Promise<number> {
  if (source.retention === undefined) return 0;
  const cutoffMs = nowMs - source.retention;
  const cutoff = timestampOf(cutoffMs);
  const journal = new SourceJournal(store, source.name);
  await journal.refresh();
  const longGone = longGoneFiles(source, journal, cutoffMs);
  const objects = await listStages(store, `${source.name}/`);
  // A feed that is no longer declared may be again, and must then find what it last loaded.
  const withRecords = new Set([
    ...declaredFeeds(source).map(({ name }) => name),
    ...objects.flatMap(({ stage, feed }) => (stage === 'raw' ? [] : [feed])),
    ...(await store.folders(`${PENDING}feed/`))
      .map(decodeURIComponent)
      .filter((feed) => sourceOfFeed(feed) === source.name),
  ]);
  const expiring = new Set(longGone.flatMap(({ feed, whole }) => (whole ? [feed] : [])));
  // The journal forgets the files that left longest ago. Their newest version tells whether they have expired too.
  const recent = new Set(objects.flatMap(({ feed, at = '' }) => (at >= cutoff ? [feed] : [])));
  for (const { feed } of objects) if (!journal.feeds.has(feed) && !recent.has(feed)) expiring.add(feed);
  for (const feed of withRecords) expiring.delete(feed);

  const old = objects.filter(({ feed, at }) => (at ? at < cutoff : expiring.has(feed)));
  const whyNeeded =
    old.length > 0 ? await findNeeds(store, journal, objects, { withRecords, expiring }) : () => undefined;
  const expired = old.filter((object) => !whyNeeded(object));
  await removeObjects(store, source.name, expired, old.filter(whyNeeded));
  if (inputsDir) {
    const standing = new Set(objects.map(({ key }) => key));
    for (const { key } of expired) standing.delete(key);
    await expireCopies(
      { source, journal, inputsDir },
      () => true,
      (key) => standing.has(key),
      cutoffMs,
    );
  }

  // Forgetting comes last, so that an interrupted run finds the same files again.
  await journal.refresh();
  await journal.commit((feeds) =>
    longGone.flatMap(({ feed, name, at, whole }): Change[] => {
      const record = feeds.get(feed);
      return record?.files.get(name)?.at === at && record.open.length === 0
        ? [{ op: 'forget', feed, name, whole }]
        : [];
    }),
  );
  // A file that came back meanwhile may have lost its new `latest`.
  for (const feed of expiring) if (journal.feeds.has(feed)) await settleLatest(store, journal, feed);
  return expired.length;
}

/** The one way in which history is removed. Give it only what `findNeeds` has no reason to keep. */
export async function removeObjects(
  store: Store,
  source: string,
  objects: HistoryObject[],
  kept: HistoryObject[],
  isForgotten = false,
): Promise<void> {
  if (objects.length === 0) return;
  await noteRemovedSpans(store, source, objects, kept);
  const results = objects.filter(({ stage }) => stage === 'result');
  for (const [feed, last] of new Map(results.map((object) => [object.feed, object.at!]))) {
    await noteFinished(store, feed, last);
    await dropIndex(store, feed, last, isForgotten);
  }
  const keys = new Set(objects.map(({ key }) => key));
  const hashes = (await store.listAll(`${LATE_HASHES}${source}/`)).filter(({ key }) =>
    keys.has(key.replace(LATE_HASHES, 'raw/')),
  );
  await store.remove([...hashes.map(({ key }) => key), ...keys]);
}

/** A version that stays must not pass for the current one at the times of later versions that go. */
async function noteRemovedSpans(
  store: Store,
  source: string,
  going: HistoryObject[],
  kept: HistoryObject[],
): Promise<void> {
  const isVersion = ({ stage, at }: HistoryObject) => stage === 'raw' && at !== undefined;
  const oldestKept = new Map(
    kept
      .filter(isVersion)
      .reverse()
      .map(({ feed, at }) => [feed, at!]),
  );
  const later = going.filter((object) => isVersion(object) && object.at! > (oldestKept.get(object.feed) ?? object.at!));
  const changes = groupBy(later, ({ feed }) => feed).map((span) => ({
    op: 'removed' as const,
    feed: span[0].feed,
    first: span[0].at!,
    last: span.at(-1)!.at!,
  }));
  if (changes.length === 0) return;
  const journal = new SourceJournal(store, source);
  await journal.refresh();
  await journal.commit((feeds) => changes.filter(({ feed }) => feeds.has(feed)));
}

/** A restore may bring back an old version's pending marker. Once its `_error` is gone, only this says that it is done. */
async function noteFinished(store: Store, feed: string, last: Timestamp): Promise<void> {
  const before = timestampOf(Date.parse(last) + 1_000);
  const journal = new FeedJournal(store, feed);
  await journal.append(({ finishedBefore = '' }) =>
    finishedBefore < before ? { type: 'expired', before } : undefined,
  );
  await journal.checkpoint();
}

function longGoneFiles(source: Source, journal: SourceJournal, cutoffMs: number): LongGoneFile[] {
  const hasServer = kindOfSource(source) !== undefined;
  // Under `append`, a file that was forgotten would add its rows again if it came back.
  const appending = new Set(declaredFeeds(source).flatMap(({ name, settings }) => (settings.append ? name : [])));
  return [...journal.feeds].flatMap(([feed, { files, open }]) =>
    [...files].flatMap(([name, { at, goneSinceMs = hasServer ? Infinity : Date.parse(at) }]) =>
      goneSinceMs < cutoffMs && open.length === 0 && !appending.has(feed)
        ? [{ feed, name, at, whole: feed === undeclaredFeed(source, name) }]
        : [],
    ),
  );
}

/** A local copy holds the last version of its name, so it goes when no feed has that version any more. */
export async function expireCopies(
  { source, journal, inputsDir }: { source: Source; journal: SourceJournal; inputsDir: string },
  isConcerned: (name: string) => boolean,
  isStanding: (key: string) => boolean | Promise<boolean>,
  cutoffMs: number,
): Promise<void> {
  // Under a source without a place, the files in that folder are not Quayside's.
  if (!kindOfSource(source)) return;
  const known = [...journal.feeds].flatMap(([feed, { files }]) =>
    [...files].map(([name, { at, extension }]) => ({ name, key: rawKey(feed, at, extension) })),
  );
  const files = { expired: [] as string[], kept: [] as string[] };
  await pLimit(16).map(known, async ({ name, key }) => {
    files[!isConcerned(name) || (await isStanding(key)) ? 'kept' : 'expired'].push(name);
  });
  await removeCopies(inputsDir, source, files, cutoffMs);
}

/** The objects of each stage whose keys go on with `prefix`, in the order of the stages and then of the keys. */
export async function listStages(store: Store, prefix: string): Promise<HistoryObject[]> {
  const objects: HistoryObject[] = [];
  for (const stage of ['raw', 'json', 'result'] as const) {
    for await (const { key, size } of store.list(`${stage}/${prefix}`)) {
      const at = timestampInKey(key);
      const feedEnd = key.lastIndexOf(at ? '/history/' : '/latest');
      if (feedEnd > 0) objects.push({ stage, key, size, at, feed: key.slice(stage.length + 1, feedEnd) });
    }
  }
  return objects;
}
