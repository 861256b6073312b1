import { pipeline } from 'node:stream/promises';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { inLots } from '../../domain/grouping.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { AllRecords, Delivery, LoadContext, TargetWriter } from '../contracts/target.js';
import { isolateRefusals } from '../isolate-refusals.js';
import { Appender } from './appender.js';
import { CellReader, keyRoundingCheck, nulRefusal } from './cells.js';
import { clientFor, explain } from './connection.js';
import { fillNewTable } from './fill-table.js';
import { comparesExactly, KeyOwners } from './key-owners.js';
import { openTable } from './open-table.js';
import { openProgressTable } from './progress.js';
import { RowWriter, type ChangedRow } from './row-writer.js';
import { rowOf, TableRows } from './rows.js';
import type { PostgresSettings } from './schema.js';
import { copyRow, copySql, isCopyable, keysOf, lockSql } from './statements.js';
import { findTable, type Table } from './table.js';

/**
 * Set in each transaction, because a pooler keeps no session settings. Without YMD, the server would read an untyped
 * 01/02/2027 month first, instead of refusing it.
 */
const SETTINGS = `SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL DateStyle = 'ISO, YMD';
  SET LOCAL idle_in_transaction_session_timeout = '60s'`;
/** Rows are prepared in slices of this size, so that the batch that is being sent is not blocked. */
const SLICE_CHARACTERS = 100_000;

type Prepared = { copy: Buffer[]; rows?: undefined } | { copy?: undefined; rows: ChangedRow[] };

export class PostgresWriter implements TargetWriter {
  readonly batchSize = 20_000;
  private readonly client: pg.Client;
  private connecting: Promise<unknown> | undefined;
  private table!: Table;
  private readers!: Record<'all' | 'keys', CellReader>;
  private writer!: RowWriter;
  private owners: KeyOwners | undefined;
  private keyParts = 0;
  private keyRefusal!: (cells: string[]) => string | undefined;
  private mayCopy = false;
  private appender: Appender | undefined;
  /** The next batch is prepared while one is applied, and each step takes one batch at a time. */
  private preparing: Promise<unknown> | undefined;
  private applying: Promise<unknown> | undefined;
  /** For the batch that is being applied. */
  private earlier: Promise<void> | undefined;

  constructor(
    private readonly settings: PostgresSettings,
    private readonly feed: ReadSettings,
    private readonly context: LoadContext,
  ) {
    this.client = clientFor(settings);
  }

  /** Other feeds would wait for the whole load, and a consumer that drains the table could get all of it twice. */
  async fill(records: AllRecords): Promise<boolean> {
    const { shared, when_emptied } = this.settings;
    return !shared && when_emptied !== 'ignore' && this.tryFill(records).catch(explain);
  }

  async send(batch: Delivery[], earlier: Promise<void>): Promise<void> {
    const preparing = (this.preparing ?? this.open()).then(() => this.prepare(batch));
    const applying = Promise.all([preparing, this.applying]).then(([prepared]) => {
      const apply = () => this.apply(batch, prepared);
      const isDrained = this.settings.when_emptied === 'ignore';
      this.earlier = earlier;
      return this.inTransaction(() => this.appender?.send(batch, isDrained, apply) ?? apply());
    });
    [this.preparing, this.applying] = [preparing, applying];
    const answers = await applying.catch(explain);
    batch.forEach((delivery, index) => (delivery.answer = answers[index]));
  }

  close(): Promise<void> {
    return this.client.end();
  }

  private async tryFill(records: AllRecords): Promise<boolean> {
    const { client, settings, feed, context } = this;
    await (this.connecting ??= client.connect());
    if (await findTable(client, settings.table, [], feed)) return false;
    await this.begin();
    // The batches find the rows that are at fault, or meet the same error and explain it.
    const isFilled = await fillNewTable(client, settings.table, feed, context, records).catch((error: unknown) =>
      error instanceof pg.DatabaseError ? false : Promise.reject(error),
    );
    await context.confirmTurn(0);
    await client.query(isFilled ? 'COMMIT' : 'ROLLBACK');
    return isFilled;
  }

  private async open(): Promise<void> {
    const { client, feed, context } = this;
    await (this.connecting ??= client.connect());
    const found = await openTable(client, this.settings.table, feed, context);
    const { append } = context;
    const appender = (this.appender = append && new Appender(client, found, feed, { ...context, append }));
    if (append) await openProgressTable(client, found);
    const table = (this.table = appender?.table ?? found);
    const [rows, keys] = [new TableRows(client, table), keysOf(table)];
    const readerOf = (columns: Table['columns']) => new CellReader(columns, feed, context.isXml);
    this.readers = { all: readerOf(table.columns), keys: readerOf(keys) };
    const holdings = () => Promise.resolve(this.earlier).then(() => context.holdings());
    if (!append && !keys.every(comparesExactly)) this.owners = new KeyOwners(rows, this.readers.keys, { holdings });
    this.writer = new RowWriter(rows, this.owners, {
      onlyInserts: Boolean(append && !(append.isReload && feed.key?.length)),
      childTables: context.childTables ?? [],
    });
    this.keyParts = keys.length;
    this.keyRefusal = keyRoundingCheck(keys);
    this.mayCopy = table.isPlain && table.columns.every(({ kind }) => kind !== 'array' && kind !== 'composite');
  }

