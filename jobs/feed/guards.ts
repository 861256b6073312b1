import type { Failure } from '../../domain/failures.js';
import { counted, quotedList } from '../../domain/text.js';
import type { RecordsRead } from '../../formats/read-records.js';
import { addsOnly } from '../../formats/read-settings.js';
import type { VersionSettings } from '../sources/feed-schema.js';

// The guards that detect a version that looks wrong, and their messages.

interface Shrinkage {
  before: number;
  after: number;
  deleted: number;
}

/** A percentage limit applies only from this many records or bad rows. */
const LEAST_FOR_A_SHARE = { records: 10, badRows: 3 };

const percentIn = (limit: number | string) => (typeof limit === 'string' ? parseFloat(limit) : undefined);
const loadAnyway = (feed: string) => `\`quayside replay ${feed} --allow-deletions\``;

/** Stands for the feed in a guard's advice. Without `--at`, a replay takes the newest version, which may be another by then. */
export const feedAt = (feed: string, at: string): string => `${feed} --at ${at}`;

/** What is missing from the target although the version was loaded. */
export interface Losses {
  records: number;
  badRows: number;
  /** Loaded records that the version lacks, and that stay because some bad row has no readable key. */
  spared: number;
  /** The first such row. */
  unkeyedLine?: number;
  /** Records in the target that a new `key` does not tell apart. */
  stranded: number;
  /** Under the earlier `key`, records overwrote others that the new `key` tells apart. */
  isMerged?: boolean;
}

/** A version that was read, and is not loaded until a person allows it. */
export const isHold = ({ type }: Failure): boolean =>
  ['TooManyDeletions', 'FileIncomplete', 'FileResent'].includes(type);

/** A version that empties the feed is always held, unless the limit is `100%`. */
export function tooManyDeletions(
  feed: string,
  { before, after, deleted }: Shrinkage,
  limit: number | string = '50%',
): Failure | undefined {
  const percent = percentIn(limit);
  if (deleted === 0 || percent === 100) return undefined;
  const isOver =
    percent === undefined
      ? deleted > Number(limit)
      : before >= LEAST_FOR_A_SHARE.records && deleted * 100 > before * percent;
  if (!isOver && after > 0) return undefined;
  const harm =
    after === 0
      ? `empty the feed of its ${counted(before, 'record')}`
      : `delete ${deleted} of ${counted(before, 'record')}, and \`max_deletions\` is ${limit}`;
  const advice =
    after > 0 && deleted === before
      ? 'None of the loaded keys is in it. If each file brings new and changed records, set `deletes: false`. If it brings only new rows, set `append: true`. Then run ' +
        `\`quayside apply\` and \`quayside replay ${feed}\`. Only if it replaces all the records, run ${loadAnyway(feed)}`
      : `If it is right, run ${loadAnyway(feed)}`;
  return { type: 'TooManyDeletions', message: `This version would ${harm}. It is kept, and not loaded. ${advice}.` };
}

export const endsInShortRow = (feed: string, name: string, line: number): Failure =>
  looksCut(
    feed,
    name,
    `its last row, on line ${line}, is short and has no line end`,
    ' If that row is a trailer, set `trailer`.',
  );

export const lostItsLineEnd = (feed: string, name: string, missing: number): Failure =>
  looksCut(
    feed,
    name,
    'it lacks the final line end that the loaded version had, and ' +
      (missing > 0 ? `it lacks ${counted(missing, 'loaded record')}` : 'its last record is new, changed or bad'),
  );

const looksCut = (feed: string, name: string, sign: string, advice = ''): Failure => ({
  type: 'FileIncomplete',
  message:
    `${name} looks cut off: ${sign}. It is kept, and not loaded. The whole file loads when it arrives.${advice} ` +
    `If this file is whole, run ${loadAnyway(feed)}.`,
});

/** `newFields` may be the missing fields under new names. */
export const erasesFields = (feed: string, target: string, gone: string[], newFields: string[]): Failure => ({
  type: 'TooManyDeletions',
  message:
    `This version would erase ${quotedList(gone)} in ${target}: the file no longer has that field` +
    `${newFields.length > 0 ? `, and has ${quotedList(newFields)}` : ''}. It is kept, and not loaded. ` +
    'If the field was renamed, give its new name as `from` under `columns`. If it comes and goes, give it `required: false` there. ' +
    `Then run \`quayside apply\` and \`quayside replay ${feed}\`. If it was removed on purpose, run ${loadAnyway(feed)}.`,
});

export const cameLate = (feed: string, { name, at }: { name: string; at: string }, newest: string): Failure => ({
  type: 'FileOutOfOrder',
  message:
    `${name} is older than ${newest}, so it is kept in history and not loaded. If that is right, run \`quayside dismiss ${feed}\`; ` +
    `\`order: name\` accepts late files quietly. If it is the newer one, run \`quayside replay ${feed} --at ${at} --roll-back\`.`,
});

