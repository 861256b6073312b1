import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { contextWithAuthorities, trustedAuthorities, untrustedCertificate } from '../../platform/authorities.js';
import type { PostgresSettings } from './schema.js';

/** By SQLSTATE: a lost connection, too many of them, a shutdown or a start. */
const UNAVAILABLE = /^(08|53300|57P0[1235]|25P0[34])/;
/** A deadlock, no room, a lock, a timeout, a failing disk, or a standby that a failover has not yet replaced. */
const TEMPORARY = /^(40|53[0-2]|55006|55P03|57014|58000|58030|25006)/;
/** The driver's own errors have no code. */
const DRIVER_REFUSES = /^SASL: |does not support SSL/;

const ADVICE: [code: RegExp, advice: string][] = [
  [/^(28|3D)/, 'Check connection_string'],
  [/^42501/, "Check the user's privileges and the table's row-level security"],
  [/^(55000|0A|428C9)/, 'Change the table, or load another'],
];

/** The caller connects the client. */
export function clientFor({ connection_string }: PostgresSettings, timeoutMs?: number): pg.Client {
  try {
    const client = new pg.Client({
      connectionString: connection_string,
      application_name: 'quayside',
      connectionTimeoutMillis: timeoutMs ?? 30_000,
      query_timeout: timeoutMs ?? 10 * 60_000,
      keepAlive: true,
    });
    trustPrivateAuthority(client);
    // The query in flight fails too, and reports it.
    return client.on('error', () => {});
  } catch (error) {
    if (error instanceof QuaysideError) throw error;
    // The driver parses the string at once, and reads the certificates that it names.
    const advice = 'Percent-encode its password, and check the files that it names';
    throw new QuaysideError('LoadRefused', `connection_string cannot be used: ${failureOf(error).message}. ${advice}.`);
  }
}

/** The connection string overrides any `ssl` option, so the settings are changed once the driver has parsed it. */
function trustPrivateAuthority(client: pg.Client): void {
  const connection = client.connection as unknown as { ssl: boolean | ConnectionOptions };
  const ssl = connection.ssl === true ? {} : connection.ssl;
  if (!ssl || ssl.ca || !process.env.NODE_EXTRA_CA_CERTS) return;
  ssl.secureContext = ssl.cert ? contextWithAuthorities({ cert: ssl.cert, key: ssl.key }) : trustedAuthorities();
  connection.ssl = ssl;
}

/** Rethrows the driver's error as a `QuaysideError`, whose type says whether to retry. */
export function explain(error: unknown): never {
  if (error instanceof QuaysideError) throw error;
  const { message } = failureOf(error);
  const howToTrust = "Add sslrootcert=<its authority's file> to the connection string, or set NODE_EXTRA_CA_CERTS";
  const untrusted = untrustedCertificate(error, 'PostgreSQL', howToTrust);
  if (untrusted) throw untrusted;
  if (!(error instanceof pg.DatabaseError))
    throw DRIVER_REFUSES.test(message)
      ? new QuaysideError('LoadRefused', `Cannot connect to PostgreSQL: ${message}. Check connection_string.`)
      : new QuaysideError('NetworkError', `PostgreSQL is unavailable: ${message}.`);
  const { code = '', detail, hint } = error;
  if (UNAVAILABLE.test(code)) throw new QuaysideError('NetworkError', `PostgreSQL is unavailable: ${message}.`);
  if (TEMPORARY.test(code)) throw new QuaysideError('NetworkError', `PostgreSQL cannot take the load now: ${message}.`);
  const advice = hint ?? ADVICE.find(([pattern]) => pattern.test(code))?.[1] ?? 'Check load.postgres';
  const sentences = [message, detail, advice].flatMap((text) => text?.replace(/\.$/, '') ?? []);
  throw new QuaysideError('LoadRefused', `PostgreSQL stopped the load: ${sentences.join('. ')}.`);
}
