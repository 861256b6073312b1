import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { jsonKey, type ResultKind } from '../../domain/layout.js';
import { counted, quotedList } from '../../domain/text.js';
import { compare, openBaseline, uniqueRecords, writeChanges, type CompareRequest } from '../../formats/diff/compare.js';
import { recordFilesIn, type RecordsRead } from '../../formats/read-records.js';
import type { Metadata, Store } from '../../platform/store/store.js';
import { FeedReader } from '../feed/feed-reader.js';
import { dryRun, notesOnKept, type FoundChanges } from '../feed/transform/dry-run.js';
import { readVersion } from '../feed/transform/read-version.js';
import { uniqueBy } from '../feed/transform/publish-records.js';
import type { RawVersion } from '../history/versions.js';
import { countResults } from './change-pages.js';
import type { DiffRequest } from './diff-request.js';

/** Compares, and writes the four result files into `folder`. */
export async function writeDiff(
  store: Store,
  { feed, journal, from, to }: DiffRequest,
  folder: string,
  signal: AbortSignal,
): Promise<{ files: Record<ResultKind, string>; notes: string[] }> {
  const work = new FeedReader(store.with({ signal }), journal, feed.name, feed.settings, feed.source, folder, signal);
  const finding = from
    ? compareVersions(work, from, to)
    : dryRun(work, to).catch((error: unknown) => explain(error, to));
  const { changes, created, errors, notes } = await finding.finally(() => work.settle());
  const { files } = await work.run('writeResults', { changes, errors, folder });
  return { files: { ...files, created: created ?? files.created }, notes };
}

function explain(error: unknown, { feed, at }: RawVersion): never {
  if (!isFailure(error, 'BadData')) throw error;
  throw new QuaysideError(
    'BadData',
    `${feed} ${at} cannot be compared, because it is unreadable: ${failureOf(error).message}`,
  );
}

/** A version's records: those of its `json` object or, if it has none, its file as the feed reads it today. */
type Side = { stored: string; isUnique: boolean; folder: string } | { read: RecordsRead };

async function compareVersions(work: FeedReader, from: RawVersion, to: RawVersion): Promise<FoundChanges> {
  const { folder, run, readSettings: settings } = work;
  const [fromJson, toJson] = await Promise.all([from, to].map(({ at }) => work.store.stat(jsonKey(work.feed, at))));
  const [before, after, earlierBadRows, badRows] = await Promise.all([
    work.meanwhile(fetchSide(work, from, 'from', fromJson?.metadata)),
    work.meanwhile(fetchSide(work, to, 'to', toJson?.metadata)),
    fromJson && work.meanwhile(findBadRows(work, from, 'from')),
    toJson && work.meanwhile(findBadRows(work, to, 'to')),
  ]);
  if (settings.key?.length && 'stored' in before && 'stored' in after && before.isUnique && after.isUnique) {
    const records = { loaded: before.stored, fresh: after.stored };
    const sifted = await run('recordsThatMayDiffer', { records, stem: join(folder, 'sifted') });
    [before.stored, after.stored] = [sifted.loaded, sifted.fresh];
  }
  const [earlier, later] = [work.meanwhile(openSide(work, from, before)), work.meanwhile(openSide(work, to, after))];
  const [{ files: baseline }, own] = [await earlier, await later];
  const { badKeys, errors } = (badRows ?? own).files;
  const read = {
    files: { ...own.files, badKeys },
    unkeyed: (badRows ?? own).unkeyed,
    detected: work.journal.state.loaded?.memory.isXml ? { format: 'xml' } : own.detected,
  };
  const keepsAll = settings.deletes === false || (settings.append === true && from.name !== to.name);
  const request = { read, baseline, settings, keepsAll, resend: undefined, folder };
  const comparison = await compare(run, request);
  const notes = keepsAll
    ? ["This feed's files only add to it. So the two files alone are compared, and nothing counts as deleted."]
    : notesOnKept(comparison);
  const { errors: bad = 0, setAside = 0 } = ('read' in before ? before.read : earlierBadRows) ?? {};
  if (bad > setAside && from.at !== to.at)
    notes.push(
      `${from.at} has ${counted(bad - setAside, 'bad row')}. The record of such a row counts as created, even if it was loaded before.`,
    );
  return { changes: (await writeChanges(run, request, comparison)).files.changes, errors, notes };
}

/** `json` is the metadata of the version's `json` object, if it has one. */
async function fetchSide(work: FeedReader, version: RawVersion, name: string, json?: Metadata): Promise<Side> {
  const folder = join(work.folder, name);
  const stored = join(folder, 'stored.json');
  await mkdir(folder);
  if (json && (await work.store.getFile(jsonKey(work.feed, version.at), stored)))
    return { stored, isUnique: json.unique === uniqueBy(work.readSettings), folder };
  return { read: await readToday(work, version, folder).catch((error: unknown) => explain(error, version)) };
}

const readToday = (work: FeedReader, version: RawVersion, folder: string): Promise<RecordsRead> =>
  readVersion(work, version, work.journal.state.loaded?.memory, folder);

/** Leaves one record for each key. */
async function openSide(work: FeedReader, version: RawVersion, side: Side): Promise<CompareRequest['read']> {
  const isKeyed = Boolean(work.readSettings.key?.length);
  if ('read' in side) return uniqueRecords(work.run, side.read, isKeyed);
  const { stored: records, folder } = side;
  const rekeyed = await work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
  requireKey(work, version, await openBaseline(work.run, rekeyed));
  return { files: recordFilesIn(folder), unkeyed: undefined, detected: {} };
}

function requireKey({ readSettings: { key = [] } }: FeedReader, { feed, at }: RawVersion, unnamed: number): void {
  if (unnamed === 0) return;
  throw new QuaysideError(
    'BadData',
    `${feed} ${at} cannot be compared by the feed's present key, ${quotedList(key)}, which is missing or repeated in ` +
      `${counted(unnamed, 'record')}. Choose a version from after the key was changed.`,
  );
}

/** A `json` object lacks the bad rows, whose records a load keeps. Only the file has their keys. */
async function findBadRows(work: FeedReader, version: RawVersion, name: string): Promise<RecordsRead | undefined> {
  if ((await countResults(work.store, work.feed, version.at))?.errors === 0) return undefined;
  const folder = join(work.folder, `${name}-bad-rows`);
  await mkdir(folder);
  return readToday(work, version, folder).catch((error: unknown) =>
    isFailure(error, 'BadData') ? undefined : Promise.reject(error),
  );
}
