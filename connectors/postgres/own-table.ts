import { setTimeout as sleep } from 'node:timers/promises';
import pg from 'pg';
import { backoffMs } from '../../domain/backoff.js';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy } from '../../domain/grouping.js';
import { foldName } from '../../domain/text.js';
import type { ColumnSettings, ReadSettings } from '../../formats/read-settings.js';
import { distinctName, storedName, type TableColumn } from './match-columns.js';
import { lockSql } from './statements.js';
import { OWN_TABLE_COMMENT, quotedTable, type Table } from './table.js';

/** A `date` may carry a time, with an offset or without, and only text keeps all three as they are. */
const SQL_TYPES: Record<NonNullable<ColumnSettings['type']>, string> = {
  number: 'numeric',
  boolean: 'boolean',
  date: 'text',
  text: 'text',
};
/** A column comment that tells a type that Quayside chose from a type that a user set. */
const TYPED_BY_US = "Typed by Quayside, after the field's `type`.";
const LOCK_NOT_AVAILABLE = '55P03';
const ALTER_RETRY = { attempts: 6, baseDelayMs: 100, maxDelayMs: 2_000 };

interface NewColumn {
  field: string;
  /** Quoted for a statement. */
  name: string;
  type: string;
}

export async function createTable(
  client: pg.Client,
  given: string,
  fields: string[],
  settings: ReadSettings,
  { hasPrimaryKey = true } = {},
) {
  const table = quotedTable(given);
  const columns = columnsFor(fields, [], settings);
  const keys = columns.filter(({ field }) => settings.key?.includes(field)).map(({ name }) => name);
  const definitions = columns.map(({ name, type }) => `${name} ${type}${keys.includes(name) ? ' NOT NULL' : ''}`);
  if (hasPrimaryKey && keys.length > 0) definitions.push(`PRIMARY KEY (${keys.join(', ')})`);
  const statements = [
    lockSql(`table ${table}`),
    `CREATE TABLE ${table} (${definitions.join(', ')})`,
    `COMMENT ON TABLE ${table} IS ${pg.escapeLiteral(OWN_TABLE_COMMENT)}`,
    ...typeComments(table, columns),
  ];
  await client.query(statements.join('; ')).catch((error: unknown) => {
    // Another feed that shares the table made it first.
    if (!(error instanceof pg.DatabaseError && error.code === '42P07')) throw error;
  });
}

/** Adds a column for each of `fields`, and widens those whose field has another `type` now. Resolves to whether it did. */
export async function fitTable(
  client: pg.Client,
  table: Table,
  fields: string[],
  settings: ReadSettings,
  signal: AbortSignal,
): Promise<boolean> {
  const takenNames = table.stored.map(({ name }) => name);
  const added = columnsFor(fields, takenNames, settings);
  const widened = table.columns.filter((column) => needsWidening(column, settings));
  const changes = [
    ...added.map(({ name, type }) => `ADD COLUMN IF NOT EXISTS ${name} ${type}`),
    ...widened.map(({ name }) => `ALTER COLUMN ${name} TYPE text`),
  ];
  if (changes.length === 0) return false;
  const statements = [
    `ALTER TABLE ${table.name} ${changes.join(', ')}`,
    ...typeComments(table.name, added),
    ...widened
      .filter(({ comment }) => comment === TYPED_BY_US)
      .map(({ name }) => `COMMENT ON COLUMN ${table.name}.${name} IS NULL`),
  ];
  await alterBriefly(client, table.name, statements, signal);
  return true;
}

function sqlTypeOf(field: string, { columns = {} }: ReadSettings): string | undefined {
  const type = Object.entries(columns).find(([column]) => foldName(column) === foldName(field))?.[1].type;
  return type && SQL_TYPES[type];
}

function columnsFor(fields: string[], takenNames: string[], settings: ReadSettings): NewColumn[] {
  const shared = groupBy(fields, storedName).flatMap((group) => (group.length > 1 ? storedName(group[0]) : []));
  const unfit = new Set(['', ...takenNames, ...shared]);
  return fields.map((field) => ({
    field,
    name: pg.escapeIdentifier(unfit.has(storedName(field)) ? distinctName(field) : storedName(field)),
    type: sqlTypeOf(field, settings) ?? 'text',
  }));
}

const typeComments = (table: string, columns: NewColumn[]): string[] =>
  columns
    .filter(({ type }) => type !== 'text')
    .map(({ name }) => `COMMENT ON COLUMN ${table}.${name} IS ${pg.escapeLiteral(TYPED_BY_US)}`);

/** A numeric column would make 7 of `007`, and a boolean one `true` of 1. Text holds the old values and the new. */
function needsWidening({ field, aliases, type, comment }: TableColumn, settings: ReadSettings): boolean {
  if (type !== 'numeric' && type !== 'boolean') return false;
  const wanted = [field, ...aliases].map((name) => sqlTypeOf(name, settings)).find(Boolean);
  return wanted ? wanted !== type : comment === TYPED_BY_US;
}

/** An ALTER TABLE that waits for its lock blocks every reader. So it waits only briefly, and then tries again. */
async function alterBriefly(client: pg.Client, table: string, statements: string[], signal: AbortSignal) {
  // The first lock holds up no reader or writer, and is waited for until an autovacuum gives way.
  const transaction = `SET LOCAL lock_timeout = '3s'; LOCK ${table} IN SHARE UPDATE EXCLUSIVE MODE;
    SET LOCAL lock_timeout = '100ms'; ${statements.join('; ')}`;
  for (let attempt = 1; ; attempt++) {
    try {
      await client.query(transaction);
      return;
    } catch (error) {
      if (!(error instanceof pg.DatabaseError && error.code === LOCK_NOT_AVAILABLE)) throw error;
    }
    if (attempt === ALTER_RETRY.attempts)
      throw new QuaysideError(
        'Stalled',
        `The columns of the table ${table} must change, and another session's transaction is using it. The load continues when that transaction ends.`,
      );
    await sleep(backoffMs(ALTER_RETRY, attempt), undefined, { signal });
  }
}
