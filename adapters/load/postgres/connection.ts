import pg from 'pg';
import { failureOf, QuaysideError } from '../../../domain/failures.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';

/** By SQLSTATE: a lost connection, a deadlock, no room, a lock or a read-only standby, a shutdown, a timeout. */
const PASSES = /^(08|40|53|55|57|58|25)/;

/** It is not connected yet. */
export function clientFor({ connection_string }: PostgresSettings, patienceMs?: number): pg.Client {
  try {
    const client = new pg.Client({
      connectionString: connection_string,
      application_name: 'quayside',
      connectionTimeoutMillis: patienceMs ?? 30_000,
      query_timeout: patienceMs ?? 10 * 60_000,
      keepAlive: true,
    });
    // The query in flight fails too, and reports it.
    return client.on('error', () => {});
  } catch (error) {
    // The driver parses the string at once, and reads the certificates that it names.
    const advice = 'Percent-encode its password, and check the files that it names';
    throw new QuaysideError('LoadRefused', `connection_string cannot be used: ${failureOf(error).message}. ${advice}.`);
  }
}

/** Throws the driver's error as ours, which says whether to try again. */
export function explain(error: unknown): never {
  if (error instanceof QuaysideError) throw error;
  const { message } = failureOf(error);
  if (/CERT|UNABLE_TO_VERIFY/.test((error as NodeJS.ErrnoException).code ?? ''))
    throw new QuaysideError(
      'LoadRefused',
      `PostgreSQL's certificate is not trusted: ${message}. Add sslrootcert=<its authority's file> to the connection string.`,
    );
  if (!(error instanceof pg.DatabaseError) || PASSES.test(error.code ?? ''))
    throw new QuaysideError('NetworkError', `PostgreSQL is unavailable: ${message}.`);
  const advice =
    error.code === '42P10' ? "Give the table a primary key or a unique index on the feed's key" : 'Check load.postgres';
  throw new QuaysideError('LoadRefused', `PostgreSQL stopped the load: ${message}. ${advice}.`);
}
