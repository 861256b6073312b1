import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import { quotedList } from '../../domain/text.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { Looker, TableLook } from '../contracts/target.js';
import { clientFor, explain } from './connection.js';
import { requireUniqueKey } from './open-table.js';
import { tracingOf } from './origin.js';
import { checkProgressTable } from './progress.js';
import type { PostgresSettings } from './schema.js';
import { findTable } from './table.js';

const MISSING: TableLook = { state: 'missing', isOurs: true, columns: [], unmatched: [], traces: 'feed' };
const [NO_SUCH_DATABASE, NO_SUCH_TABLE] = ['3D000', '42P01'];

const CHECK_TIMEOUT_MS = 10_000;
const PROBE = { waitMs: 1_000, timeoutMs: 30_000 };

/** By address, the servers whose last connection timed out. `probe` is the connection that tests whether one is back. */
const silentServers = new Map<string, { error: unknown; probe?: Promise<unknown> }>();

const codeOf = (error: unknown) => (error instanceof pg.DatabaseError ? error.code : undefined);

export function lookAtTable(
  postgres: PostgresSettings,
  settings: ReadSettings,
  fields: string[],
  timeoutMs: number,
): Promise<TableLook> {
  return withInspector(postgres, timeoutMs, (look) => look(postgres.table, settings, fields)).catch(explain);
}

/** Also throws if the table is there and a load could not find its rows by the feed's key. */
export async function checkTable(postgres: PostgresSettings, settings: ReadSettings, feed: string): Promise<string> {
  const fields = settings.sql ? [] : Object.keys(settings.columns ?? {});
  const look = await withInspector(postgres, CHECK_TIMEOUT_MS, async (look, client) => {
    const table = await findTable(client, postgres.table, fields, settings);
    if (table && (table.isOurs || table.leftOut.length === 0)) await requireUniqueKey(client, table, settings, feed);
    if (table && settings.append) await checkProgressTable(client, table);
    return look(postgres.table, settings, fields);
  }).catch(explain);
  if (look.state === 'missing') return 'does not exist; the first load will create it';
  const limit =
    settings.append && !look.traces ? '. It has no column `_file`, so no file can be replaced or reloaded' : '';
  if (look.isOurs || look.unmatched.length === 0)
    return (look.state === 'empty' ? 'exists, and is empty' : 'exists') + limit;
  throw new QuaysideError(
    'LoadRefused',
    `The table ${postgres.table} has no column for ${quotedList(look.unmatched)}. Add the column, or rename the field under \`columns\`.`,
  );
}

export function lookAtTables<T>(
  postgres: PostgresSettings,
  timeoutMs: number,
  work: (look: Looker) => Promise<T>,
): Promise<T> {
  return withInspector(postgres, timeoutMs, work).catch((error: unknown) =>
    codeOf(error) === NO_SUCH_DATABASE ? work(async () => MISSING) : explain(error),
  );
}

async function withInspector<T>(
  postgres: PostgresSettings,
  timeoutMs: number,
  work: (look: Looker, client: pg.Client) => Promise<T>,
) {
  const client = clientFor(postgres, timeoutMs);
  async function look(given: string, settings: ReadSettings, fields: string[]): Promise<TableLook> {
    const table = await findTable(client, given, fields, settings);
    if (!table) return MISSING;
    // Sent together, these run in one transaction. The timeout must be local, because a pooler keeps no session
    // settings.
    const results = await client.query(`SET LOCAL statement_timeout = ${timeoutMs}; SELECT FROM ${table.name} LIMIT 1`);
    return {
      state: (results as unknown as pg.QueryResult[])[1]?.rowCount ? 'filled' : 'empty',
      isOurs: table.isOurs,
      columns: table.columns.map(({ field, aliases }) => [field, ...aliases]),
      unmatched: table.leftOut,
      traces: settings.append ? tracingOf(table, settings) : undefined,
    };
  }
  try {
    await connectUnlessSilent(client, postgres, timeoutMs);
    // The table may be dropped between two statements.
    return await work(
      (...given) =>
        look(...given).catch((error: unknown) => (codeOf(error) === NO_SUCH_TABLE ? MISSING : Promise.reject(error))),
      client,
    );
  } finally {
    await client.end().catch(() => {});
  }
}

/** An inspection may hold one of a worker's few heavy slots. So after one timeout, the others fail without waiting. */
async function connectUnlessSilent(client: pg.Client, postgres: PostgresSettings, timeoutMs: number): Promise<void> {
  const address = `${client.host}:${client.port}`;
  const silence = silentServers.get(address);
  if (silence) {
    silence.probe ??= Promise.race([
      probe(address, clientFor(postgres, PROBE.timeoutMs)).finally(() => (silence.probe = undefined)),
      sleep(PROBE.waitMs),
    ]);
    await silence.probe;
    if (silentServers.has(address)) throw silence.error;
  }
  await noteSilence(address, client, timeoutMs);
}

async function probe(address: string, client: pg.Client): Promise<void> {
  await noteSilence(address, client, PROBE.timeoutMs).catch(() => {});
  await client.end().catch(() => {});
}

/** Connects, and records whether the server timed out. A refused connection counts as an answer. */
async function noteSilence(address: string, client: pg.Client, timeoutMs: number): Promise<void> {
  const startedMs = Date.now();
  try {
    await client.connect();
    silentServers.delete(address);
  } catch (error) {
    if (Date.now() - startedMs < timeoutMs * 0.9) silentServers.delete(address);
    else if (!silentServers.has(address)) silentServers.set(address, { error });
    throw error;
  }
}
