import { isTransient } from '../../domain/failures.js';
import { nameOfTable } from '../../formats/parquet/table.js';
import type { Firehose } from '../../jobs/firehose/firehoses.js';
import type { Store } from '../../platform/store/store.js';
import { isWaiting, openFiles, type KnownFile } from './progress.js';
import { inputTroubleOf, progressOf } from './progress-journal.js';
import type { InputStatus } from './schema.js';

const MOST_SHOWN = 100;
const WHY_HELD = 'It replaced other files, so it may repeat rows that were sent. Set on_rewrite to send or skip.';

export async function inputStatusOf(store: Store, firehose: Firehose): Promise<InputStatus | undefined> {
  const { input } = firehose.config;
  if (!input) return undefined;
  const progress = await progressOf(store, firehose.id).refresh();
  const trouble = inputTroubleOf(progress, firehose);
  const files = openFiles(progress);
  const held = files.filter(({ stage }) => stage === 'held');
  const setAside = files.filter(({ failure }) => failure);
  const untroubled = held.length + setAside.length > 0 ? 'incomplete' : 'ok';
  return {
    table: nameOfTable(input.delta_sharing),
    state: trouble ? (isTransient(trouble.failure) ? 'retrying' : 'parked') : untroubled,
    problem: trouble && { failure: trouble.failure, since: new Date(trouble.sinceMs).toISOString() },
    last_poll: progress.lastPollMs ? new Date(progress.lastPollMs).toISOString() : undefined,
    version: progress.position?.version,
    history_shared: progress.position?.hasHistory,
    files_taken: progress.taken,
    files_waiting: files.filter(isWaiting).length,
    held_count: held.length,
    set_aside_count: setAside.length,
    held: held.slice(0, MOST_SHOWN).map(reportOf),
    set_aside: setAside.slice(0, MOST_SHOWN).map(reportOf),
  };
}

const reportOf = ({ id, partition, failure }: KnownFile) => ({ id, partition, reason: failure?.message ?? WHY_HELD });
