import { readFileSync } from 'node:fs';
import { isIP } from 'node:net';
import { rootCertificates } from 'node:tls';
import { promisify } from 'node:util';
import mysql, { type Connection, type ConnectionOptions, type QueryError } from 'mysql2';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { privateAuthorities } from '../../platform/authorities.js';
import { badRowError, CANCEL_LIMIT_MS, timeoutError, writesError, type Database } from './database.js';
import { cellsOf, tapRows, withOffsets, type Prepared } from './mysql-rows.js';
import { withMarkers } from './query-text.js';
import type { SqlSettings } from './schema.js';
import { isSortedWithoutLimit } from './window-conditions.js';

const BEGINNING_OF_TIME = '0001-01-01 00:00:00';
const ALL_ROWS = '18446744073709551615';
const NEEDS_PRIVILEGE = 1227;
const UNKNOWN_ZONE = 1298;
const REFUSED_LOGIN = [1044, 1045, 1130, 1698, 1820, 1862, 3118, 3955, 4151];
const TIMED_OUT = [1969, 3024];
/** Too many connections, a shutdown, a lock, a deadlock, no room, or a query that somebody killed. */
const TEMPORARY = [1021, 1037, 1038, 1040, 1041, 1053, 1114, 1203, 1205, 1213, 1226, 1317, 1412, 1615, 1927];
const WRITES = [1290, 1792];

/** The start is in the server's own zone, and cut to a second. It may also come a moment after its statement's NOW(). */
const TRANSACTIONS = `select trx_mysql_thread_id as thread,
    timestampdiff(second, '1970-01-01', convert_tz(trx_started, 'SYSTEM', '+00:00')) - 1 as start
  from information_schema.innodb_trx where trx_is_read_only = 0 and trx_mysql_thread_id <> connection_id()`;

const CLOCK = `select timestampdiff(microsecond, '1970-01-01', utc_timestamp(3)) / 1000 as now,
  current_user() as account`;

/** What shows a replica to a user with no replication privilege. Its threads are hidden without PROCESS. */
const REPLICA_SIGNS = `select @@read_only as readOnly, count(*) as threads from information_schema.processlist
  where user = 'system user' and command in ('Slave_IO', 'Slave_SQL', 'Connect', 'Query')`;

const IS_UTC = `select if(@@time_zone = 'SYSTEM', @@system_time_zone, @@time_zone) in ('UTC', 'Etc/UTC', '+00:00') as yes`;

type Row = Record<string, unknown>;

