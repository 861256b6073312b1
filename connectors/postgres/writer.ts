import { pipeline } from 'node:stream/promises';
import { setImmediate as yieldToLoop } from 'node:timers/promises';
import pg from 'pg';
import { from as copyFrom } from 'pg-copy-streams';
import { QuaysideError } from '../../domain/failures.js';
import { inLots } from '../../domain/grouping.js';
import type { ReadSettings } from '../../formats/read-settings.js';
import type { Delivery, LoadContext, TargetWriter } from '../contracts/target.js';
import { isolateRefusals } from '../isolate-refusals.js';
import { CellReader, keyRoundingCheck, nulRefusal } from './cells.js';
import { clientFor, explain } from './connection.js';
import { comparesExactly, KeyOwners } from './key-owners.js';
import { openTable } from './open-table.js';
import { findingRowsBy, originFiller, originOf, removeFiles } from './origin.js';
import { applyOnce, openProgressTable } from './progress.js';
import { RowWriter, type ChangedRow } from './row-writer.js';
import { rowOf, TableRows } from './rows.js';
import type { PostgresSettings } from './schema.js';
import { copyRow, copySql, keysOf, lockSql } from './statements.js';
import type { Table } from './table.js';

/**
 * Set in each transaction, because a pooler keeps no session settings. Without YMD, the server would read an untyped
 * 01/02/2027 month first, instead of refusing it.
 */
const SETTINGS = `SET CONSTRAINTS ALL IMMEDIATE; SET LOCAL DateStyle = 'ISO, YMD';
  SET LOCAL idle_in_transaction_session_timeout = '60s'`;
/** Rows are prepared in slices of this size, so that the batch that is being sent is not blocked. */
const SLICE_CHARACTERS = 100_000;

export class PostgresWriter implements TargetWriter {
  readonly batchSize = 20_000;
  private readonly client: pg.Client;
  private table!: Table;
  private readers!: Record<'all' | 'keys', CellReader>;
  private writer!: RowWriter;
  private owners: KeyOwners | undefined;
  private keyParts = 0;
  private keyRefusal!: (cells: string[]) => string | undefined;
  private mayCopy = false;
  /** Under `append`, puts the feed and the file into a record's cells. */
  private withOrigin: (cells: string[], key: string) => string[] = (cells) => cells;
  /** Under `append`, the table with the columns that tell a row's file as its key, if it has any. */
  private byFile: Table | undefined;
  private readonly copies = new WeakMap<Delivery[], Buffer[]>();
  private readonly rows = new WeakMap<Delivery[], ChangedRow[]>();

  constructor(
    private readonly settings: PostgresSettings,
    private readonly feed: ReadSettings,
    private readonly context: LoadContext,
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
    const { client, table, context, feed, settings } = this;
    const apply = () =>
      feed.append
        ? applyOnce(client, table, context, batch, settings.when_emptied === 'ignore', () => this.append(batch))
        : this.apply(batch);
    const answers = await this.inTransaction(apply).catch(explain);
    batch.forEach((delivery, index) => (delivery.answer = answers[index]));
  }

  close(): Promise<void> {
    return this.client.end();
  }

  private async open(): Promise<void> {
    const { client, feed, context } = this;
    await client.connect();
    const found = await openTable(client, this.settings.table, feed, context);
    const origin = feed.append ? originOf(found, feed) : [];
    const table = (this.table = feed.append ? findingRowsBy(found, [...keysOf(found), ...origin]) : found);
    if (feed.append) {
      await openProgressTable(client, table);
      this.withOrigin = originFiller(table, feed, context.feed);
      this.byFile = origin.length > 0 ? findingRowsBy(found, origin) : undefined;
    }
    const [rows, keys] = [new TableRows(client, table), keysOf(table)];
    const readerOf = (columns: Table['columns']) => new CellReader(columns, feed, context.isXml);
    this.readers = { all: readerOf(table.columns), keys: readerOf(keys) };
    if (!feed.append && !keys.every(comparesExactly)) this.owners = new KeyOwners(rows, this.readers.keys, context);
    this.writer = new RowWriter(
      rows,
      this.owners,
      feed.append ? { onlyInserts: !feed.key?.length || !context.isReload, origin } : undefined,
    );
    this.keyParts = keys.length;
    this.keyRefusal = keyRoundingCheck(keys);
    this.mayCopy = table.isPlain && table.columns.every(({ kind }) => kind !== 'array' && kind !== 'composite');
  }

