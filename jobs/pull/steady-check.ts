import { setTimeout as sleep } from 'node:timers/promises';
import type { FileSelection } from '../../connectors/contracts/place.js';
import { QuaysideError } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import { matchControlLine, parseControlLine } from '../../formats/control-line.js';
import { cachedFeedJournal } from '../feed/feed-journal.js';
import { isFinished } from '../feed/state.js';
import type { DeclaredFeed } from '../sources/source-feeds.js';
import type { RemovalConditions } from './after-fetch.js';
import type { AttemptContext } from './attempt-context.js';
import { isSameFile, settlePeriodMs, steadyPeriodMs, type ListedFile, type WantedFile } from './choose-files.js';
import type { SourceListing } from './list-source.js';
import type { StagedFile } from './staged-file.js';

/** An upload that has opened its file and written nothing looks like a day without changes. */
const EMPTY_SETTLES_MS = 24 * 3_600_000;
const END_BYTES = 4_096;
/** CR, LF, and the end-of-file mark of DOS. In UTF-16 a zero byte may follow. */
const LINE_ENDS = [0x0d, 0x0a, 0x1a];
/** How gzip and zip files begin, and so workbooks. */
const PACKED = /^(1f8b|504b0304|504b0506)/;

/**
 * Returns a function that waits to see whether a file is still being written, and throws `FileNotSteady` if so. It
 * resolves to whether the file still exists. It uses a second listing, which covers all files and works on read-once
 * mailboxes too.
 */
export function steadyCheck(
  selection: FileSelection,
  listedMs: number,
  listAgain: () => Promise<SourceListing>,
  signal: AbortSignal,
): (file: ListedFile) => Promise<boolean> {
  let secondLook: Promise<SourceListing> | undefined;
  return async (file) => {
    const periodMs = steadyPeriodMs(selection, file, listedMs);
    if (periodMs === 0) return true;
    secondLook ??= sleep(Math.max(0, listedMs + periodMs - Date.now()), undefined, { signal }).then(listAgain);
    const now = (await secondLook).files.get(file.path);
    if (now && !isSameFile(file, now)) throw new QuaysideError('FileNotSteady', `${file.path} is still being written.`);
    return now !== undefined;
  };
}

/** The conditions that keep `after` from removing a paused upload. Call it after the file is recorded. */
export async function removalConditions(
  context: AttemptContext,
  selection: FileSelection,
  file: WantedFile,
  staged: StagedFile,
  listedMs: number,
): Promise<RemovalConditions> {
  const { source, history } = context;
  const { sha256, unchangedSinceMs = Infinity } = history.lastRecorded(file.feed, file.path) ?? {};
  const usualMs = settlePeriodMs(selection);
  const periodMs = history.settingsOf(file.feed) && usualMs > 0 && staged.size === 0 ? EMPTY_SETTLES_MS : usualMs;
  const isSeenUnchanged = listedMs - unchangedSinceMs >= periodMs;
  const mayBeCut = !selection.hasWholeWrites && !selection.ready.done_file && !source.pgp && staged.size > 0;
  let looksCut = false;
  for (const name of mayBeCut ? history.siblingsOf(file.feed) : []) {
    const [settings, last] = [history.settingsOf(name), history.lastRecorded(name, file.path)];
    if (settings && !last?.isInherited)
      looksCut ||= await isCutAndUnsettled(context, { name, settings }, file, staged, last?.at ?? '');
  }
  return { sha256, minAgeMs: isSeenUnchanged ? 0 : periodMs, looksCut };
}

/** Whether the file looks truncated. Until the feed has read the file, this judges by the file's last bytes. */
async function isCutAndUnsettled(
  { store }: AttemptContext,
  { name, settings: { trailer } }: DeclaredFeed,
  { path }: WantedFile,
  staged: StagedFile,
  at: Timestamp,
): Promise<boolean> {
  const end = await staged.edge('end', END_BYTES);
  const lines = end
    .toString()
    .split(/[\r\n]+/)
    .filter((line) => /[^\s",;|]/.test(line));
  const hasLineEnd = LINE_ENDS.includes(end.at(-1) || end.at(-2) || 0);
  if (trailer ? matchControlLine(parseControlLine(trailer), lines.at(-1)?.trim() ?? '') : hasLineEnd) return false;
  if (PACKED.test((await staged.edge('start', 4)).toString('hex'))) return false;
  const state = await cachedFeedJournal(store, name).refresh();
  const gap = [...state.gaps, state.block].find((each) => (each?.replayOf ?? each?.at) === at);
  if (gap) return gap.failure.type === 'FileIncomplete' || gap.failure.type === 'BadData';
  if (isFinished(state, at) !== false) return false;
  if (trailer) return true;
  // Release 0.1.0 did not record this. The file then stays until a version has loaded, usually this one.
  if (state.loaded) return state.loaded.endsInLineEnd ?? true;
  const [before = 0, last = 0] = lines.slice(-2).map((line) => line.split(/[,;|\t]/).length);
  return lines.length > 1 && /\.(csv|tsv|txt)$/i.test(path) && last < before;
}