export function databaseOf(settings: SqlSettings): Database {
  const options = optionsOf(settings.connection_string);
  let connection: Connection | undefined;
  let isRunning = false;
  let isMariaDb = false;
  const select = async (text: string, values?: unknown[]) =>
    (await connection!.promise().query(text, values))[0] as Row[];
  const ifAllowed = (text: string) =>
    select(text).catch((error: QueryError) => (error.errno === NEEDS_PRIVILEGE ? undefined : Promise.reject(error)));

  const prepare = async (text: string) =>
    (await promisify(connection!.prepare.bind(connection))(text)) as unknown as Prepared;

  async function isReplica(): Promise<boolean> {
    const [signs] = await select(REPLICA_SIGNS);
    return Number(signs!.threads) > 0 || !/^(0|OFF)$/.test(String(signs!.readOnly));
  }

  async function cancel(): Promise<void> {
    const other = connect({ ...options, connectTimeout: CANCEL_LIMIT_MS });
    const kill = { sql: 'kill query ?', values: [connection!.threadId], timeout: CANCEL_LIMIT_MS };
    await other
      .promise()
      .query(kill)
      .finally(() => hangUp(other));
  }

  return {
    async open() {
      connection = connect(options);
      const [{ version }] = (await select('select version() as version')) as [{ version: string }];
      const seconds = Math.ceil(settings.timeout / 1_000);
      isMariaDb = version.includes('MariaDB');
      const limit = isMariaDb ? { max_statement_time: seconds } : { max_execution_time: seconds * 1_000 };
      // By default, the server cuts a long GROUP_CONCAT, and drops a reader that pauses for a minute.
      const variables = { ...limit, net_write_timeout: seconds, group_concat_max_len: 2 ** 30 };
      const assignments = Object.entries(variables).map(([name, value]) => `${name} = ${value}`);
      await select(`set names utf8mb4, session sql_select_limit = ${ALL_ROWS}, ${assignments.join()}`);
      // A server knows no zone by name until its tables of zones are loaded.
      if (settings.timezone) await select('set time_zone = ?', [settings.timezone.replace(/^(Etc\/)?UTC$/i, '+00:00')]);
      await select('start transaction read only');
    },

    async look() {
      const [clock] = await select(CLOCK);
      const atMs = Number(clock!.now);
      const channels = await ifAllowed('show replica status');
      const transactions = await ifAllowed(TRANSACTIONS);
      // A replica that has stopped does not know how far behind it is.
      const lagsMs = channels?.map(
        (row) => Number(row.Seconds_Behind_Source ?? row.Seconds_Behind_Master ?? Infinity) * 1_000,
      );
      const lagMs = Math.max(0, ...(lagsMs ?? []));
      const hidden = [
        ...(transactions ? [] : [{ what: 'open transactions', privilege: 'PROCESS' }]),
        ...(channels || !(await isReplica())
          ? []
          : [{ what: "this replica's lag", privilege: isMariaDb ? 'REPLICA MONITOR' : 'REPLICATION CLIENT' }]),
      ];
      const account = String(clock!.account).replace(/^(.*)@(.*)$/, "'$1'@'$2'");
      const grant = `GRANT ${hidden.map(({ privilege }) => privilege).join(', ')} ON *.* TO ${account}`;
      return {
        atMs,
        replayedMs: lagMs > 0 ? Math.max(0, atMs - lagMs) : undefined,
        transactions: (transactions ?? []).map(({ thread, start }) => ({
          id: String(thread),
          name: `the transaction of connection ${Number(thread)}`,
          startMs: Number(start) * 1_000,
        })),
        blindSpot:
          hidden.length > 0
            ? `This database user cannot see ${hidden.map(({ what }) => what).join(' or ')}, so a row that appears later than settle would never be sent. Run: ${grant}.`
            : undefined,
      };
    },

    async offsetsAt(timesMs) {
      const offset = "timestampdiff(second, ?, convert_tz(?, '+00:00', @@time_zone))";
      const utc = timesMs.map((timeMs) => new Date(timeMs).toISOString().slice(0, 19));
      const [row] = await select(
        `select ${utc.map((_, index) => `${offset} as o${index}`).join()}`,
        utc.flatMap((time) => [time, time]),
      );
      return Object.values(row!).map((seconds) => Number(seconds) * 1_000);
    },

    givesDate: (text) =>
      prepare(text).then(
        ({ columns }) => columns[0]?.columnType === mysql.Types.DATE,
        (error: unknown) => (explain(error).type === 'BadConfiguration' ? false : Promise.reject(error)),
      ),

    async prepare(bounds) {
      const { text, placeholders } = withMarkers(settings.query, 'mysql', () => 'cast(? as datetime)');
      const prepared = await prepare(text);
      // The server's own reading of the query: one with INTO has no columns.
      if (prepared.columns.length === 0) throw writesError();
      const values = placeholders.map(({ name }) => bounds[name]?.local ?? BEGINNING_OF_TIME);
      const cells = cellsOf(prepared.columns);
      const needsOffsets = cells.some(({ type }) => type.kind === 'instant') && !Number((await select(IS_UTC))[0]!.yes);
      // The server ignores the order of a subquery that has no limit.
      const subquery = isSortedWithoutLimit(settings.query, 'mysql') ? `${text} limit ${ALL_ROWS}` : text;
      const sent = needsOffsets ? await prepare(withOffsets(subquery, cells)) : prepared;
      return {
        columns: cells,
        async run(rows) {
          isRunning = true;
          await tapRows(connection!, sent.execute(values), cellsOf(sent.columns), rows);
          isRunning = false;
        },
      };
    },

    async close() {
      if (isRunning) await cancel().catch(() => {});
      isRunning = false;
      if (connection) hangUp(connection);
    },

    explain,
  };
}

