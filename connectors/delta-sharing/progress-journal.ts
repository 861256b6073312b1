import type { Firehose } from '../../jobs/firehose/firehoses.js';
import { homePrefix } from '../../jobs/firehose/keys.js';
import { Journal, type JournalRules } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import type { Query } from './listing.js';
import {
  applyProgress,
  type Change,
  type InputTrouble,
  type KnownFile,
  type Progress,
  type ProgressEntry,
} from './progress.js';

type Saved = Omit<Progress, 'files' | 'queries'> & { files: KnownFile[]; queries: [string, Query][] };
export type ProgressJournal = Journal<Progress, ProgressEntry, Saved>;

const RULES: JournalRules<Progress, ProgressEntry, Saved> = {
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

const journals = new WeakMap<Store, Map<string, ProgressJournal>>();

/** One for each firehose in a process, so that a poll does not read every known file again. */
export function progressOf(store: Store, id: string): ProgressJournal {
  const byId = journals.get(store) ?? new Map<string, ProgressJournal>();
  const journal = byId.get(id) ?? new Journal(store, `${homePrefix(id)}input/`, RULES);
  journals.set(store, byId.set(id, journal));
  return journal;
}

export async function markFiles(journal: ProgressJournal, changesOf: (progress: Progress) => Change[]): Promise<void> {
  await journal.append((progress) => {
    const changes = changesOf(progress);
    return changes.length > 0 ? { type: 'mark', changes } : undefined;
  });
}

export async function clearTrouble(journal: ProgressJournal): Promise<void> {
  await journal.append(({ trouble }) => trouble && { type: 'trouble' });
}

export const inputTroubleOf = ({ trouble }: Progress, { version }: Firehose): InputTrouble | undefined =>
  trouble?.configVersion === version ? trouble : undefined;
