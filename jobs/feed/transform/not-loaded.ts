import type { Failure } from '../../../domain/failures.js';
import type { Timestamp } from '../../../domain/layout.js';
import { NO_COUNTS } from '../../../domain/outcome.js';
import { storeError, type ResultSummary } from '../../history/result-files.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedReader } from '../feed-reader.js';
import type { FeedWork } from '../feed-work.js';
import { isUnsent, mends, orderedFileOf, timeOf, type Gap, type OrderedFile } from '../gaps.js';
import { isHold } from '../guards.js';
import { hasNoPlan } from '../state.js';
import { isFixedName, SOON_MS } from './resent.js';

export function orderedFileIn({ journal: { state }, readSettings }: FeedReader, version: PendingVersion): OrderedFile {
  const file =
    (state.block?.at === version.at && state.block.file) || orderedFileOf(version, state.gaps, state.loaded?.file);
  if (!readSettings.append) return file;
  const isFixed = isFixedName(file.name, readSettings.match);
  return { ...file, nextDueMs: isFixed ? (file.nextDueMs ?? timeOf(file) + SOON_MS) : undefined };
}

export const gapOf = (work: FeedWork, version: PendingVersion, failure: Failure): Gap => ({
  at: version.at,
  failure,
  file: orderedFileIn(work, version),
  replayOf: version.replayOf,
  isAppended: work.readSettings.append,
});

export const gapsClosedBy = ({ journal }: FeedWork, version: PendingVersion): Timestamp[] =>
  journal.state.gaps.filter((gap) => mends(version, gap)).map(({ at }) => at);

/** Under `records: all`, a snapshot makes up only for an unsent one of its own name. Any other is still owed its file. */
export function gapsClosedByWhole({ journal }: FeedWork, version: PendingVersion): Timestamp[] {
  const isSucceeded = (gap: Gap) =>
    gap.file?.name === version.name && (gap.replayOf ?? gap.at) < (version.replayOf ?? version.at);
  return journal.state.gaps
    .filter((gap) => mends(version, gap) || (!gap.isLasting && (!isUnsent(gap) || isSucceeded(gap))))
    .map(({ at }) => at);
}

/** The gaps that a version takes the place of, although it is not loaded either. The next file of a fixed name takes none. */
export function gapsPassedTo(work: FeedWork, version: PendingVersion): Timestamp[] {
  const { append, match } = work.readSettings;
  return append && !version.replayOf && isFixedName(version.name, match) ? [] : gapsClosedBy(work, version);
}

/** For a version that has only an `_error`: it is unreadable, or it held up the others until it was skipped. */
export async function finishUnread(
  work: FeedWork,
  version: PendingVersion,
  failure: Failure,
  action?: 'skip' | 'replace',
) {
  const { at } = version;
  const outcome = { at, kind: 'version', ...NO_COUNTS, errors: 1, failure, skipped: action && true } as const;
  await writeError(work, at, failure, outcome);
  // A replaced file stays a gap until its correction has loaded.
  const gap = action === 'skip' ? undefined : gapOf(work, version, failure);
  await work.finish([outcome], { gap, mends: gapsPassedTo(work, version) }, hasNoPlan);
}

/**
 * With `deletes: false`, no later file makes up for this one, so it stays pending. It may still load, and history is
 * never rewritten. So its `_error` file gets a new timestamp, like that of a failed pull.
 */
export async function blockFeed(work: FeedWork, version: PendingVersion, failure: Failure): Promise<void> {
  const { feed, journal, services, source, decision } = work;
  const { at } = version;
  const { block: earlier } = journal.state;
  if (earlier?.at !== at || earlier.failure.message !== failure.message)
    await writeError(work, await work.takeTimestamp(), failure);
  const block = { ...gapOf(work, version, failure), fingerprint: services.vault.fingerprint(source) };
  // What a person decided meanwhile must not be lost.
  const isUndisturbed = () => !journal.state.plan && journal.state.block?.decision === decision;
  if (await work.commit({ type: 'blocked', block }, isUndisturbed))
    services.log.warn({ feed, at }, `${feed} ${at}: ${failure.type}: ${failure.message}`);
}

async function writeError({ store, feed }: FeedWork, at: Timestamp, failure: Failure, outcome?: ResultSummary) {
  const line = Number(/: line (\d+): /.exec(failure.message)?.[1]) || undefined;
  const entry = { stage: isHold(failure) ? 'load' : 'transform', reason: failure.message, line } as const;
  await storeError(store, { feed, at }, entry, outcome);
}
