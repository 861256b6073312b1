import type { DuckDBConnection } from '@duckdb/node-api';
import type { Dispatcher } from 'undici';
import { failureOf, isTransient } from '../../domain/failures.js';
import { redact } from '../../domain/redaction.js';
import { withDuckDb } from '../../formats/duckdb.js';
import { findFirehose, type Firehose } from '../../jobs/firehose/firehoses.js';
import { downloadAgent } from '../../platform/http/download.js';
import { withScratch } from '../../platform/scratch.js';
import type { Services } from '../../platform/services.js';
import { clearTrouble, inputTroubleOf, progressOf, type ProgressJournal } from './progress-journal.js';
import { inputOf } from './schedule.js';
import type { DeltaSharingSettings } from './schema.js';
import { ShareClient } from './share-client.js';

/** What each step of a poll works with. */
export interface Poll {
  services: Services;
  firehose: Firehose;
  settings: DeltaSharingSettings;
  client: ShareClient;
  /** Keeps connections to where the files are. */
  downloads: Dispatcher;
  journal: ProgressJournal;
  signal: AbortSignal;
}

/** more: files are waiting to be sent. changed: the configuration has, and the poll must begin again. */
export type PollStep = 'more' | 'changed' | 'done' | 'parked' | 'no input';

/** Runs a step unless the input is gone or parked, and records how it failed. A lasting failure parks the input. */
export async function inPoll(
  services: Services,
  id: string,
  signal: AbortSignal,
  step: (poll: Poll) => Promise<PollStep>,
): Promise<PollStep> {
  const firehose = await findFirehose(services.vault, id);
  const settings = inputOf(firehose);
  if (!firehose || !settings) return 'no input';
  const journal = progressOf(services.store, id);
  const trouble = inputTroubleOf(await journal.refresh(), firehose);
  if (trouble && !isTransient(trouble.failure)) return 'parked';

  const [client, downloads] = [new ShareClient(settings, signal), downloadAgent()];
  try {
    const next = await step({ services, firehose, settings, client, downloads, journal, signal });
    if (next === 'done') await clearTrouble(journal);
    await journal.checkpoint();
    return next;
  } catch (error) {
    signal.throwIfAborted();
    const { type, message } = failureOf(error);
    const failure = { type, message: redact(message) };
    const sinceMs = trouble?.sinceMs ?? Date.now();
    await journal.append(() => ({ type: 'trouble', trouble: { failure, configVersion: firehose.version, sinceMs } }));
    throw error;
  } finally {
    await Promise.all([client.close(), downloads.destroy()]);
  }
}

/** One thread keeps rows in order without holding them back. The other cores render them, and convert the next file. */
export const withWorkbench = <T>(
  { services, signal }: Poll,
  work: (folder: string, db: DuckDBConnection) => Promise<T>,
): Promise<T> =>
  withScratch(services.settings.home, (folder) =>
    withDuckDb({ folder, signal, threads: 1, memoryMb: 1_000 }, (db) => work(folder, db)),
  );
