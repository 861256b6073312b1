import type { DuckDBConnection } from '@duckdb/node-api';
import { withDuckDb } from '../../formats/duckdb.js';
import { withScratch } from '../scratch.js';
import type { Poll } from './poll.js';

/** One thread keeps rows in order without holding them back. The other cores render them, and convert the next file. */
export const withWorkbench = <T>(
  { services, signal }: Poll,
  work: (folder: string, db: DuckDBConnection) => Promise<T>,
): Promise<T> =>
  withScratch(services.settings.home, (folder) =>
    withDuckDb({ folder, signal, threads: 1, memoryMb: 1_000 }, (db) => work(folder, db)),
  );
