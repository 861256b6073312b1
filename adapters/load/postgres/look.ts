import type pg from 'pg';
import type { FeedSettings } from '../../../domain/schemas/feed.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';
import { clientFor, explain } from './connection.js';
import { findTable } from './table.js';

/** A table as it stands now. */
export interface TableLook {
  state: 'missing' | 'empty' | 'filled';
  /** Quayside made it, or will. */
  isOurs: boolean;
  /** The fields that will reach no column. */
  leftOut: string[];
}

/** Changes nothing. It gives up after `patienceMs`, so that a lock or a silent server holds up no status. */
export async function lookAtTable(
  postgres: PostgresSettings,
  settings: FeedSettings,
  fields: string[],
  patienceMs: number,
): Promise<TableLook> {
  const client = clientFor(postgres, patienceMs);
  try {
    await client.connect();
    return await look(client, postgres, settings, fields, patienceMs);
  } catch (error) {
    return explain(error);
  } finally {
    await client.end().catch(() => {});
  }
}

async function look(
  client: pg.Client,
  postgres: PostgresSettings,
  settings: FeedSettings,
  fields: string[],
  patienceMs: number,
): Promise<TableLook> {
  await client.query(`BEGIN READ ONLY; SET LOCAL statement_timeout = ${patienceMs}`);
  const table = await findTable(client, postgres.table, fields, settings);
  if (!table) return { state: 'missing', isOurs: true, leftOut: [] };
  const { rowCount } = await client.query(`SELECT FROM ${table.name} LIMIT 1`);
  return { state: rowCount ? 'filled' : 'empty', isOurs: table.isOurs, leftOut: table.isOurs ? [] : table.leftOut };
}
