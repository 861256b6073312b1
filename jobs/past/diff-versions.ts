import { mkdir } from 'node:fs/promises';
import { join } from 'node:path';
import { failureOf, isFailure, QuaysideError } from '../../domain/failures.js';
import { jsonKey, type ResultKind } from '../../domain/layout.js';
import { counted, quotedList } from '../../domain/text.js';
import { compare, openBaseline, uniqueRecords, writeChanges, type CompareRequest } from '../../formats/diff/compare.js';
import { recordFilesIn, type RecordsRead } from '../../formats/read-records.js';
import type { Store } from '../../platform/store/store.js';
import { FeedReader } from '../feed/feed-reader.js';
import { dryRun, notesOnKept, type FoundChanges } from '../feed/transform/dry-run.js';
import { readVersion } from '../feed/transform/read-version.js';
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
type Side = { stored: CompareRequest['read']['files'] } | { read: RecordsRead };

async function compareVersions(work: FeedReader, from: RawVersion, to: RawVersion): Promise<FoundChanges> {
  const { folder, run, readSettings: settings } = work;
  const [before, after, earlierBadRows, badRows] = await Promise.all([
    work.meanwhile(fetchSide(work, from, 'from')),
    work.meanwhile(fetchSide(work, to, 'to')),
    work.meanwhile(findBadRows(work, from, 'from')),
    work.meanwhile(findBadRows(work, to, 'to')),
  ]);
  const baseline = (await openSide(work, from, before)).files;
  const own = await openSide(work, to, after);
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

async function fetchSide(work: FeedReader, version: RawVersion, name: string): Promise<Side> {
  const folder = join(work.folder, name);
  const records = join(folder, 'stored.json');
  await mkdir(folder);
  if (!(await work.store.getFile(jsonKey(work.feed, version.at), records)))
    return { read: await readToday(work, version, folder).catch((error: unknown) => explain(error, version)) };
  await work.run('rekey', { records, refused: undefined, settings: work.readSettings, folder });
  return { stored: recordFilesIn(folder) };
}

const readToday = (work: FeedReader, version: RawVersion, folder: string): Promise<RecordsRead> =>
  readVersion(work, version, work.journal.state.loaded?.memory, folder);

/** Leaves one record for each key. */
async function openSide(work: FeedReader, version: RawVersion, side: Side): Promise<CompareRequest['read']> {
  const isKeyed = Boolean(work.readSettings.key?.length);
  if ('read' in side) return uniqueRecords(work.run, side.read, isKeyed);
  requireKey(work, version, await openBaseline(work.run, { ...side.stored, isRekeyed: true }));
  return { files: side.stored, unkeyed: undefined, detected: {} };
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
  const { store, feed } = work;
  const [counts, json] = await Promise.all([
    countResults(store, feed, version.at),
    store.stat(jsonKey(feed, version.at)),
  ]);
  if (!json || counts?.errors === 0) return undefined;
  const folder = join(work.folder, `${name}-bad-rows`);
  await mkdir(folder);
  return readToday(work, version, folder).catch((error: unknown) =>
    isFailure(error, 'BadData') ? undefined : Promise.reject(error),
  );
}
