import type { TableLook } from '../../../connectors/contracts/target.js';
import type { Failure } from '../../../domain/failures.js';
import { historyPrefix } from '../../../domain/layout.js';
import { foldName } from '../../../domain/text.js';
import { CR, LF } from '../../../formats/ascii.js';
import type { Baseline } from '../../../formats/diff/baseline.js';
import type { Comparison } from '../../../formats/diff/pairs.js';
import type { RecordsRead } from '../../../formats/read-records.js';
import { addsOnly } from '../../../formats/read-settings.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedWork } from '../feed-work.js';
import { endsInShortRow, erasesFields, feedAt, lacksRows, lostItsLineEnd, tooManyDeletions } from '../guards.js';
import { recordsIn, type Loaded } from '../state.js';
import { firehoseForVersions, presentFields, tableOf } from '../target.js';

/** A version compared with what was last loaded. */
export interface Compared {
  loaded: Loaded;
  /** Absent under `append` and for a late snapshot, as is `comparison`. */
  baseline?: Baseline;
  comparison?: Comparison;
  /** How many of its records were left out, because a newer file has set them. */
  outdated?: number;
  look: TableLook | undefined;
}

/** Why a version must be held, if it must. Truncation is checked first, because it explains the other symptoms. */
export async function whyHeld(
  work: FeedWork,
  version: PendingVersion,
  read: RecordsRead,
  compared?: Compared,
): Promise<Failure | undefined> {
  const { feed, readSettings: settings } = work;
  const { ending } = read;
  const isWhole = firehoseForVersions(work.settings) !== undefined;
  const toReplay = isWhole ? feedAt(feed, version.at) : feed;
  if (ending?.isShort && !ending.hasLineEnd) return endsInShortRow(toReplay, version.name, ending.line);
  const badRows = isWhole ? lacksRows(feed, version, read, settings) : undefined;
  if (badRows || !compared) return badRows;
  const { loaded, baseline, comparison, outdated = 0 } = compared;
  const { deleted = 0, kept = 0, spared = 0 } = comparison ?? {};
  if (ending && !ending.hasLineEnd && (loaded.endsInLineEnd ?? (await rawEndsInLineEnd(work, loaded)))) {
    const last = await work.run('recordOn', { fresh: read.files.index, loaded: baseline?.index, line: ending.line });
    // A row that is no record may be totals. It may also be a bad row, or one that a newer file has set.
    const isSuspect = last === 'none' ? read.errors > read.setAside || outdated > 0 : last === 'changed';
    // A file that ends with the same record as the loaded file is not truncated. It was only saved differently.
    const endsAsBefore = last === loaded.versionRecords;
    if (isSuspect || ending.isHidden || (deleted + spared > 0 && !endsAsBefore))
      return lostItsLineEnd(toReplay, version.name, deleted + spared);
  }
  const [before, after] = [recordsIn(loaded), read.records + kept];
  // Without a key, each changed row counts as deleted. A partner who gets whole files loses only the rows that one lacks.
  const fewer = Math.max(0, before - after);
  const lost = isWhole && !settings.key?.length ? Math.min(deleted, fewer) : deleted;
  // A late snapshot is not compared, so only its size tells.
  const shrinkage = { before, deleted: comparison || settings.append ? lost : fewer, after };
  // A late file may be from before a column was added, and changes no record that a newer one has filled.
  const mayErase = work.settings.load && read.records > 0 && !version.superseded;
  return (
    tooManyDeletions(toReplay, shrinkage, settings.max_deletions) ??
    (mayErase ? erasure(work, toReplay, read, compared) : undefined)
  );
}

/** Release 0.1.0 did not record `endsInLineEnd`, so this reads the last byte of the raw version. */
async function rawEndsInLineEnd({ store, feed }: FeedWork, { at }: Loaded): Promise<boolean> {
  const [raw] = await store.listAll(historyPrefix('raw', feed) + at, { limit: 1 });
  if (!raw?.size) return false;
  for await (const [last] of store.readRange(raw.key, raw.size - 1, raw.size)) return last === LF || last === CR;
  return false;
}

async function erasure(
  work: FeedWork,
  toReplay: string,
  read: RecordsRead,
  compared: Compared,
): Promise<Failure | undefined> {
  const { loaded, baseline, look } = compared;
  const lost = lostFields(work, read, compared);
  if (lost.length === 0) return undefined;
  const table = tableOf(work.settings)?.name;
  const target = table ? `the table ${table}` : 'the target';
  const present = presentFields(read.memory);
  const newFields = present.filter((field) => !loaded.memory.names.includes(field));
  if (read.isTable) return erasesFields(toReplay, target, lost, newFields);

  // In XML and JSON, fields come and go. But one that goes while another has no column may have been renamed.
  const withoutColumn = look && !look.isOurs ? look.unmatched.filter((field) => present.includes(field)) : [];
  const isRenaming = withoutColumn.some((field) => newFields.includes(field));
  if (addsOnly(work.readSettings) && !isRenaming) return undefined;
  if (!baseline) return erasesFields(toReplay, target, lost, withoutColumn);
  const request = { records: baseline.records, fields: lost, untilNoneIsFull: withoutColumn.length === 0 };
  const { total, filled } = await work.run('countFilled', request);
  const least = Math.max(1, withoutColumn.length > 0 ? Math.floor(total / 2) + 1 : total);
  const erased = lost.filter((field, index) => filled[index]! >= least && !loaded.sparseFields?.includes(field));
  return erased.length > 0
    ? erasesFields(toReplay, target, erased, [...new Set([...newFields, ...withoutColumn])])
    : undefined;
}

/** The loaded fields that reach the target and that the file lacks. What the settings took away does not count. */
function lostFields({ readSettings: settings }: FeedWork, read: RecordsRead, { loaded, look }: Compared): string[] {
  const folded = (names: string[]) => new Set(names.map(foldName));
  const [inFile, inRecords, unfilled] = [
    folded(read.fileFields),
    folded(presentFields(read.memory)),
    folded(read.unfilled),
  ];
  const columns = new Map(Object.entries(settings.columns ?? {}).map(([name, column]) => [foldName(name), column]));
  const { input: queried } = loaded.memory;
  const renamed = new Map(Object.entries(loaded.renamed ?? {}));
  return presentFields(loaded.memory).filter((field) => {
    const column = columns.get(foldName(field));
    if (column) return column.required !== false && unfilled.has(foldName(field));
    if (unfilled.has(foldName(field))) return true;
    // A query made this field, and the feed no longer has that query.
    if (!settings.sql && queried && !queried.names.includes(field)) return false;
    const origin = renamed.get(field) ?? field;
    if (inRecords.has(foldName(field)) || settings.other_columns === 'drop') return false;
    if (inFile.has(foldName(origin)) || inFile.has(foldName(origin.replace(/\..*/s, '')))) return false;
    if (!look || look.state === 'missing') return true;
    const spellings = look.columns.find((each) => each.includes(field));
    return spellings !== undefined && !spellings.some((spelling) => inRecords.has(foldName(spelling)));
  });
}
