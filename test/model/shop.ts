import pg from 'pg';
import type { Postgres } from '../support/postgres.js';
import type { Row } from './partner.js';

/** `ours` and `moved` are made by Quayside, in two databases. The shop makes `theirs`. */
export const TABLES = ['ours', 'theirs', 'moved'] as const;
export type TableName = (typeof TABLES)[number];

export const OTHER_DATABASE = 'moved';

/** The tables that one feed may be pointed at, and what their owner may do to them. */
export class Shop {
  constructor(
    private readonly postgres: Postgres,
    private readonly prefix: string,
  ) {}

  settingsOf(table: TableName): { connection_string: string; table: string } {
    const { url } = this.postgres;
    return {
      connection_string: table === 'moved' ? url.replace(/postgres$/, OTHER_DATABASE) : url,
      table: `${this.prefix}_${table === 'theirs' ? table : 'ours'}`,
    };
  }

  createTheirs(): Promise<unknown> {
    return this.query(
      'theirs',
      'CREATE TABLE IF NOT EXISTS % (id text UNIQUE, ean text UNIQUE, qty int NOT NULL, price numeric, extra text)',
    );
  }

  /** `%` stands for the table. Resolves to nothing where that is missing. */
  async query<Found>(table: TableName, statement: string): Promise<Found[] | undefined> {
    const { connection_string: url, table: name } = this.settingsOf(table);
    const client = new pg.Client(url);
    await client.connect();
    try {
      return (await client.query(statement.replaceAll('%', name))).rows as Found[];
    } catch (error) {
      if (error instanceof pg.DatabaseError && error.code === '42P01') return undefined;
      throw error;
    } finally {
      await client.end();
    }
  }

  async rowsIn(table: TableName): Promise<Row[]> {
    const found = await this.query<{ row: Record<string, string | number | null> }>(
      table,
      'SELECT to_jsonb(t) AS row FROM % t',
    );
    return (found ?? []).map(({ row }) => {
      const cells = Object.entries(row).flatMap(([name, value]) => (value === null ? [] : [[name, String(value)]]));
      return Object.fromEntries(cells) as Row;
    });
  }

  refuseSome(table: TableName): Promise<unknown> {
    return this.query(
      table,
      "ALTER TABLE % DROP CONSTRAINT IF EXISTS picky, ADD CONSTRAINT picky CHECK (qty::text !~ '[135]$') NOT VALID",
    );
  }

  async refuseNone(): Promise<void> {
    for (const table of TABLES) await this.query(table, 'ALTER TABLE % DROP CONSTRAINT IF EXISTS picky');
  }
}
