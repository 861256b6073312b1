import type { DuckDBConnection, DuckDBResultReader } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';

/** Errors that are not the file's fault. A read past the end is the file's fault, because its footer points there. */
const LOCAL_ERROR = /^(IO|Interrupt|Connection) Error(?!: Could not read enough bytes)/i;

/** For a statement that reads parquet files. Throws `BadData` if one is at fault. */
export async function query(db: DuckDBConnection, sql: string): Promise<DuckDBResultReader> {
  try {
    return await db.runAndReadAll(sql);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    if (LOCAL_ERROR.test(message)) throw error;
    const cause = message.split('\n')[0]!.replace(/ ?(['"])[^'"]*\.parquet\1/g, '');
    throw new QuaysideError('BadData', cause.slice(0, 300));
  }
}