  private async copyOf(batch: Delivery[]): Promise<Buffer[] | undefined> {
    const pieces: Buffer[] = [];
    for await (const slice of slicesOf(batch)) {
      let text = '';
      for (const { key, after } of slice) {
        const cells = this.withOrigin(this.readers.all.cellsOf(after), key);
        // A unique index lets a key with a null part in twice.
        for (let part = 0; part < this.keyParts; part++) if (cells[part] === 'null') return undefined;
        if (this.keyRefusal(cells)) return undefined;
        text += copyRow(cells, this.table.columns);
      }
      if (text.includes('\\u')) return undefined;
      pieces.push(Buffer.from(text));
    }
    return pieces;
  }

  private async rowsOf(batch: Delivery[]): Promise<ChangedRow[]> {
    const { all, keys } = this.readers;
    const rows: ChangedRow[] = [];
    for await (const slice of slicesOf(batch)) {
      for (const { key: changeKey, before, after } of slice) {
        const cells = this.withOrigin(after ? all.cellsOf(after) : keys.cellsOf(before), changeKey);
        const { json, key } = rowOf(cells, this.keyParts);
        const flaw = this.keyRefusal(cells) ?? nulRefusal(json, cells, this.table.columns);
        rows.push({ json, key, isNew: !before, flaw });
      }
    }
    return rows;
  }

  private async inTransaction<T>(work: () => Promise<T>): Promise<T> {
    const { client, context } = this;
    // With the lock, an attempt that timed out either commits before the next attempt starts, or learns that it was
    // replaced. Feeds that share a table also take turns. Otherwise both could find a key missing and insert it.
    const locks = [context.feed, ...(this.settings.shared ? [`table ${this.table.name}`] : [])];
    await client.query(`BEGIN; ${SETTINGS}; ${locks.map(lockSql).join('; ')}`);
    const [, result] = await Promise.all([context.confirmTurn(0), work()]);
    await client.query('COMMIT');
    return result;
  }

  /** Without a key, a file's rows can only be deleted all together. That is done with the load's first batch. */
  private async append(batch: Delivery[]): Promise<(true | string)[]> {
    const { filesToClear, changes, replaced } = this.context;
    const [first] = batch as [Delivery];
    if (first.number === 0 && filesToClear.length > 0 && this.byFile)
      await this.removeFiles(filesToClear, changes, false);
    if (first.after || this.feed.key?.length) return this.apply(batch);
    if (first.number === 0) await this.removeFiles([first], replaced, true);
    return batch.map(() => true);
  }

  private async removeFiles(samples: LoadContext['filesToClear'], expected: number, isExact: boolean): Promise<void> {
    const { byFile, feed, context } = this;
    if (!byFile)
      throw new QuaysideError(
        'LoadRefused',
        `The table ${this.table.name} has lost the column with each row's file name. Restore it.`,
      );
    const rows = new TableRows(this.client, byFile);
    const [reader, withOrigin] = [
      new CellReader(rows.keys, feed, context.isXml),
      originFiller(byFile, feed, context.feed),
    ];
    const rowFor = ({ key, before, after }: (typeof samples)[number]) =>
      rowOf(withOrigin(reader.cellsOf(after || before), key), rows.keys.length);
    await removeFiles(rows, samples.map(rowFor), expected, isExact);
  }

  /** New records go by COPY, which takes the server half the time. If COPY fails, the upsert finds the bad rows. */
  private async apply(batch: Delivery[]): Promise<(true | string)[]> {
    const { owners, writer, readers } = this;
    owners?.beginBatch();
    const copy = this.copies.get(batch);
    if (copy && (await this.tryCopy(copy, batch.length))) {
      if (owners?.isInUse) owners.noteCreated(batch.map(({ after }) => readers.keys.cellsOf(after)));
      return batch.map(() => true);
    }
    const rows = this.rows.get(batch) ?? (await this.rowsOf(batch));
    const answers = await isolateRefusals(rows, (some) =>
      batch[0]?.after ? writer.upsert(some) : writer.delete(some, this.context.hasDoubts),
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
