import { rawKey, timestampInKey, timestampOf, type Stage, type Timestamp } from '../../domain/layout.js';
import type { Store } from '../../platform/store/store.js';
import { feedStatus } from '../feed/status.js';
import { keysToForward } from '../firehose/forwarding.js';
import { SourceJournal, type Change, type FeedRecord } from '../history/source-journal.js';
import { settleLatest } from '../history/version-writer.js';
import { LATE_HASHES } from '../history/versions.js';
import { removeCopies } from '../pull/local-copies.js';
import { kindOfSource, type Source } from '../sources/schema.js';
import { declaredFeeds, undeclaredFeed } from '../sources/source-feeds.js';

interface LongGoneFile {
  feed: string;
  name: string;
  at: Timestamp;
  /** It is a feed of its own, which expires with it. */
  whole: boolean;
}

interface StageObject {
  stage: Stage;
  key: string;
  feed: string;
  /** Absent for `latest`. */
  at?: Timestamp;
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
  const expiring = new Set(longGone.flatMap(({ feed, whole }) => (whole ? [feed] : [])));

  // Listed before asking what is needed: a version that becomes needed meanwhile was pending, or is not in the list.
  const objects = await listStages(store, source.name);
  // The journal forgets the files that left longest ago. Their newest version tells whether they have expired too.
  const recent = new Set(objects.flatMap(({ feed, at = '' }) => (at >= cutoff ? [feed] : [])));
  const withRecords = new Set([
    ...declaredFeeds(source).map(({ name }) => name),
    ...objects.flatMap(({ stage, feed }) => (stage === 'json' ? [feed] : [])),
  ]);
  for (const { feed } of objects)
    if (!journal.feeds.has(feed) && !recent.has(feed) && !withRecords.has(feed)) expiring.add(feed);
  const needed = await neededVersions(store, journal, objects, withRecords);
  const expired = objects.filter(({ feed, at }) =>
    expiring.has(feed) ? (at ?? '') < cutoff : at !== undefined && at < cutoff && !needed.has(`${at} ${feed}`),
  );
  const keys = new Set(expired.map(({ key }) => key));
  if (keys.size > 0) {
    await journal.refresh();
    for (const key of await keysToForward(store, journal)) keys.delete(key);
  }
  const hashes = (await store.listAll(`${LATE_HASHES}${source.name}/`)).filter(({ key }) =>
    keys.has(key.replace(LATE_HASHES, 'raw/')),
  );
  await store.remove([...keys, ...hashes.map(({ key }) => key)]);

  // Under a source without a place, the files in that folder are not Quayside's.
  if (inputsDir && kindOfSource(source)) {
    const standing = new Set(objects.flatMap(({ key }) => (keys.has(key) ? [] : key)));
    await removeCopies(inputsDir, source, filesByFate(journal, standing), cutoffMs);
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
  return keys.size;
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
function filesByFate({ feeds }: SourceJournal, standingKeys: Set<string>): { expired: string[]; kept: string[] } {
  const files = { expired: [] as string[], kept: [] as string[] };
  for (const [feed, record] of feeds)
    for (const [name, { at, extension }] of record.files)
      files[standingKeys.has(rawKey(feed, at, extension)) ? 'kept' : 'expired'].push(name);
  return files;
}

async function listStages(store: Store, source: string): Promise<StageObject[]> {
  const objects: StageObject[] = [];
  for (const stage of ['raw', 'json', 'result'] as const) {
    for await (const { key } of store.list(`${stage}/${source}/`)) {
      const at = timestampInKey(key);
      const feedEnd = key.lastIndexOf(at ? '/history/' : '/latest');
      if (feedEnd > 0) objects.push({ stage, key, at, feed: key.slice(stage.length + 1, feedEnd) });
    }
  }
  return objects;
}

/** Each entry is `<timestamp> <feed>`. */
async function neededVersions(
  store: Store,
  journal: SourceJournal,
  objects: StageObject[],
  withRecords: Set<string>,
): Promise<Set<string>> {
  // Keys are listed in order, so the last of a feed in a stage is its newest.
  const newest = new Map(
    objects.flatMap(({ stage, feed, at }) => (at && stage !== 'result' ? [[`${stage}/${feed}`, `${at} ${feed}`]] : [])),
  );
  const needed = new Set(newest.values());
  const keep = (feed: string, times: (Timestamp | undefined)[]) => times.forEach((at) => needed.add(`${at} ${feed}`));
  for (const [feed, record] of journal.feeds) keep(feed, inUse(record));
  // A feed that is no longer declared may be again, and must then find what it last loaded.
  for (const feed of withRecords) {
    const { loaded, gaps, pendingAt } = await feedStatus(store, feed);
    keep(feed, [loaded?.at, ...gaps.map(({ at }) => at), ...pendingAt]);
  }
  return needed;
}

const inUse = ({ latest, open }: FeedRecord) => [latest?.at, ...open.map(({ at }) => at)];
