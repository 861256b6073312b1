import type { DuckDBConnection } from '@duckdb/node-api';
import type { Dispatcher } from 'undici';
import { withDuckDb } from '../../formats/duckdb.js';
import { downloadAgent } from '../../platform/http/download.js';
import { withScratch } from '../../platform/scratch.js';
import type { InputPoll, PollStep } from '../contracts/input.js';
import { markEntry, type Change, type Progress, type ProgressEntry } from './progress.js';
import type { DeltaSharingSettings } from './schema.js';
import { ShareClient } from './share-client.js';

/** What each step of a poll works with. */
export interface Poll extends InputPoll<Progress, ProgressEntry> {
  settings: DeltaSharingSettings;
  client: ShareClient;
  /** Keeps connections to where the files are. */
  downloads: Dispatcher;
}

export async function withShare(
  settings: DeltaSharingSettings,
  poll: InputPoll<Progress, ProgressEntry>,
  step: (poll: Poll) => Promise<PollStep>,
): Promise<PollStep> {
  const [client, downloads] = [new ShareClient(settings, poll.signal), downloadAgent()];
  try {
    return await step({ ...poll, settings, client, downloads });
  } finally {
    await Promise.all([client.close(), downloads.destroy()]);
  }
}

export async function markFiles(journal: Poll['journal'], changesOf: (progress: Progress) => Change[]): Promise<void> {
  await journal.append((progress) => markEntry(changesOf(progress)));
}

/** With one thread, DuckDB keeps rows in order without buffering. Other cores render and convert meanwhile. */
export const withWorkbench = <T>(
  { home, signal }: Poll,
  work: (folder: string, db: DuckDBConnection) => Promise<T>,
): Promise<T> =>
  withScratch(home, (folder) => withDuckDb({ folder, signal, threads: 1, memoryMb: 1_000 }, (db) => work(folder, db)));
