import { pipeline } from 'node:stream/promises';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { quotedList } from '../../../domain/feed/names.js';
import { inLots } from '../../../domain/grouping.js';
import { redact } from '../../../domain/redaction.js';
import type { FeedSettings } from '../../../domain/schemas/feed.js';
import type { PostgresSettings } from '../../../domain/schemas/load.js';
import type { Log } from '../../log.js';
import { isolateRefusals } from '../isolate-refusals.js';
import type { Delivery, LoadContext, Target } from '../target.js';
import { CellReader } from './cells.js';
import { clientFor, explain } from './connection.js';
import { copyRow, copySql, deleteSql, jsonRow, keysOf, upsertSql } from './statements.js';
import { openTable, type Table } from './table.js';

/** By SQLSTATE: one key twice, a bad value, a broken constraint, a trigger's exception, a row too large to index. */
const REFUSES_RECORD = /^(21|22|23|P0|54)/;
/**
 * Made in each transaction, since a pooler keeps none for the session. Without YMD, the server would read an untyped
 * 01/02/2027 month first, and not refuse it.
 */
const SETTINGS = `SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL DateStyle = 'ISO, YMD';
  SET LOCAL idle_in_transaction_session_timeout = '60s'`;
/** Rows are made between the turns of the batch that is being sent. */
const SLICE_CHARACTERS = 100_000;

export class PostgresTarget implements Target {
  readonly batchSize = 20_000;
  private readonly client: pg.Client;
  private table!: Table;
  private readers!: Record<'all' | 'keys', CellReader>;
  private mayCopy = false;
  private readonly copies = new WeakMap<Delivery[], Buffer[]>();
  private readonly rows = new WeakMap<Delivery[], string[]>();

  constructor(
    private readonly settings: PostgresSettings,
    private readonly feed: FeedSettings,
    private readonly context: LoadContext,
    private readonly log: Log,
  ) {
    this.client = clientFor(settings);
  }

  async prepare(batch: Delivery[]): Promise<void> {
    if (!this.table) await this.open().catch(explain);
    const copy = this.mayCopy && batch.every(({ before }) => !before) && (await this.copyOf(batch));
    if (copy) this.copies.set(batch, copy);
    else this.rows.set(batch, await this.rowsOf(batch));
  }

  async send(batch: Delivery[]): Promise<void> {
    const answers = await this.inTransaction(() => this.apply(batch)).catch(explain);
    batch.forEach((delivery, index) => (delivery.answer = answers[index]));
  }

  close(): Promise<void> {
    return this.client.end();
  }

  private async open(): Promise<void> {
    const { client, context } = this;
    await client.connect();
    const table = await openTable(client, this.settings.table, context.names, this.feed);
    if (table.leftOut.length > 0)
      this.log.warn(`${context.feed}: the table ${table.name} has no column for ${quotedList(table.leftOut)}`);
    // This fails without a unique index on the key, where a COPY that is repeated would double its rows.
    await client.query(`EXPLAIN ${upsertSql(table)}`, ['[]']);
    this.table = table;
    this.readers = { all: new CellReader(table.columns), keys: new CellReader(keysOf(table)) };
    this.mayCopy = table.columns.every(({ kind }) => kind !== 'nested');
  }

  private async copyOf(batch: Delivery[]): Promise<Buffer[] | undefined> {
    const pieces: Buffer[] = [];
    for await (const slice of slicesOf(batch)) {
      const text = slice.map(({ after }) => copyRow(this.readers.all.cellsOf(after), this.table.columns)).join('');
      if (text.includes('\\u')) return undefined;
      pieces.push(Buffer.from(text));
    }
    return pieces;
  }

  private async rowsOf(batch: Delivery[]): Promise<string[]> {
    const { all, keys } = this.readers;
    const rows: string[] = [];
    for await (const slice of slicesOf(batch))
      for (const { before, after } of slice) rows.push(jsonRow(after ? all.cellsOf(after) : keys.cellsOf(before)));
    return rows;
  }

  private async inTransaction<T>(work: () => Promise<T>): Promise<T> {
    const { client, context } = this;
    // An attempt that was given up for dead either commits before its successor starts, or learns here that it has one.
    await client.query(
      `BEGIN; ${SETTINGS};
       SELECT pg_advisory_xact_lock(hashtextextended(${pg.escapeLiteral(`quayside/${context.feed}`)}, 0)); SAVEPOINT rows`,
    );
    const [, result] = await Promise.all([context.confirmTurn(0), work()]);
    await client.query('COMMIT');
    return result;
  }

  /** New records are copied, which takes the server half the time. Whatever is wrong with them, the upsert sorts out. */
  private async apply(batch: Delivery[]): Promise<(true | string)[]> {
    const copy = this.copies.get(batch);
    if (copy && (await this.tryCopy(copy))) return batch.map(() => true);
    const statement = batch[0]?.after ? upsertSql(this.table) : deleteSql(this.table);
    const rows = this.rows.get(batch) ?? (await this.rowsOf(batch));
    const answers = await isolateRefusals(rows, (some) => this.attempt(statement, some, some === rows));
    // No row was at fault. The table holds them already, or takes no COPY.
    if (copy && answers.every((answer) => answer === true)) this.mayCopy = false;
    return answers;
  }

  private async tryCopy(pieces: Buffer[]): Promise<boolean> {
    try {
      await pipeline(pieces, this.client.query(copyFrom(copySql(this.table))));
      return true;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
      await this.client.query('ROLLBACK TO rows');
      return false;
    }
  }

  /** Resolves to why the rows were refused, if they were. */
  private async attempt(statement: string, rows: string[], isWholeBatch: boolean): Promise<string | undefined> {
    try {
      await this.client.query(statement, [`[${rows.join(',')}]`]);
      if (!isWholeBatch) await this.client.query('RELEASE rows; SAVEPOINT rows');
      return undefined;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && REFUSES_RECORD.test(error.code ?? ''))) throw error;
      await this.client.query('ROLLBACK TO rows');
      return redact(`PostgreSQL refused it: ${error.message}`).slice(0, 500);
    }
  }
}

async function* slicesOf(batch: Delivery[]): AsyncGenerator<Delivery[]> {
  for (const slice of inLots(batch, SLICE_CHARACTERS, ({ before, after }) => (after || before).length))
    yield await yieldToLoop(slice);
}
