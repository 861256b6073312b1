import type { LastRun } from '../../domain/pull-run.js';
import type { Store } from '../../platform/store/store.js';
import { sourceStatePrefix } from '../history/source-journal.js';

const keyFor = (source: string): string => `${sourceStatePrefix(source)}last-run.json`;

export const getLastRun = (store: Store, source: string): Promise<LastRun | undefined> =>
  store.getJson<LastRun>(keyFor(source));

/** Carries over when the source last succeeded and last brought a version, and where it found its files. */
export async function saveLastRun(store: Store, source: string, run: Omit<LastRun, 'lastSuccessMs'>): Promise<void> {
  const before = await getLastRun(store, source);
  if (before && before.startedMs > run.startedMs) return;
  await store.putJson(keyFor(source), {
    ...run,
    lastSuccessMs: run.failure ? before?.lastSuccessMs : run.finishedMs,
    lastDirectory: run.summary?.directory ?? before?.lastDirectory,
    lastVersionMs: run.lastVersionMs ?? before?.lastVersionMs,
  } satisfies LastRun);
}
