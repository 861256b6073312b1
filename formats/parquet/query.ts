import type { DuckDBConnection, DuckDBResultReader } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';

/** What says nothing against the file. A read past its end does: its footer points there. */
const FAULT_OF_MACHINE = /^(IO|Interrupt|Connection) Error(?!: Could not read enough bytes)/i;

/** For a statement that reads parquet files. Throws `BadData` if one is at fault. */
export async function query(db: DuckDBConnection, sql: string): Promise<DuckDBResultReader> {
  try {
    return await db.runAndReadAll(sql);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    if (FAULT_OF_MACHINE.test(message)) throw error;
    const cause = message.split('\n')[0]!.replace(/ ?(['"])[^'"]*\.parquet\1/g, '');
    throw new QuaysideError('BadData', cause.slice(0, 300));
  }
}
