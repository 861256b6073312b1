import pg from 'pg';
import { redact } from '../../domain/redaction.js';
import type { TableColumn } from './match-columns.js';
import { jsonRow, keysOf, type StatementInput } from './statements.js';
import { quotedTable, type Table } from './table.js';

/** A record, as the statements take it. */
export interface Row {
  json: string;
  /** The cells of its key. */
  key: string[];
}

/** By SQLSTATE: a bad value, a broken constraint, a view's check, a trigger's exception, a row too large to index. */
const REFUSES_RECORD = /^(21|22|23|44|P0|54)/;
const NOT_NULL_VIOLATION = '23502';

export const rowOf = (cells: string[], keyParts: number): Row => ({
  json: jsonRow(cells),
  key: cells.slice(0, keyParts),
});

/** Runs statements on rows of one table, within a transaction. */
export class TableRows {
  readonly keys: TableColumn[];

  constructor(
    private readonly client: pg.Client,
    readonly table: Table,
  ) {
    this.keys = keysOf(table);
  }

  run<Result extends pg.QueryResultRow>(
    statement: (given: StatementInput) => string,
    rows: Row[],
    columns = this.table.columns,
  ): Promise<pg.QueryResult<Result>> {
    const nullable = this.keys.map((_, part) => rows.some(({ key }) => key[part] === 'null'));
    const text = statement({ table: this.table, columns, nullable });
    return this.client.query<Result>(text, [`[${rows.map(({ json }) => json).join(',')}]`]);
  }

  /** How many rows this transaction has updated or deleted in other tables, with their partitions. It never goes down. */
  async changesIn(tables: string[]): Promise<number> {
    const names = tables.map(quotedTable).flatMap((name) => [name, name.toLowerCase()]);
    if (names.length === 0) return 0;
    const { rows } = await this.client.query<{ count: string | null }>(
      `SELECT sum(pg_stat_get_xact_tuples_deleted(id) + pg_stat_get_xact_tuples_updated(id)) AS count
       FROM unnest($1::text[]) AS name, to_regclass(name) AS child,
         LATERAL (SELECT child UNION SELECT relid FROM pg_partition_tree(child)) AS parts(id)
       WHERE child <> $2::regclass`,
      [names, this.table.name],
    );
    return Number(rows[0]?.count);
  }

  /** Resolves to why `work` or the server refused the rows, if either did. Whatever it wrote is then undone. */
  async attempt(work: () => Promise<string | void>): Promise<string | undefined> {
    await this.client.query('SAVEPOINT attempt');
    const refusal = await work().catch((error: unknown) => this.refusalIn(error));
    await this.client.query(refusal ? 'ROLLBACK TO attempt; RELEASE attempt' : 'RELEASE attempt');
    return refusal || undefined;
  }

  private refusalIn(error: unknown): string {
    if (!(error instanceof pg.DatabaseError && REFUSES_RECORD.test(error.code ?? ''))) throw error;
    const refusal = redact(`PostgreSQL refused it: ${error.message}`).slice(0, 500);
    if (error.code !== NOT_NULL_VIOLATION || !error.column) return refusal;
    const column = pg.escapeIdentifier(error.column);
    return this.table.columns.some(({ name }) => name === column)
      ? refusal
      : `${refusal}. No field fills that column, so a new row cannot be added. Give it a default, or name it under \`columns\``;
  }
}
