import { posix } from 'node:path';
import type { FetchedFile, FileSelection } from '../../connectors/contracts/place.js';
import { globMatcher } from '../../domain/globs.js';
import { inVersionOrder } from '../history/order.js';
import type { Source } from '../sources/schema.js';
import { declaredFeeds, feedChooser, usedFileMatcher } from '../sources/source-feeds.js';

export interface ListedFile {
  /** Relative to the source's directory. */
  path: string;
  /** What the server calls it, if not `path`: its name is not UTF-8, or a run was cut off while it was claimed. */
  remotePath?: string;
  size: number | undefined;
  modifiedMs: number | undefined;
  tag?: string;
}

type FileFacts = Partial<Pick<ListedFile, 'size' | 'modifiedMs' | 'tag'>>;

export interface WantedFile extends ListedFile {
  /** Its siblings get the file too. */
  feed: string;
  /** When a listing first showed it as it is now, if `append` or `forward` has waited for it. */
  unchangedSinceMs?: number;
}

/** Every file that a listing showed, by path: hidden ones too, as a done-file may be one. */
export type Listing = Map<string, ListedFile>;

const RECENT_MS = 10_000;
const DEFAULT_STEADY_MS = 2_000;
const SETTLE_MS = 5 * 60_000;

export const isHidden = (path: string): boolean => posix.basename(path).startsWith('.');

/** Whether two looks at a file show the same one. What the server does not report cannot differ. */
export const isSameFile = (a: FileFacts, b: FileFacts | undefined): boolean =>
  b !== undefined && a.size === b.size && a.modifiedMs === b.modifiedMs && a.tag === b.tag;

/** Stronger than `isSameFile`, for decisions that could lose data: the server must have reported both. */
export const isProvablySameFile = (a: FileFacts, b: FileFacts | undefined): boolean =>
  a.size !== undefined && Boolean(a.modifiedMs) && isSameFile(a, b);

/**
 * `lastRecorded` has an entry for each feed that shares the file. Size and time are not enough proof to remove a file from
 * the server, so with `after` every file is fetched.
 */
export const isKnownUnchanged = (
  { after }: FileSelection,
  file: ListedFile,
  lastRecorded: (FileFacts | undefined)[],
): boolean => after === 'keep' && lastRecorded.every((last) => isProvablySameFile(file, last));

/** Whether a run leaves out a known file. A tag proves it unchanged, so then only a lost local copy is worth a download. */
export const skipsUnchanged = ({ incremental }: FileSelection, file: ListedFile, lacksCopy: () => boolean): boolean =>
  incremental || (file.tag !== undefined && !lacksCopy());

/** The files that a run takes, each feed's in the order of its versions, and those that `ready` leaves for later. */
export function chooseFiles(
  source: Source,
  selection: FileSelection,
  listing: Listing,
  nowMs: number,
): { ready: WantedFile[]; notReady: WantedFile[] } {
  const feedOf = wantedFeedChooser(source, selection);
  const isDoneFile = doneFileMatcher(selection);
  const wanted = inVersionOrder(
    [...listing.values()].flatMap(({ path, remotePath, size, modifiedMs, tag }) => {
      const feed = isDoneFile(path) ? undefined : feedOf(path);
      return feed === undefined ? [] : [{ path, remotePath, size, modifiedMs, tag, feed }];
    }),
    new Map(declaredFeeds(source).map(({ name, settings }) => [name, settings])),
  );
  const doneFileOf = selection.ready.done_file && doneFileFinder(selection.ready.done_file, listing);
  const isReady = (file: ListedFile) =>
    isOldEnough(selection, file, nowMs) && (!doneFileOf || isMarkedDone(file, doneFileOf(file.path)));
  return { ready: wanted.filter(isReady), notReady: wanted.filter((file) => !isReady(file)) };
}

/** Gives a path's feed, or `undefined` if the source's settings leave the file out. */
export function wantedFeedChooser(source: Source, selection: FileSelection): (path: string) => string | undefined {
  const [isOffered, isLeft, feedOf] = [
    offeredMatcher(selection),
    leftAloneMatcher(source, selection),
    feedChooser(source),
  ];
  return (path) => (isOffered(path) && !isLeft(path) ? feedOf(path) : undefined);
}

/** `after` must not clear away a file that a mistyped rule misses. It is not fetched either, so it is new once a rule matches. */
export function leftAloneMatcher(source: Source, { after }: FileSelection): (path: string) => boolean {
  if (after === 'keep' || !source.forward?.length) return () => false;
  const isUsed = usedFileMatcher(source);
  return (path) => !isUsed(path);
}

