import { isDeepStrictEqual } from 'node:util';
import { DateTime } from 'luxon';
import { QuaysideError } from '../../domain/failures.js';
import type { PollStep } from '../contracts/input.js';
import { predicateHintsOf, requireDateColumn } from './dates.js';
import { lookAtChanges, lookAtSnapshot, type Scope } from './looks.js';
import { markFiles, type Poll } from './poll.js';
import { changesBySettings, isWaiting, openFiles, type Look, type Progress } from './progress.js';

const VERSIONS_PER_QUERY = 500;
const MOST_QUERIES = 200;

/** Records the table's new files, by its changes where history is shared, and otherwise by comparing snapshots. */
export async function findNewFiles(poll: Poll): Promise<PollStep> {
  const { client, journal, settings, timezone } = poll;
  const today = DateTime.now().setZone(timezone).toISODate()!;
  const scope: Scope = { name: client.name.toLowerCase(), filter: settings.filter, today };
  const latest = await client.version();
  const isSameTable = journal.state.position?.name === scope.name;
  const isFollowed = isSameTable && latest !== undefined && (await followChanges(poll, scope, latest));

  const { position } = journal.state;
  // A view has no versions, and may report version 0 even when its rows change.
  const isUpToDate = isSameTable && position && position.version === latest && Boolean(latest);
  if (!isUpToDate || !isDeepStrictEqual(position.filter, scope.filter) || hasOutgrownSnapshot(journal.state))
    await takeSnapshot(poll, scope, latest, isFollowed);

  await markFiles(journal, (progress) => [
    ...openFiles(progress).flatMap(({ id, stage, failure }) =>
      failure && failure.type !== 'BadData' ? { id, stage } : [],
    ),
    ...changesBySettings(progress, settings),
  ]);
  return openFiles(journal.state).some(isWaiting) ? 'more' : 'done';
}

/** The change feed does not list the files that a compaction removed. Only a snapshot lets us forget them. */
const hasOutgrownSnapshot = ({ files, position }: Progress) => files.size > 2 * (position?.snapshotFiles ?? 0) + 1_000;

/** Resolves to whether every change up to `latest` is now recorded. */
async function followChanges(poll: Poll, scope: Scope, latest: number): Promise<boolean> {
  for (let queries = 0; ; queries++) {
    const { position, looks } = poll.journal.state;
    if (!position?.hasHistory || position.version === undefined || position.version > latest) return false;
    if (position.version === latest) return true;
    if (queries === MOST_QUERIES)
      throw new QuaysideError(
        'FileNotSteady',
        `${poll.client.name} is at version ${latest}, and has been read up to ${position.version}. The next attempt goes on from there.`,
      );
    const endingVersion = Math.min(latest, position.version + VERSIONS_PER_QUERY);
    const listing = await poll.client.list({ startingVersion: position.version + 1, endingVersion });
    if (listing?.table.id !== position.tableId) return false;
    requireDateColumn(listing.table, scope.filter);
    await record(poll, looks, (progress) => lookAtChanges(progress, listing, scope));
  }
}

async function takeSnapshot(poll: Poll, scope: Scope, version: number | undefined, isFollowed: boolean): Promise<void> {
  const { client, journal } = poll;
  const { looks, position } = journal.state;
  const table = await client.metadata();
  requireDateColumn(table, scope.filter);
  const jsonPredicateHints = predicateHintsOf(table, scope.filter);
  // A query by version shows whether history is shared. Its files also stay available if the table is compacted.
  const pinned = version === undefined ? undefined : await client.list({ version, jsonPredicateHints });
  const listing = pinned ?? (await client.list({ jsonPredicateHints }))!;
  const isStillFollowed = isFollowed && pinned?.table.id === position?.tableId;
  await record(poll, looks, (progress) => lookAtSnapshot(progress, listing, scope, isStillFollowed));
}

async function record({ journal, client }: Poll, looksBefore: number, lookOf: (progress: Progress) => Look) {
  const entry = await journal.append((progress) =>
    progress.looks === looksBefore ? { type: 'look' as const, ...lookOf(progress) } : undefined,
  );
  if (!entry) throw new QuaysideError('FileNotSteady', `Another poll of ${client.name} ran at the same time.`);
}
