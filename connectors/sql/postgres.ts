import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { QuaysideError } from '../../domain/failures.js';
import { connectionFailure, postgresClient, TEMPORARY } from '../postgres-client.js';
import type { Bound } from './bounds.js';
import { badRowError, CANCEL_LIMIT_MS, timeoutError, writesError, type Database } from './database.js';
import { cellsOf, newSocket, tapRows, type ArrayType } from './postgres-rows.js';
import { withMarkers } from './query-text.js';
import type { Look, OpenTransaction } from './runs.js';
import type { SqlSettings } from './schema.js';

/** Sessions of this name only read, so no run waits for them. */
const APPLICATION = 'quayside-query';
const { DATE, TIMESTAMP, TIMESTAMPTZ } = pg.types.builtins;
const TIME_TYPES: number[] = [DATE, TIMESTAMP, TIMESTAMPTZ];
const REPLICA_QUIET_MS = 250;

const milliseconds = (time: string) => `floor(extract(epoch from ${time}) * 1000)::float8`;

/** All for this transaction alone, so that a pooler's other clients are not affected. */
const SET_UP = `select pg_backend_pid() as pid, scale(0::money::numeric) as "moneyScale",
  set_config('DateStyle', 'ISO', true),
  set_config('client_encoding', 'UTF8', true), set_config('bytea_output', 'hex', true),
  set_config('extra_float_digits', '3', true), set_config('standard_conforming_strings', 'on', true),
  set_config('statement_timeout', $1, true), set_config('TimeZone', coalesce($2, current_setting('TimeZone')), true)`;

const CLOCK = `select ${milliseconds('statement_timestamp()')} as "atMs", pg_is_in_recovery() as "isReplica"`;

/**
 * Every role sees every transaction in pg_locks, though not always when it began. One that has written nothing counts too,
 * because now() in a later INSERT is its start. Autovacuum has no user.
 */
const TRANSACTIONS = `select pid || '/' || virtualxid as id, 'the transaction of process ' || pid as name,
    ${milliseconds('xact_start')} as "startMs", false as "isPrepared"
  from pg_locks join pg_stat_activity using (pid)
  where virtualxid = virtualtransaction and datname = current_database() and usesysid is not null
    and pid <> pg_backend_pid() and application_name <> '${APPLICATION}' and backend_type is distinct from 'walsender'
  union all select transaction::text, 'the prepared transaction ' || transaction, null, true
  from pg_prepared_xacts where database = current_database()`;

/** A replica knows only those of the primary's transactions that have written. */
const PRIMARY_TRANSACTIONS = `select id::text, 'transaction ' || id || ' on the primary' as name
  from txid_current_snapshot() as snapshot, generate_series(txid_snapshot_xmin(snapshot),
    least(txid_snapshot_xmax(snapshot) - 1, txid_snapshot_xmin(snapshot) + 100000)) as id
  where txid_status(id) = 'in progress'`;

const REPLAY = `select coalesce(${milliseconds('pg_last_xact_replay_timestamp()')}, 0) as "replayedMs",
  case when pg_last_wal_replay_lsn() >= pg_last_wal_receive_lsn()
    and exists (select from pg_stat_wal_receiver where coalesce(status, 'streaming') = 'streaming')
  then pg_last_wal_replay_lsn()::text end as "idleAt"`;

const ARRAY_TYPES = `select list.oid::int8::float8 as oid, item.typdelim::text as delimiter,
    coalesce(nullif(item.typbasetype, 0), item.oid)::int8::float8 as item
  from pg_type list join pg_type item on item.typarray = list.oid where list.oid = any($1)`;

