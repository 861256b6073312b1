import type { ConnectionOptions } from 'node:tls';
import pg from 'pg';
import { failureOf, QuaysideError, type FailureType } from '../domain/failures.js';
import { contextWithAuthorities, trustedAuthorities, untrustedCertificate } from '../platform/authorities.js';

/** By SQLSTATE: a lost connection, too many of them, a shutdown or a start. */
const UNAVAILABLE = /^(08|53300|57P0[1235]|25P0[34])/;
/** A deadlock, no room, a lock, a timeout, a failing disk, or a standby that a failover has not yet replaced. */
export const TEMPORARY = /^(40|53[0-2]|55006|55P03|57014|58000|58030|25006)/;
/** The driver's own errors have no code. */
const DRIVER_REFUSES = /^SASL: |does not support SSL/;

/** The caller connects the client. `refusal` is the type of failure for settings that cannot work. */
export function postgresClient(connectionString: string, refusal: FailureType, options: pg.ClientConfig): pg.Client {
  try {
    const client = new pg.Client({ connectionString, keepAlive: true, ...options });
    trustPrivateAuthority(client);
    // The query in flight fails too, and reports it.
    return client.on('error', () => {});
  } catch (error) {
    if (error instanceof QuaysideError) throw error;
    // The driver parses the string at once, and reads the certificates that it names.
    const advice = 'Percent-encode its password, and check the files that it names';
    throw new QuaysideError(refusal, `connection_string cannot be used: ${failureOf(error).message}. ${advice}.`);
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

/** Undefined for a `pg.DatabaseError` that is about a login or a statement, which the caller explains. */
export function connectionFailure(error: unknown, refusal: FailureType): QuaysideError | undefined {
  if (error instanceof QuaysideError) return error;
  const { message } = failureOf(error);
  const howToTrust = "Add sslrootcert=<its authority's file> to the connection string, or set NODE_EXTRA_CA_CERTS";
  const untrusted = untrustedCertificate(error, 'PostgreSQL', howToTrust);
  if (untrusted) return untrusted;
  if (error instanceof pg.DatabaseError && !UNAVAILABLE.test(error.code ?? '')) return undefined;
  return DRIVER_REFUSES.test(message)
    ? new QuaysideError(refusal, `Cannot connect to PostgreSQL: ${message}. Check connection_string.`)
    : new QuaysideError('NetworkError', `PostgreSQL is unavailable: ${message}.`);
}
