import type { EndedRun, LastRun } from '../../domain/pull-run.js';
import type { Store } from '../../platform/store/store.js';
import { receivedMs, SourceJournal, sourceStatePrefix } from '../history/source-journal.js';

const keyFor = (source: string): string => `${sourceStatePrefix(source)}last-run.json`;

export const getLastRun = (store: Store, source: string): Promise<LastRun | undefined> =>
  store.getJson<LastRun>(keyFor(source));

const emptiedKeyFor = (source: string): string => `${sourceStatePrefix(source)}emptied.json`;

/** Call it before `after` acts. The run may remove the last file of an object store's folder, and then fail. */
export const noteEmptying = (store: Store, source: string, directory: string): Promise<void> =>
  store.putJson(emptiedKeyFor(source), { directory });

/** The directories in which earlier attempts have found the source's files. */
export async function knownDirectories(store: Store, source: string): Promise<(string | undefined)[]> {
  const emptied = await store.getJson<{ directory: string }>(emptiedKeyFor(source));
  return [emptied?.directory, (await getLastRun(store, source))?.lastDirectory];
}

/** Carries over when the source last succeeded and last brought a version, where it found its files, and since when one waits. */
export async function saveLastRun(store: Store, source: string, run: Omit<LastRun, 'finishedMs'>): Promise<void> {
  const finishedMs = Date.now();
  const before = await getLastRun(store, source);
  if (before && before.startedMs > run.startedMs) return;
  // An attempt that failed says nothing of the versions that it did bring.
  const broughtVersions =
    run.summary?.versions ||
    ((run.failure || run.attempts > 1) && (await hasVersionSince(store, source, run.startedMs)));
  const waiting = run.summary?.unmarked;
  const sinceMs = before?.unmarked && before.unmarked.path === waiting?.path ? before.unmarked.sinceMs : run.startedMs;
  await store.putJson(keyFor(source), {
    ...run,
    finishedMs,
    failedRun: run.failure?.type === 'Cancelled' && before ? failedRunIn(before) : undefined,
    lastSuccessMs: run.failure ? before?.lastSuccessMs : finishedMs,
    lastDirectory: run.summary?.directory ?? before?.lastDirectory,
    lastVersionMs: broughtVersions ? finishedMs : before?.lastVersionMs,
    unmarked: run.summary ? waiting && { ...waiting, sinceMs } : before?.unmarked,
  } satisfies LastRun);
}

function failedRunIn({
  runId,
  startedMs,
  finishedMs,
  attempts,
  summary,
  failure,
  failedRun,
}: LastRun): EndedRun | undefined {
  if (failure?.type === 'Cancelled') return failedRun;
  return failure && { runId, startedMs, finishedMs, attempts, summary, failure };
}

async function hasVersionSince(store: Store, source: string, sinceMs: number): Promise<boolean> {
  const journal = new SourceJournal(store, source);
  await journal.refresh();
  return [...journal.feeds.values()].some(({ files }) =>
    [...files.values()].some((file) => receivedMs(file) >= sinceMs),
  );
}