export function databaseOf(settings: SqlSettings): Database {
  const clientWithin = (timeoutMs?: number) =>
    postgresClient(settings.connection_string, 'BadConfiguration', {
      application_name: APPLICATION,
      connectionTimeoutMillis: timeoutMs ?? 30_000,
      query_timeout: timeoutMs,
      stream: newSocket,
    });
  const client = clientWithin();
  const select = async <Row extends object>(text: string, values?: unknown[]) =>
    (await client.query<Row>(text, values)).rows;
  let pid: number | undefined;
  let moneyScale = 0;
  let isRunning = false;

  /** The time of the last commit stands still while the primary is idle. Then the replica is connected, and gets nothing. */
  async function replayedMs(): Promise<number | undefined> {
    const replay = async () => (await select<{ replayedMs: number; idleAt: string | null }>(REPLAY))[0]!;
    const first = await replay();
    if (!first.idleAt) return first.replayedMs;
    const second = await sleep(REPLICA_QUIET_MS).then(replay);
    return second.idleAt === first.idleAt ? undefined : second.replayedMs;
  }

  async function cancel(): Promise<void> {
    const other = clientWithin(CANCEL_LIMIT_MS);
    await other
      .connect()
      .then(() => other.query('select pg_cancel_backend($1)', [pid]))
      .finally(() => other.end());
  }

  return {
    async open() {
      await client.connect();
      // The query must see what was committed after the look, whatever the database's default isolation is.
      await client.query('begin isolation level read committed read only');
      const values = [Math.ceil(settings.timeout), settings.timezone];
      ({ pid, moneyScale } = (await select<{ pid: number; moneyScale: number }>(SET_UP, values))[0]!);
    },

    async look(): Promise<Look> {
      const { atMs, isReplica } = (await select<{ atMs: number; isReplica: boolean }>(CLOCK))[0]!;
      return {
        atMs,
        replayedMs: isReplica ? await replayedMs() : undefined,
        transactions: await select<OpenTransaction>(isReplica ? PRIMARY_TRANSACTIONS : TRANSACTIONS),
      };
    },

    async offsetsAt(timesMs) {
      const text = `select extract(timezone from to_timestamp(ms / 1000))::float8 * 1000 as "offsetMs"
        from unnest($1::float8[]) with ordinality as times (ms, place) order by place`;
      return (await select<{ offsetMs: number }>(text, [timesMs])).map(({ offsetMs }) => offsetMs);
    },

    async givesDate(text) {
      await client.query('savepoint probe');
      const described = await describe(client, text).catch(() => undefined);
      await client.query('rollback to probe');
      return described?.fields[0]?.dataTypeID === DATE;
    },

    async prepare(bounds) {
      // An untyped parameter takes the type of its column, and a column without a zone then ignores the offset.
      const { text, placeholders } = withMarkers(settings.query, 'postgres', ({ isCompared }, index) =>
        isCompared ? `$${index + 1}` : `($${index + 1}::timestamptz)`,
      );
      const { fields, parameterTypes } = await describe(client, text);
      if (parameterTypes.some((type) => !TIME_TYPES.includes(type)))
        throw new QuaysideError('BadConfiguration', 'The query must compare :from and :to with a timestamp or a date.');
      const arrays = await select<ArrayType>(ARRAY_TYPES, [fields.map(({ dataTypeID }) => dataTypeID)]);
      const cells = cellsOf(fields, arrays, moneyScale);
      const values = placeholders.map(({ name }) => textOf(bounds[name]));
      return {
        columns: cells,
        run: (rows) =>
          new Promise((resolve, reject) => {
            isRunning = true;
            tapRows(client.connection.stream, cells, rows, reject);
            // The extended protocol takes only one statement.
            const query = { text, values, queryMode: 'extended' };
            client.query(query).then(() => ((isRunning = false), resolve()), reject);
          }),
      };
    },

    async close() {
      if (isRunning) await cancel().catch(() => {});
      isRunning = false;
      void client.end().catch(() => {});
      client.connection.stream.destroy();
    },

    explain,
  };
}

const textOf = (bound: Bound | undefined): string => (bound ? bound.local + bound.offset : '-infinity');

/** The driver has no call that prepares a statement without running it. */
function describe(client: pg.Client, text: string): Promise<{ fields: pg.FieldDef[]; parameterTypes: number[] }> {
  return new Promise((resolve, reject) => {
    const described = { fields: [] as pg.FieldDef[], parameterTypes: [] as number[] };
    client.query({
      submit(connection: pg.Connection) {
        connection.once('parameterDescription', ({ dataTypeIDs }) => (described.parameterTypes = dataTypeIDs));
        connection.parse({ name: '', text, types: [] }, false);
        connection.describe({ type: 'S', name: '' }, false);
        connection.sync();
      },
      handleRowDescription: ({ fields }: { fields: pg.FieldDef[] }) => (described.fields = fields),
      handleError: reject,
      handleReadyForQuery: () => resolve(described),
    });
  });
}

function explain(error: unknown): QuaysideError {
  const known = connectionFailure(error, 'BadConfiguration');
  if (known) return known;
  const { code = '', message, hint, routine } = error as pg.DatabaseError;
  if (code.startsWith('28'))
    return new QuaysideError(
      'AuthenticationFailed',
      `PostgreSQL refused the login: ${message}. Check connection_string.`,
    );
  if (code === '25006') return writesError();
  if (code === '57014' && message.includes('timeout')) return timeoutError();
  if (TEMPORARY.test(code)) return new QuaysideError('NetworkError', `PostgreSQL cannot answer now: ${message}.`);
  // The code of a zone that PostgreSQL does not know is also that of a bad value.
  if (/^(2[12]|P0)/.test(code) && !routine?.includes('check_hook')) return badRowError(message);
  const advice =
    hint ?? (code.startsWith('3D') ? 'Check connection_string.' : "Check the query and the user's privileges.");
  return new QuaysideError('BadConfiguration', `PostgreSQL refused the query: ${message}. ${advice}`);
}
