import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { failureOf, QuaysideError } from '../../../domain/failures.js';
import { quotedList } from '../../../domain/feed/names.js';
import { redact } from '../../../domain/redaction.js';
import type { FeedSettings } from '../../../domain/schemas/feed.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';
import { parseRecord } from '../../../formats/tree/json-parser.js';
import { NULL, textAt, toJson, valueAt, type Fields } from '../../../formats/value.js';
import type { Log } from '../../log.js';
import { isolateRefusals } from '../isolate-refusals.js';
import type { Delivery, LoadContext, Target } from '../target.js';
import { openTable, type Table, type TableColumn } from './table.js';

/** By SQLSTATE: one key twice, a bad value, a broken constraint, a trigger's exception, a row too large to index. */
const REFUSES_RECORD = /^(21|22|23|P0|54)/;
/** A lost connection, a deadlock, no room, a lock or a read-only standby, a shutdown, a timeout. */
const PASSES = /^(08|40|53|55|57|58|25)/;

interface Prepared {
  statement: string;
  rows: string[];
}

export class PostgresTarget implements Target {
  readonly batchSize = 5_000;
  private readonly client: pg.Client;
  private table: Table | undefined;
  private readonly prepared = new WeakMap<Delivery[], Prepared>();

  constructor(
    private readonly settings: PostgresSettings,
    private readonly feed: FeedSettings,
    private readonly context: LoadContext,
    private readonly log: Log,
  ) {
    this.client = new pg.Client({
      connectionString: settings.connection_string,
      application_name: 'quayside',
      connectionTimeoutMillis: 30_000,
      query_timeout: 10 * 60_000,
      keepAlive: true,
    });
    // The query in flight fails too, and reports it.
    this.client.on('error', () => {});
  }

  async send(batch: Delivery[], upcoming: () => Delivery[] | undefined): Promise<void> {
    const { client, context } = this;
    try {
      const table = (this.table ??= await this.open());
      const { statement, rows } = this.prepare(table, batch);
      await client.query("BEGIN; SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL idle_in_transaction_session_timeout = '60s'");
      // An attempt that was given up for dead either commits before its successor starts, or learns here that it has one.
      await client.query('SELECT pg_advisory_xact_lock(hashtextextended($1, 0))', [`quayside/${context.feed}`]);
      await context.confirmTurn(0);
      const prepareNext = () => this.prepare(table, upcoming() ?? []);
      const answers = await isolateRefusals(rows, (some) => this.attempt(statement, some, prepareNext));
      await client.query('COMMIT');
      batch.forEach((delivery, index) => (delivery.answer = answers[index]));
    } catch (error) {
      throw error instanceof QuaysideError ? error : describe(error);
    }
  }

  close(): Promise<void> {
    return this.client.end();
  }

  private async open(): Promise<Table> {
    await this.client.connect();
    // Otherwise the server reads an untyped 01/02/2027 month first. Now it refuses it.
    await this.client.query("SET DateStyle = 'ISO, YMD'");
    const table = await openTable(this.client, this.settings.table, this.context.names, this.feed);
    if (table.leftOut.length > 0)
      this.log.warn(`${this.context.feed}: the table ${table.name} has no column for ${quotedList(table.leftOut)}`);
    return table;
  }

  private prepare(table: Table, batch: Delivery[]): Prepared {
    const isDeletion = batch[0]?.after === '';
    const columns = table.columns.filter(({ isKey }) => isKey || !isDeletion);
    const prepared = this.prepared.get(batch) ?? {
      statement: isDeletion ? deletion(table, columns) : upsert(table),
      rows: batch.map(({ before, after }) => rowOf(parseRecord(after || before), columns)),
    };
    this.prepared.set(batch, prepared);
    return prepared;
  }

  /** Resolves to why the rows were refused, if they were. `meanwhile` runs while the server works. */
  private async attempt(statement: string, rows: string[], meanwhile: () => unknown): Promise<string | undefined> {
    await this.client.query('SAVEPOINT rows');
    try {
      await Promise.all([this.client.query(statement, [`[${rows.join(',')}]`]), sleep(1).then(meanwhile)]);
      await this.client.query('RELEASE rows');
      return undefined;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && REFUSES_RECORD.test(error.code ?? ''))) throw error;
      await this.client.query('ROLLBACK TO rows; RELEASE rows');
      return redact(`PostgreSQL refused it: ${error.message}`).slice(0, 500);
    }
  }
}

/** A row as JSON whose names are the columns' positions. Values travel in one parameter, and never in a statement. */
function rowOf(record: Fields, columns: TableColumn[]): string {
  let row = '';
  columns.forEach(({ field, aliases, isText, isKey }, position) => {
    let value = isKey ? textAt(record, field) : valueAt(record, field);
    for (const alias of aliases) value ??= valueAt(record, alias);
    value ??= NULL;
    if (isText || value !== '') row += `${row && ','}"c${position}":${toJson(value)}`;
  });
  return `{${row}}`;
}

const given = (columns: TableColumn[]): string =>
  `json_to_recordset($1::json) AS given(${columns.map(({ type }, position) => `c${position} ${type}`).join(', ')})`;

function upsert({ name: table, columns }: Table): string {
  const names = (some: TableColumn[]) => some.map(({ name }) => name).join(', ');
  const updates = columns.filter(({ isKey }) => !isKey).map(({ name }) => `${name} = excluded.${name}`);
  return `INSERT INTO ${table} (${names(columns)}) OVERRIDING SYSTEM VALUE SELECT * FROM ${given(columns)}
    ON CONFLICT (${names(columns.filter(({ isKey }) => isKey))}) DO ${updates.length > 0 ? `UPDATE SET ${updates.join(', ')}` : 'NOTHING'}`;
}

function deletion({ name: table }: Table, keys: TableColumn[]): string {
  const matches = keys.map(({ name }, position) => `target.${name} = given.c${position}`);
  return `DELETE FROM ${table} AS target USING ${given(keys)} WHERE ${matches.join(' AND ')}`;
}

function describe(error: unknown): QuaysideError {
  const message = failureOf(error).message;
  if (/CERT|UNABLE_TO_VERIFY/.test((error as NodeJS.ErrnoException).code ?? ''))
    return new QuaysideError(
      'LoadRefused',
      `PostgreSQL's certificate is not trusted: ${message}. Add sslrootcert=<its authority's file> to the connection string.`,
    );
  if (!(error instanceof pg.DatabaseError) || PASSES.test(error.code ?? ''))
    return new QuaysideError('NetworkError', `PostgreSQL is unavailable: ${message}.`);
  const advice =
    error.code === '42P10' ? "Give the table a primary key or a unique index on the feed's key" : 'Check load.postgres';
  return new QuaysideError('LoadRefused', `PostgreSQL stopped the load: ${message}. ${advice}.`);
}
