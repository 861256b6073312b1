import { counted, quotedList } from '../../../domain/text.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import { compare, uniqueRecords, writeChanges } from '../../../formats/diff/compare.js';
import type { Comparison } from '../../../formats/diff/pairs.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import type { PendingVersion } from '../../history/versions.js';
import { readBatches, requireNotAppended } from '../appended-files.js';
import type { FeedReader } from '../feed-reader.js';
import { fetchLoaded } from '../load/fetch-baseline.js';
import { dueReload, type Loaded } from '../state.js';
import { resendFor } from '../target.js';
import { AppendComparison } from './append-comparison.js';
import { FileRanks } from './file-ranks.js';
import { openLoaded } from './open-loaded.js';
import { readVersion } from './read-version.js';

/** The outcome of a comparison, in files of the scratch folder. */
export interface FoundChanges {
  /** A file of `changeLine`s. */
  changes?: string;
  /** In place of `changes`: a file of records that are all new. */
  created?: string;
  errors?: string;
  notes: string[];
}

/** What loading a version now would change, whatever the guards say. It stores nothing, and asks no target. */
export async function dryRun(work: FeedReader, version: PendingVersion): Promise<FoundChanges> {
  const { readSettings: settings } = work;
  const { loaded } = work.journal.state;
  if (!settings.append) requireNotAppended(work.feed, loaded);
  const top = loaded && !settings.append ? work.meanwhile(fetchLoaded(work, loaded)) : undefined;
  const withRepeats = await readVersion(work, version, loaded?.memory, work.folder);
  const read = await uniqueRecords(work.run, withRepeats, Boolean(settings.key?.length));
  const { records, errors } = read.files;
  if (!loaded) return { created: records, errors, notes: [] };
  const found = top
    ? await againstLoaded(work, { version, read, loaded }, await top)
    : await againstEarlierFile(work, { version, read, loaded });
  return { ...found, errors };
}

interface Candidate {
  version: PendingVersion;
  read: RecordsRead;
  loaded: Loaded;
}

async function againstLoaded(
  work: FeedReader,
  { version, read, loaded }: Candidate,
  top: Baseline,
): Promise<FoundChanges> {
  const { folder, run, readSettings: settings } = work;
  const due = resendFor(work.feed, loaded, dueReload(work.journal.state), work.settings);
  const resend = typeof due === 'string' ? due : undefined;
  const { baseline, doubted, keepsAll, isRekeyed, unnamed } = await openLoaded(work, read, loaded, top, resend);
  const numbers = (await FileRanks.open(work, version, loaded))?.newer ?? [];
  const outdated = numbers.length > 0 ? await run('dropSetBy', { files: read.files, baseline, numbers }) : 0;
  const request = { read, baseline, doubted, settings, keepsAll, resend, folder };
  const comparison = await compare(run, request);
  const notes = [
    typeof due === 'object' && due.message,
    resend && 'The target needs every record again, so unchanged records are listed too.',
    doubted && 'An earlier load was abandoned, so the records that it may have sent are listed too.',
    isRekeyed && settings.key?.length && `The key has changed. Records are now matched by ${quotedList(settings.key)}.`,
    unnamed > 0 && `This leaves out ${counted(unnamed, 'loaded record')} in which that key is missing or repeated.`,
    outdated > 0 && `This leaves out ${counted(outdated, 'record')} that a newer file has set.`,
    ...(keepsAll ? [] : notesOnKept(comparison)),
  ].filter((note) => typeof note === 'string');
  return { changes: (await writeChanges(run, request, comparison)).files.changes, notes };
}

export function notesOnKept({ kept, spared }: Comparison): string[] {
  if (spared > 0)
    return [`The key of a bad row cannot be read, so nothing is deleted. The file lacks ${counted(spared, 'record')}.`];
  return kept > 0 ? [`Bad rows delete nothing, so ${counted(kept, 'record')} with such a row would stay.`] : [];
}

async function againstEarlierFile(work: FeedReader, { version, read, loaded }: Candidate): Promise<FoundChanges> {
  const comparison = new AppendComparison(work, version, read);
  const earlier = comparison.earlierIn(await readBatches(work.store, work.feed, loaded));
  const baseline = await comparison.openEarlier(loaded, earlier?.batch);
  if (!baseline) return { created: read.files.records, notes: [] };
  const decided = earlier ? await comparison.decide(earlier, baseline) : 'add';
  if (decided === 'skip') return { notes: [] };
  const action = typeof decided === 'object' ? 'replace' : decided;
  const succeeded = action === 'add' ? undefined : earlier?.batch;
  const { path } = await comparison.changesFrom(baseline, comparison.idAfter(action, succeeded), succeeded);
  const notes = [
    succeeded && `The file is compared with ${succeeded.name} of ${succeeded.until}, whose place it would take.`,
    typeof decided === 'object' && `As the feed is set up, it does not load this file. ${decided.message}`,
  ].filter((note) => typeof note === 'string');
  return { changes: path, notes };
}