/** The query in flight fails too, and reports the error. */
const connect = (options: ConnectionOptions): Connection => mysql.createConnection(options).on('error', () => {});

/** Says goodbye if the connection is idle, so that the server logs no aborted connection. */
function hangUp(connection: Connection): void {
  connection.end(() => {});
  (connection as unknown as { stream: { destroy(): void } }).stream.destroy();
}

/** The driver would ignore a parameter that it does not know, and so connect without the TLS that was asked for. */
function optionsOf(connectionString: string): ConnectionOptions {
  try {
    const url = new URL(connectionString);
    const { sslmode, sslrootcert, socket, ...others } = Object.fromEntries(url.searchParams);
    if (Object.keys(others).length > 0) throw new Error('its only parameters are sslmode, sslrootcert and socket');
    const mode = sslmode ?? (sslrootcert ? 'verify-full' : 'disable');
    if (!/^(disable|no-verify|require|verify-ca|verify-full)$/.test(mode))
      throw new Error('sslmode must be verify-full, verify-ca, require, no-verify or disable');
    const isChecked = mode !== 'no-verify';
    const host = url.hostname.replace(/^\[(.*)]$/, '$1');
    const verifyIdentity = mode === 'require' || mode === 'verify-full';
    // The driver would compare the certificate with "localhost".
    if (verifyIdentity && isIP(host))
      throw new Error(`sslmode=${mode} needs a host name. For an address, use verify-ca`);
    const own = privateAuthorities();
    const ca = sslrootcert ? readFileSync(sslrootcert) : own.length > 0 ? [...rootCertificates, ...own] : undefined;
    return {
      host,
      port: Number(url.port || 3306),
      socketPath: socket,
      user: decodeURIComponent(url.username),
      password: decodeURIComponent(url.password),
      database: decodeURIComponent(url.pathname.slice(1)),
      ssl: mode === 'disable' ? undefined : { rejectUnauthorized: isChecked, verifyIdentity, ca },
      // Without TLS, MySQL needs this for each user's first login after a restart. Other logins would work, and hide the need.
      allowPublicKeyRetrieval: true,
      charset: 'utf8mb4',
      flags: ['-LOCAL_FILES'],
      connectTimeout: 30_000,
    };
  } catch (error) {
    throw new QuaysideError('BadConfiguration', `connection_string cannot be used: ${failureOf(error).message}.`);
  }
}

function explain(error: unknown): QuaysideError {
  if (error instanceof QuaysideError) return error;
  const { code, errno = 0, sqlState, message } = error as QueryError;
  // The driver replaces Node's code for a certificate that is turned down.
  if (code === 'HANDSHAKE_SSL_ERROR' && message.includes('certificate')) {
    const advice = "Check the host name, or add sslrootcert=<its authority's file> to the connection string";
    return new QuaysideError(
      'CertificateNotTrusted',
      `The certificate of MySQL is not trusted (${message}). ${advice}.`,
    );
  }
  if (REFUSED_LOGIN.includes(errno))
    return new QuaysideError('AuthenticationFailed', `MySQL refused the login: ${message}. Check connection_string.`);
  if (/^(HANDSHAKE_(NO_SSL|UNKNOWN)|AUTH_|MYSQL_CLEAR)/.test(code))
    return new QuaysideError('BadConfiguration', `Cannot connect to MySQL: ${message}. Check connection_string.`);
  if (!sqlState || sqlState.startsWith('08') || TEMPORARY.includes(errno))
    return new QuaysideError('NetworkError', `MySQL is unavailable: ${message || code}.`);
  if (WRITES.includes(errno)) return writesError();
  if (TIMED_OUT.includes(errno)) return timeoutError();
  if (/^(2[12]|45)/.test(sqlState)) return badRowError(message);
  const advice =
    errno === UNKNOWN_ZONE
      ? "Load the server's time zone tables with mysql_tzinfo_to_sql, or leave timezone out"
      : "Check the query, connection_string and the user's privileges";
  return new QuaysideError('BadConfiguration', `MySQL refused the query: ${message}. ${advice}.`);
}