  private async prepare(batch: Delivery[]): Promise<Prepared> {
    const copy = this.mayCopy && batch.every(({ before }) => !before) && (await this.copyOf(batch));
    return copy ? { copy } : { rows: await this.rowsOf(batch) };
  }

  private async copyOf(batch: Delivery[]): Promise<Buffer[] | undefined> {
    const pieces: Buffer[] = [];
    for await (const slice of slicesOf(batch)) {
      let text = '';
      for (const delivery of slice) {
        const cells = this.cellsOf(delivery);
        // A unique index lets a key with a null part in twice.
        for (let part = 0; part < this.keyParts; part++) if (cells[part] === 'null') return undefined;
        if (this.keyRefusal(cells)) return undefined;
        text += copyRow(cells, this.table.columns);
      }
      if (!isCopyable(text)) return undefined;
      pieces.push(Buffer.from(text));
    }
    return pieces;
  }

  private async rowsOf(batch: Delivery[]): Promise<ChangedRow[]> {
    const rows: ChangedRow[] = [];
    for await (const slice of slicesOf(batch)) {
      for (const delivery of slice) {
        const cells = this.cellsOf(delivery);
        const { json, key } = rowOf(cells, this.keyParts);
        const flaw = this.keyRefusal(cells) ?? nulRefusal(json, cells, this.table.columns);
        rows.push({ json, key, isNew: !delivery.before, flaw });
      }
    }
    return rows;
  }

  private async begin(): Promise<void> {
    const { client, context } = this;
    // With the lock, an attempt that timed out either commits before the next attempt starts, or learns that it was
    // replaced. Feeds that share a table also take turns. Otherwise both could find a key missing and insert it.
    const locks = [context.feed, ...(this.settings.shared ? [`table ${this.table.name}`] : [])];
    await client.query(`BEGIN; ${SETTINGS}; ${locks.map(lockSql).join('; ')}`);
  }

  private async inTransaction<T>(work: () => Promise<T>): Promise<T> {
    const { client, context } = this;
    await this.begin();
    const [, result] = await Promise.all([context.confirmTurn(0), work()]);
    // So a crash repeats one batch at most, which is all that the table of progress can recognise.
    await this.earlier;
    await client.query('COMMIT');
    return result;
  }

  private cellsOf({ key, before, after }: Delivery): string[] {
    const cells = after ? this.readers.all.cellsOf(after) : this.readers.keys.cellsOf(before);
    return this.appender?.withOrigin(cells, key) ?? cells;
  }

  /** New records go by COPY, which takes the server half the time. If COPY fails, the upsert finds the bad rows. */
  private async apply(batch: Delivery[], prepared: Prepared): Promise<(true | string)[]> {
    const { owners, writer, readers } = this;
    owners?.beginBatch();
    const { copy } = prepared;
    if (copy && (await this.tryCopy(copy, batch.length))) {
      if (owners?.isInUse) owners.noteCreated(batch.map(({ after }) => readers.keys.cellsOf(after)));
      return batch.map(() => true);
    }
    const rows = prepared.rows ?? (await this.rowsOf(batch));
    let untraced: Promise<string | undefined> | undefined;
    const whyMissing = async () => (untraced ??= this.appender?.whyUntraced(batch[0]!));
    const answers = await isolateRefusals(rows, (some) =>
      batch[0]?.after ? writer.upsert(some) : writer.delete(some, this.context.hasDoubts, whyMissing),
    );
    // No row was at fault. The table holds them already, or takes no COPY.
    if (copy && answers.every((answer) => answer === true)) this.mayCopy = false;
    return answers;
  }

  private async tryCopy(pieces: Buffer[], count: number): Promise<boolean> {
    await this.client.query('SAVEPOINT copy');
    const stream = this.client.query(copyFrom(copySql(this.table)));
    try {
      await pipeline(pieces, stream);
      // A trigger may drop a row without an error.
      if (stream.rowCount === count) return true;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError)) throw error;
    }
    await this.client.query('ROLLBACK TO copy');
    return false;
  }
}

async function* slicesOf(batch: Delivery[]): AsyncGenerator<Delivery[]> {
  for (const slice of inLots(batch, SLICE_CHARACTERS, ({ before, after }) => (after || before).length))
    yield await yieldToLoop(slice);
}
