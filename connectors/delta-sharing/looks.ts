import { sumOfDigests } from '../../formats/parquet/digests.js';
import { dayOf, isWanted, isWithin, type Filter } from './dates.js';
import { partitionOf, type Listing, type SharedFile } from './listing.js';
import type { KnownFile, Look, Progress } from './progress.js';

/** What the configuration says at the time of a look. */
export interface Scope {
  name: string;
  filter: Filter;
  today: string;
}

/** Every file that a version added is new: servers leave compactions out of the changes. */
export function lookAtChanges({ files, position }: Progress, listing: Listing, { filter, today }: Scope): Look {
  // If the filter was widened, the snapshot that follows picks up the files that only the new filter matches.
  const wanted = listing.files.filter((file) => isWanted(file, position!.filter) && isWanted(file, filter));
  return {
    position: { ...position!, version: listing.query.endingVersion, partitioning: partitioningOf(listing) },
    query: listing.query,
    added: wanted.filter(({ id }) => !files.has(id)).map((file) => known(file, filter, today)),
    relisted: [],
    forgotten: [],
  };
}

/**
 * Compares all the table's files with the known files. `isFollowed` means that all changes up to this version are
 * recorded. An unknown file can then only be the output of a compaction.
 */
export function lookAtSnapshot(progress: Progress, listing: Listing, scope: Scope, isFollowed: boolean): Look {
  const { name, filter, today } = scope;
  const before = progress.position?.name === name ? progress.position : undefined;
  const listed = new Map(listing.files.filter((file) => isWanted(file, filter)).map((file) => [file.id, file]));
  const old = [...progress.files.values()];
  const gone = old.filter(({ id }) => !before || !listed.has(id));
  const partitioning = partitioningOf(listing);
  // If the partition columns have changed, any row may have moved to any file.
  const placeOf = (partition: string) => (before?.partitioning === partitioning ? partition : '');
  const vanished = vanishedRows(before && !isFollowed ? gone : [], placeOf);

  const added: KnownFile[] = [];
  for (const shared of listed.values()) {
    if (before && progress.files.has(shared.id)) continue;
    const file = known(shared, filter, today);
    const place = placeOf(file.partition);
    if (isFollowed && isWanted(shared, before?.filter)) file.stage = 'done';
    else if (vanished.has(place)) {
      file.replaces = vanished.get(place);
      file.stage = file.replaces === undefined ? 'held' : 'suspect';
    }
    added.push(file);
  }
  added.sort((one, other) => one.day.localeCompare(other.day));

  // While we follow changes, an unsent file is kept even after a compaction. No other file will deliver its rows.
  const forgotten = gone
    .filter(({ stage, day }) => !isFollowed || stage === 'done' || !isWithin(day, filter))
    .map(({ id }) => id);
  const relisted = old.filter(({ id, stage }) => before && stage !== 'done' && listed.has(id)).map(({ id }) => id);
  const { query, version, table } = listing;
  const snapshotFiles = old.length + added.length - forgotten.length;
  const hasHistory = query.version !== undefined;
  const position = { name, tableId: table.id, partitioning, filter, version, hasHistory, snapshotFiles };
  return { position, query, added, relisted, forgotten };
}

/** For each partition that lost files which were sent, or may have been: the digest of their rows, if it is known. */
function vanishedRows(gone: KnownFile[], placeOf: (partition: string) => string): Map<string, string | undefined> {
  const digests = new Map<string, string | undefined>();
  for (const { partition, stage, digest } of gone) {
    if (stage === 'due') continue;
    const place = placeOf(partition);
    const sum = digests.has(place) ? digests.get(place) : '0';
    digests.set(place, sum && digest && stage === 'done' ? sumOfDigests([sum, digest]) : undefined);
  }
  return digests;
}

const known = (file: SharedFile, filter: Filter, today: string): KnownFile => ({
  id: file.id,
  partition: partitionOf(file),
  day: dayOf(file, filter) ?? today,
  stage: 'due',
});

const partitioningOf = ({ table }: Listing): string => JSON.stringify(table.partitionColumns.map(({ name }) => name));
