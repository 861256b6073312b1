import type { Failure } from '../../../domain/failures.js';
import { resultKey, type Timestamp } from '../../../domain/layout.js';
import { NO_COUNTS } from '../../../domain/outcome.js';
import { errorFile } from '../../../formats/records/json-array.js';
import type { PendingVersion } from '../../history/versions.js';
import type { FeedWork } from '../feed-work.js';
import { mends, placeOf, type Gap, type PlacedFile } from '../gaps.js';
import { isHold } from '../guards.js';
import { hasNoPlan } from '../state.js';

export function placeIn({ journal: { state } }: FeedWork, version: PendingVersion): PlacedFile {
  return (state.block?.at === version.at && state.block.file) || placeOf(version, state.gaps, state.loaded?.file);
}

export const gapOf = (work: FeedWork, version: PendingVersion, failure: Failure): Gap => ({
  at: version.at,
  failure,
  file: placeIn(work, version),
  replayOf: version.replayOf,
});

export const gapsMendedBy = ({ journal }: FeedWork, version: PendingVersion): Timestamp[] =>
  journal.state.gaps.filter((gap) => mends(version, gap)).map(({ at }) => at);

/** For a version that has only an `_error`: it is unreadable, or it held up the others until it was passed over. */
export async function finishUnread(
  work: FeedWork,
  version: PendingVersion,
  failure: Failure,
  fate?: 'skip' | 'replace',
) {
  const { at } = version;
  await writeError(work, at, failure);
  const outcome = { at, kind: 'version', ...NO_COUNTS, errors: 1, failure, skipped: fate && true } as const;
  // A file that was replaced is lacking until its correction has loaded.
  const gap = fate === 'skip' ? undefined : gapOf(work, version, failure);
  await work.finish(outcome, { gap, mends: gapsMendedBy(work, version) }, hasNoPlan);
}

/**
 * Under `deletes: false` no later file makes up for this one, so it stays pending. History is never written twice, and
 * it may yet load: so its `_error` gets a time of its own, as a failed pull's does.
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

async function writeError({ store, feed }: FeedWork, at: Timestamp, failure: Failure): Promise<void> {
  const line = Number(/: line (\d+): /.exec(failure.message)?.[1]) || undefined;
  const entry = { stage: isHold(failure) ? 'load' : 'transform', reason: failure.message, line } as const;
  await store.create(resultKey(feed, at, 'error'), errorFile(entry));
}
