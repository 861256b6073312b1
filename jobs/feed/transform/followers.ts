import { mkdir, readFile, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { isDeepStrictEqual } from 'node:util';
import pLimit from 'p-limit';
import { isFailure } from '../../../domain/failures.js';
import { jsonKey } from '../../../domain/layout.js';
import { batchPrefix } from '../../../formats/diff/change.js';
import { uniqueRecords } from '../../../formats/diff/compare.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import type { PendingVersion } from '../../history/versions.js';
import { markerKey, pendingVersions } from '../feed-journal.js';
import type { FeedWork } from '../feed-work.js';
import { sentMsOf } from '../gaps.js';
import { appendTo } from '../load/fetch-baseline.js';
import { awaitedBy } from '../needs.js';
import type { Batch, Follower } from '../state.js';
import { tableOf } from '../target.js';
import { publishRecords } from './publish-records.js';
import { readVersion } from './read-version.js';
import { findEarlier } from './resent.js';

// A small file's turn costs far more than its rows. So under `append`, small new files share the load of the one before.

/** A command that follows a feed sees only its last 30 outcomes. */
const MOST = { files: 24, rawBytes: 2_000_000, jsonBytes: 16_000_000 };
const READS_AT_ONCE = 3;

/** The version whose load the others join, once it is known to add all its rows. */
export interface Leader {
  version: PendingVersion;
  read: RecordsRead;
  batch: Batch;
  /** The batches before it. */
  earlier: Batch[];
}

export interface Joined extends Follower {
  version: PendingVersion;
  batch: Batch;
}

/** The versions that wait behind the leader, as far as their markers show that each is simply a new file. */
export async function findFollowers(
  work: FeedWork,
  { version, read, batch, earlier }: Leader,
): Promise<PendingVersion[]> {
  const { store, feed, readSettings: settings } = work;
  // An API gets a batch's requests in any order, and two files may have one key.
  const mayClash = settings.key?.length && work.settings.load && !tableOf(work.settings);
  if (read.errors > 0 || read.records === 0 || version.superseded || mayClash) return [];
  const times = (await pendingVersions(store, feed, MOST.files + 1)).filter((at) => at > version.at);
  if (times.length === 0 || (await awaitedBy(store, work.source, feed))) return [];
  const { gaps, finished } = work.journal.state;
  const [found, batches]: [PendingVersion[], Batch[]] = [[], [...earlier, batch]];
  for (const next of await pLimit(8).map(times, (at) => store.getJson<PendingVersion>(markerKey(feed, at)))) {
    // A restore may have brought back the marker of a version that is finished.
    if (!next || next.replayOf || next.size > MOST.rawBytes || next.at <= (finished.at(-1) ?? '')) break;
    if (gaps.some(({ file }) => file?.name === next.name) || findEarlier(batches, next, settings)) break;
    found.push(next);
    batches.push(batchOf(feed, next, batch, 0));
  }
  return found;
}

/**
 * Writes the `json` objects of the followers, and adds their changes to the file at `changes`. It stops before the first
 * one that a guard might hold or report. That one then has a turn of its own.
 */
export async function joinFollowers(
  work: FeedWork,
  leader: Leader,
  versions: PendingVersion[],
  changes: string,
): Promise<Joined[]> {
  const { store, feed, run, readSettings: settings } = work;
  const [reading, writing] = [pLimit(READS_AT_ONCE), pLimit(READS_AT_ONCE)];
  let isOver = false;
  const reads = versions.map((version) =>
    work.meanwhile(reading(() => (isOver ? undefined : readAlike(work, leader.read, version)))),
  );
  const prepared: (Joined & { records: string; isStored: Promise<boolean>; changes: Promise<string> })[] = [];
  try {
    for (const [place, version] of versions.entries()) {
      const withRepeats = await reads[place];
      const read = withRepeats && (await uniqueRecords(run, withRepeats, Boolean(settings.key?.length)));
      if (!read || read.errors > 0) break;
      const { records, index } = read.files;
      const batch = batchOf(feed, version, leader.batch, read.records);
      const list = { records, index, keyPrefix: batchPrefix(batch), changes: `${records}.changes` };
      // It is create-only, so no `begun` event is needed: an attempt with other settings finds other bytes.
      const isStored = work.meanwhile(writing(async () => store.create(batch.recordsKey, await readFile(records))));
      const listed = work.meanwhile(run('listAsCreated', list).then(() => list.changes));
      prepared.push({
        at: version.at,
        count: read.records,
        start: 0,
        version,
        batch,
        records,
        isStored,
        changes: listed,
      });
    }
  } finally {
    isOver = true;
  }

  const joined: typeof prepared = [];
  for (const follower of prepared) {
    if (!(await follower.isStored)) break;
    joined.push({ ...follower, start: (await stat(changes)).size });
    await appendTo(changes, await follower.changes);
  }
  const newest = joined.findLast(({ version }) => !version.superseded);
  if (newest) await publishRecords(work, newest.at, newest.records, false);
  return joined;
}

/** Resolves to nothing unless the file is whole, and has the leader's fields. */
async function readAlike(
  work: FeedWork,
  model: RecordsRead,
  version: PendingVersion,
): Promise<RecordsRead | undefined> {
  const folder = join(work.folder, `follower-${Date.parse(version.at)}`);
  await mkdir(folder);
  const read = await readVersion(work, version, model.memory, folder).catch((error: unknown) =>
    isFailure(error, 'BadData') ? undefined : Promise.reject(error),
  );
  if (!read || read.records === 0 || (await stat(read.files.records)).size > MOST.jsonBytes) return undefined;
  const traitsOf = ({ memory, unfilled, ending }: RecordsRead) => [
    memory,
    unfilled,
    ending?.hasLineEnd,
    ending?.isShort,
  ];
  return isDeepStrictEqual(traitsOf(read), traitsOf(model)) ? read : undefined;
}

function batchOf(feed: string, version: PendingVersion, { shape }: Batch, records: number): Batch {
  const { name, sha256, at } = version;
  return {
    id: at,
    name,
    since: at,
    until: at,
    sha256,
    sentMs: sentMsOf(version),
    recordsKey: jsonKey(feed, at),
    records,
    shape,
  };
}