/** The files that `include` and `exclude` let through, whether or not a feed or a rule matches them. */
export function offeredFiles(selection: FileSelection, listing: Listing): ListedFile[] {
  const [isOffered, isDoneFile] = [offeredMatcher(selection), doneFileMatcher(selection)];
  return [...listing.values()].filter(({ path }) => isOffered(path) && !isDoneFile(path));
}

function offeredMatcher({ include, exclude = [] }: FileSelection): (path: string) => boolean {
  const isIncluded = include ? globMatcher(include) : () => true;
  const isExcluded = globMatcher(exclude);
  return (path) => !isHidden(path) && !isExcluded(path) && isIncluded(path);
}

/** How long a file must be seen not to change before it is read; 0 if it need not be watched. */
export function steadyPeriodMs({ ready, hasWholeWrites }: FileSelection, file: ListedFile, nowMs: number): number {
  if (ready.steady_for !== undefined) return ready.steady_for;
  const isRecent = !file.modifiedMs || nowMs - file.modifiedMs < RECENT_MS;
  return isRecent && !ready.done_file && !hasWholeWrites ? DEFAULT_STEADY_MS : 0;
}

/** How long a file must be unchanged before a step that cannot be undone; 0 if `ready` or the place ensures that. */
export function settlePeriodMs({ ready, isReadOnce, hasWholeWrites }: FileSelection): number {
  const isVouchedFor = (ready.done_file ?? ready.min_age ?? ready.steady_for) !== undefined;
  return isVouchedFor || isReadOnce || hasWholeWrites ? 0 : SETTLE_MS;
}

/** The done-files that `after` may move or delete, because all of their files are gone. */
export function spentDoneFiles(
  { ready }: FileSelection,
  listing: Listing,
  wanted: ListedFile[],
  gone: Set<string>,
): ListedFile[] {
  if (!ready.done_file || gone.size === 0) return [];
  const doneFileOf = doneFileFinder(ready.done_file, listing);
  const spent = new Set([...gone].map(doneFileOf));
  for (const { path } of wanted) if (!gone.has(path)) spent.delete(doneFileOf(path));
  return [...spent].filter((done) => done !== undefined);
}

/** Says which done-file a file waits for, if any. The text follows "waits for". */
export function awaitedMarkerFinder(
  { ready }: FileSelection,
  listing: Listing,
): (file: ListedFile) => string | undefined {
  const pattern = ready.done_file;
  if (!pattern) return () => undefined;
  const doneFileOf = doneFileFinder(pattern, listing);
  return (file) => {
    const [done, path] = [doneFileOf(file.path), doneFilePath(pattern, file.path)];
    if (done) return isMarkedDone(file, done) ? undefined : `a newer ${path}`;
    // A firehose's `done_file` is only an ending. Here that is the fixed name of a hidden file.
    const meant = file.path + pattern;
    return listing.has(meant) ? `${path} (for ${meant}, write done_file: "{name}${pattern}")` : path;
  };
}

function doneFilePath(pattern: string, path: string): string {
  const { dir, base, name } = posix.parse(path);
  return posix.join(
    dir,
    pattern.replace(/\{(name|stem)\}/g, (_, part) => (part === 'name' ? base : name)),
  );
}

/** A file and its done-file may be written by different programs, and so in different Unicode forms. */
function doneFileFinder(pattern: string, listing: Listing): (path: string) => ListedFile | undefined {
  const inOtherForm = new Map<string, ListedFile>();
  for (const [path, file] of listing) if (path !== path.normalize()) inOtherForm.set(path.normalize(), file);
  return (path) => {
    const done = doneFilePath(pattern, path);
    return listing.get(done) ?? listing.get(done.normalize()) ?? inOtherForm.get(done.normalize());
  };
}

export function doneFileMatcher({ ready: { done_file: pattern } }: FileSelection): (path: string) => boolean {
  if (!pattern) return () => false;
  const [before = '', after] = pattern.normalize().split(/\{(?:name|stem)\}/);
  return (path) => {
    const name = posix.basename(path).normalize();
    return after === undefined ? name === before : name.startsWith(before) && name.endsWith(after);
  };
}

function isOldEnough({ ready }: FileSelection, file: ListedFile, nowMs: number): boolean {
  return ready.min_age === undefined || !file.modifiedMs || nowMs - file.modifiedMs >= ready.min_age;
}

/** A done-file that is older than its file belongs to an earlier upload. */
function isMarkedDone(file: ListedFile, done: ListedFile | undefined): boolean {
  return done !== undefined && (done.modifiedMs ?? Infinity) >= (file.modifiedMs ?? 0);
}

/** A URL's path may be a secret, so a place's one file is named after the source. */
export const nameOfFetched = (source: Source, { extension }: FetchedFile): string => source.name + extension;
