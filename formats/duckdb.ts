import { availableParallelism } from 'node:os';
import { join } from 'node:path';
import { DuckDBInstance, type DuckDBConnection } from '@duckdb/node-api';

interface DuckDbOptions {
  /** A scratch folder of the caller's. What does not fit in memory is spilled under it. */
  folder: string;
  /** Interrupts the running query. */
  signal?: AbortSignal;
  memoryMb?: number;
  threads?: number;
}

/** By itself DuckDB takes a thread for each core, and with too little memory for each it only spills. */
const MEMORY_PER_THREAD_MB = 100;
const INTERRUPT_EVERY_MS = 50;

/** Runs `work` on a private DuckDB that stays within its memory and never reaches for the network. */
export async function withDuckDb<T>(
  { folder, signal, memoryMb = 400, threads }: DuckDbOptions,
  work: (db: DuckDBConnection) => Promise<T>,
): Promise<T> {
  signal?.throwIfAborted();
  const instance = await DuckDBInstance.create(':memory:', {
    memory_limit: `${memoryMb}MB`,
    temp_directory: join(folder, 'spill'),
    autoinstall_known_extensions: 'false',
    autoload_known_extensions: 'false',
    allow_community_extensions: 'false',
    threads: String(threads ?? Math.min(availableParallelism(), Math.ceil(memoryMb / MEMORY_PER_THREAD_MB))),
  });
  const db = await instance.connect();
  // DuckDB forgets an interrupt when a query starts, so one that comes between two would be lost.
  const interrupting = setInterval(() => signal?.aborted && db.interrupt(), INTERRUPT_EVERY_MS);
  try {
    await db.run("SET TimeZone = 'UTC'");
    return await work(db);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    clearInterval(interrupting);
    db.closeSync();
    instance.closeSync();
  }
}

/** A string literal, for places where DuckDB accepts no parameter. The text must hold no NUL. */
export const sqlText = (text: string): string => `'${text.replaceAll("'", "''")}'`;

/** A file to read. DuckDB would take its path as a glob. */
export const sqlPath = (path: string): string => sqlText(path.replace(/[*?[]/g, '[$&]'));

/** The end of a `COPY` into one of our own tab-separated files. */
export const toTsv = (path: string): string =>
  `TO ${sqlText(path)} (FORMAT csv, HEADER false, DELIMITER '\t', QUOTE '', ESCAPE '')`;
