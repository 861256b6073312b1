import pg from 'pg';
import type { TableLook } from '../../../domain/feed/target.js';
import type { FeedSettings } from '../../../domain/schemas/feed.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';
import { clientFor, explain } from './connection.js';
import { findTable } from './table.js';

export type Looker = (table: string, settings: FeedSettings, fields: string[]) => Promise<TableLook>;

const MISSING: TableLook = { state: 'missing', isOurs: true, columns: [], unmatched: [] };
const [NO_SUCH_DATABASE, NO_SUCH_TABLE] = ['3D000', '42P01'];

const codeOf = (error: unknown) => (error instanceof pg.DatabaseError ? error.code : undefined);

/** Changes nothing. Each step gives up after `patienceMs`, so that a lock or a silent server holds up no status. */
export function lookAtTable(
  postgres: PostgresSettings,
  settings: FeedSettings,
  fields: string[],
  patienceMs: number,
): Promise<TableLook> {
  return withLooker(postgres, patienceMs, (look) => look(postgres.table, settings, fields)).catch(explain);
}

/** For the tables of one database, over one connection. A database that is gone has none. */
export function lookAtTables<T>(
  postgres: PostgresSettings,
  patienceMs: number,
  work: (look: Looker) => Promise<T>,
): Promise<T> {
  return withLooker(postgres, patienceMs, work).catch((error: unknown) =>
    codeOf(error) === NO_SUCH_DATABASE ? work(async () => MISSING) : explain(error),
  );
}

async function withLooker<T>(postgres: PostgresSettings, patienceMs: number, work: (look: Looker) => Promise<T>) {
  const client = clientFor(postgres, patienceMs);
  async function look(given: string, settings: FeedSettings, fields: string[]): Promise<TableLook> {
    const table = await findTable(client, given, fields, settings);
    if (!table) return MISSING;
    // As one text these are one transaction, and the limit ends with it: a pooler keeps no setting for the session.
    const results = await client.query(
      `SET LOCAL statement_timeout = ${patienceMs}; SELECT FROM ${table.name} LIMIT 1`,
    );
    return {
      state: (results as unknown as pg.QueryResult[])[1]?.rowCount ? 'filled' : 'empty',
      isOurs: table.isOurs,
      columns: table.columns.map(({ field, aliases }) => [field, ...aliases]),
      unmatched: table.leftOut,
    };
  }
  try {
    await client.connect();
    // The table may be dropped between two statements.
    return await work((...given) =>
      look(...given).catch((error: unknown) => (codeOf(error) === NO_SUCH_TABLE ? MISSING : Promise.reject(error))),
    );
  } finally {
    await client.end().catch(() => {});
  }
}