/** Under `records: all`. The partner might take the older file for the current one. */
export const tooLateToSend = (
  feed: string,
  { name, at }: { name: string; at: string },
  newest = 'the loaded version',
): Failure => ({
  type: 'FileOutOfOrder',
  message:
    `${name} is older than ${newest}, so it is kept, and not sent. To send it after the newer file, run ` +
    `\`quayside replay ${feedAt(feed, at)}\`. To go on without it, run \`quayside dismiss ${feed}\`.`,
});

export function partlyLoaded(
  feed: string,
  { name, at }: { name: string; at: string },
  losses: Losses,
  settings: VersionSettings,
): Failure | undefined {
  const { spared, stranded, isMerged, unkeyedLine } = losses;
  const findings = [
    tooManyErrors(feed, at, losses, settings),
    spared > 0 &&
      `${counted(spared, 'deletion')} ${spared === 1 ? 'was' : 'were'} left out, because the key of the bad row on line ${unkeyedLine} ` +
        'cannot be read. If that row is a trailer, set `trailer`.',
    stranded > 0 &&
      `The new \`key\` is empty or repeated in ${counted(stranded, 'record')} loaded earlier, which can no longer be updated or deleted. ` +
        `Remove them from the target, and run \`quayside dismiss ${feed}\`.`,
    isMerged &&
      'Under the earlier `key`, records overwrote others that the new one tells apart. To bring those back, run ' +
        `\`quayside replay ${feed} --at TIME\` for each earlier version in \`quayside history ${feed}\`. Then run \`quayside dismiss ${feed}\`.`,
  ].filter(Boolean);
  if (findings.length === 0) return undefined;
  return { type: 'PartlyLoaded', message: `${name} is loaded, but not all of it. ${findings.join(' ')}` };
}

export function tooManyErrors(
  feed: string,
  at: string,
  { records, badRows }: Pick<Losses, 'records' | 'badRows'>,
  settings: VersionSettings,
): string | undefined {
  const isChangesOnly = addsOnly(settings);
  const limit = settings.max_errors ?? (isChangesOnly ? 0 : '10%');
  const [percent, rows] = [percentIn(limit), records + badRows];
  const isOver =
    percent === undefined
      ? badRows > Number(limit)
      : badRows >= LEAST_FOR_A_SHARE.badRows && badRows * 100 > rows * percent;
  if (!isOver) return undefined;
  const found = `${badRows} of ${counted(rows, 'row')} ${badRows === 1 ? 'is' : 'are'} bad, and \`max_errors\` is ${limit}. \`quayside get ${feed} --stage error --at ${at}\` gives the reasons.`;
  return isChangesOnly ? `${found} Later files will not contain these rows. ${correctOrDismiss(feed)}` : found;
}

/** A file cannot be taken back from a partner, so under `records: all` the bad rows hold it. */
export function lacksRows(
  feed: string,
  { name, at }: { name: string; at: string },
  { records, errors, setAside }: Pick<RecordsRead, 'records' | 'errors' | 'setAside'>,
  { max_errors = 0 }: VersionSettings,
): Failure | undefined {
  const found = tooManyErrors(feed, at, { records, badRows: errors - setAside }, { max_errors });
  if (!found) return undefined;
  const advice = `To send its good rows, run ${loadAnyway(feedAt(feed, at))}.`;
  return { type: 'FileIncomplete', message: `${name} is kept, and not sent: ${found} ${advice}` };
}

const correctOrDismiss = (feed: string): string =>
  `Ask the partner for a corrected file with the same name, or run \`quayside dismiss ${feed}\` to continue without the data.`;

/** For a version that was unreadable or held, in a feed that has since gone on with `deletes: false`. */
export const neverLoaded = (feed: string, at: string, name: string | undefined, { type }: Failure): Failure => ({
  type,
  message:
    `${name ?? `The version of ${at}`} was never loaded, and later files do not bring its changes. ` +
    `Run \`quayside replay ${feed} --at ${at}\` to load it, or \`quayside dismiss ${feed}\` to continue without it.`,
});

/** For a version that was unreadable or held under `records: all`, once a later one has been sent. */
export const neverSent = (feed: string, at: string, name: string | undefined, { type, message }: Failure): Failure => ({
  type,
  message:
    `${message} Later versions went on without ${name ?? 'it'}. When the cause is corrected, run ` +
    `\`quayside replay ${feedAt(feed, at)}\`. To go on without it, run \`quayside dismiss ${feed}\`.`,
});

/** For a feed whose files carry only changes, so that none may be skipped. */
export const holdsUpOthers = (feed: string, { type, message }: Failure): Failure => ({
  type,
  message: `${message} Later versions wait behind it. If the settings are wrong, fix them and run \`quayside apply\`. ${correctOrDismiss(feed)}`,
});
