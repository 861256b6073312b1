import { join } from 'node:path';
import { DuckDBInstance, type DuckDBConnection } from '@duckdb/node-api';

export interface DuckDbOptions {
  /** A scratch folder of the caller's. What does not fit in memory is spilled under it. */
  folder: string;
  /** Interrupts the running query. */
  signal?: AbortSignal;
  memoryMb?: number;
  threads?: number;
}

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
    ...(threads && { threads: String(threads) }),
  });
  const db = await instance.connect();
  const interrupt = () => db.interrupt();
  signal?.addEventListener('abort', interrupt);
  try {
    await db.run("SET TimeZone = 'UTC'");
    return await work(db);
  } catch (error) {
    signal?.throwIfAborted();
    throw error;
  } finally {
    signal?.removeEventListener('abort', interrupt);
    db.closeSync();
    instance.closeSync();
  }
}

/** For where DuckDB takes no parameter. The text must hold no NUL. */
export const sqlText = (text: string): string => `'${text.replaceAll("'", "''")}'`;

/** A file to read. DuckDB would take its path as a glob. */
export const sqlPath = (path: string): string => sqlText(path.replace(/[*?[]/g, '[$&]'));
