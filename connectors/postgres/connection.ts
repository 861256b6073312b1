import type pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import { connectionFailure, postgresClient, TEMPORARY } from '../postgres-client.js';
import type { PostgresSettings } from './schema.js';

const ADVICE: [code: RegExp, advice: string][] = [
  [/^(28|3D)/, 'Check connection_string'],
  [/^42501/, "Check the user's privileges and the table's row-level security"],
  [/^(55000|0A|428C9)/, 'Change the table, or load another'],
];

/** The caller connects the client. */
export const clientFor = ({ connection_string }: PostgresSettings, timeoutMs?: number): pg.Client =>
  postgresClient(connection_string, 'LoadRefused', {
    application_name: 'quayside',
    connectionTimeoutMillis: timeoutMs ?? 30_000,
    query_timeout: timeoutMs ?? 10 * 60_000,
  });

/** Rethrows the driver's error as a `QuaysideError`, whose type says whether to retry. */
export function explain(error: unknown): never {
  const failure = connectionFailure(error, 'LoadRefused');
  if (failure) throw failure;
  const { code = '', message, detail, hint } = error as pg.DatabaseError;
  if (TEMPORARY.test(code)) throw new QuaysideError('NetworkError', `PostgreSQL cannot take the load now: ${message}.`);
  const advice = hint ?? ADVICE.find(([pattern]) => pattern.test(code))?.[1] ?? 'Check load.postgres';
  const sentences = [message, detail, advice].flatMap((text) => text?.replace(/\.$/, '') ?? []);
  throw new QuaysideError('LoadRefused', `PostgreSQL stopped the load: ${sentences.join('. ')}.`);
}
