import type { Failure } from '../../domain/failures.js';
import type { JournalRules } from '../../platform/store/journal.js';
import type { Filter } from './dates.js';
import type { Query } from './listing.js';
import type { DeltaSharingSettings } from './schema.js';

/**
 * due: to be sent. started: may be in the outbox already. done: in the outbox, or its rows are not to be sent.
 * suspect: came when others vanished, and is yet to be compared with them. held: may repeat rows that were sent.
 */
export type Stage = 'due' | 'started' | 'done' | 'suspect' | 'held';

export interface KnownFile {
  id: string;
  partition: string;
  /** The date in the name of the delivered file. */
  day: string;
  stage: Stage;
  /** A digest of the file's rows, in any order. It is computed only if the provider does not share history. */
  digest?: string;
  /** For a suspect: the digest of the rows that vanished from its partition. */
  replaces?: string;
  /** Why it is set aside: until a retry if it is `BadData`, otherwise until the next poll. */
  failure?: Failure;
}

/** How far the table has been followed. */
interface Position {
  /** `share.schema.table`, in lower case. */
  name: string;
  tableId: string;
  partitioning: string;
  filter: Filter;
  /** Absent if the next look must take a snapshot. */
  version: number | undefined;
  hasHistory: boolean;
  /** How many files were known after the last snapshot. */
  snapshotFiles: number;
}

/** All that is known of one input: the state of its journal. */
export interface Progress {
  /** Counts the recorded listings. A listing is discarded if another poll has recorded one since it began. */
  looks: number;
  position?: Position;
  /** Oldest first. A snapshot forgets those that have left the table, which keeps this as small as the table. */
  files: Map<string, KnownFile>;
  /** For each file that is not done, the query that gives its URL. */
  queries: Map<string, Query>;
  taken: number;
}

export interface Look {
  position: Position;
  query: Query;
  added: KnownFile[];
  /** Known, not done, and from now on to be fetched through `query`. */
  relisted: string[];
  forgotten: string[];
}

export type Change = Pick<KnownFile, 'id' | 'stage' | 'digest' | 'failure'>;

export type ProgressEntry = ({ type: 'look' } & Look) | { type: 'mark'; changes: Change[] } | { type: 'lost-track' };

type Saved = Omit<Progress, 'files' | 'queries'> & { files: KnownFile[]; queries: [string, Query][] };

export function applyProgress(progress: Progress, entry: ProgressEntry): void {
  switch (entry.type) {
    case 'look':
      return applyLook(progress, entry);
    case 'mark':
      for (const change of entry.changes) mark(progress, change);
      return;
    case 'lost-track':
      progress.looks++;
      progress.position &&= { ...progress.position, version: undefined, hasHistory: false };
  }
}

function applyLook(progress: Progress, { position, query, added, relisted, forgotten }: Look): void {
  const { files, queries } = progress;
  progress.looks++;
  progress.position = position;
  for (const id of forgotten) {
    files.delete(id);
    queries.delete(id);
  }
  for (const file of added) files.set(file.id, { ...file });
  for (const id of [...relisted, ...added.map((file) => file.id)])
    if (files.get(id)?.stage !== 'done') queries.set(id, query);
}

/** `done` is final, so an attempt that timed out but still runs cannot undo the work of the next attempt. */
function mark(progress: Progress, { id, stage, digest, failure }: Change): void {
  const file = progress.files.get(id);
  if (!file || file.stage === 'done') return;
  if (stage === 'done' && file.stage === 'started') progress.taken++;
  if (stage === 'done') progress.queries.delete(id);
  Object.assign(file, { stage, digest: digest ?? file.digest, failure });
}

/** The files that are not done, oldest first. */
export const openFiles = ({ files, queries }: Progress): KnownFile[] => [...queries.keys()].map((id) => files.get(id)!);

export const isWaiting = ({ stage, failure }: KnownFile): boolean => stage !== 'held' && !failure;

/** The stage changes that `skip_files` and `on_rewrite` ask for. */
export function changesBySettings(progress: Progress, settings: DeltaSharingSettings): Change[] {
  const skipped = new Set(settings.skip_files);
  return openFiles(progress).flatMap(({ id, stage }): Change[] => {
    if (skipped.has(id)) return [{ id, stage: 'done' }];
    if (stage !== 'held' || settings.on_rewrite === 'hold') return [];
    return [{ id, stage: settings.on_rewrite === 'send' ? 'due' : 'done' }];
  });
}

export const PROGRESS_RULES: JournalRules<Progress, ProgressEntry, Saved> = {
  apply: applyProgress,
  save: (progress) => ({ ...progress, files: [...progress.files.values()], queries: [...progress.queries] }),
  restore: (saved) => ({
    looks: 0,
    taken: 0,
    ...saved,
    files: new Map(saved?.files.map((file) => [file.id, file])),
    queries: new Map(saved?.queries),
  }),
};

export const markEntry = (changes: Change[]): ProgressEntry | undefined =>
  changes.length > 0 ? { type: 'mark', changes } : undefined;
