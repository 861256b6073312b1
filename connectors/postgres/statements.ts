import pg from 'pg';
import type { TableColumn } from './match-columns.js';
import type { Table } from './table.js';

// Values are never part of the SQL. They are sent as `jsonRow`s in one parameter, or as `copyRow`s.

/** What the statements need to know of the rows in their parameter. */
export interface StatementInput {
  table: Table;
  /** The columns that the rows have cells for. The key's columns come first. */
  columns: TableColumn[];
  /** For each part of the key, whether it is null in some row. Comparing such a part cannot use an index. */
  nullable: boolean[];
}

/** A row of the table that one of the given rows has the key of. */
export interface FoundRow {
  /** Its place among the given rows, from 0. */
  place: number;
  /** The key as the table spells it. */
  storedKey: string;
}

const namesOf = (columns: TableColumn[]): string => columns.map(({ name }) => name).join(', ');
const cellsOf = (columns: TableColumn[]): string => columns.map((_, position) => `given.c${position}`).join(', ');
const storedIn = (columns: TableColumn[]): string => `ROW(${columns.map(({ name }) => `target.${name}`).join()})::text`;
export const keysOf = ({ columns }: Table): TableColumn[] => columns.filter(({ isKey }) => isKey);

const source = ({ columns }: StatementInput): string =>
  `ROWS FROM (json_to_recordset($1::json) AS (${columns.map(({ type }, position) => `c${position} ${type}`).join(', ')}))
   WITH ORDINALITY AS given`;

const sameKey = ({ table, nullable }: StatementInput): string =>
  keysOf(table)
    .map(
      ({ name }, position) => `target.${name} ${nullable[position] ? 'IS NOT DISTINCT FROM' : '='} given.c${position}`,
    )
    .join(' AND ');

const found = ({ table }: StatementInput): string =>
  `given.ordinality::int - 1 AS place, ${storedIn(keysOf(table))} AS "storedKey"`;

/** Gives `FoundRow`s, each with the further columns of `more`. */
export const findSql = (given: StatementInput, ...more: string[]): string =>
  `SELECT ${[found(given), ...more].join(', ')} FROM ${source(given)} JOIN ${given.table.name} AS target ON ${sameKey(given)}`;

/** For `findSql`: whether the row has the given values. Not every type has an equality, but each has a text. */
export const isSameSql = ({ table, columns }: StatementInput): string => {
  const keys = keysOf(table).length;
  const cells = columns.map((_, position) => `given.c${position}`).slice(keys);
  return `${storedIn(columns.slice(keys))} = ROW(${cells.join()})::text AS "isSame"`;
};

/** Gives `FoundRow`s. ON CONFLICT would check NOT NULL before it finds the row, and takes no deferrable key. */
export function updateSql(given: StatementInput): string {
  const updates = given.columns.flatMap(({ name, isKey }, position) => (isKey ? [] : `${name} = given.c${position}`));
  if (updates.length === 0) return findSql(given);
  return `UPDATE ${given.table.name} AS target SET ${updates.join(', ')} FROM ${source(given)}
    WHERE ${sameKey(given)} RETURNING ${found(given)}`;
}

export const insertSql = (given: StatementInput): string =>
  `INSERT INTO ${given.table.name} (${namesOf(given.columns)}) OVERRIDING SYSTEM VALUE
   SELECT ${cellsOf(given.columns)} FROM ${source(given)}`;

/**
 * The `+ 0` forces a sort, so that every look is done before the first insert. Otherwise a table that was small when the
 * statement was planned is scanned for each row while it grows.
 */
export const insertMissingSql = (given: StatementInput): string =>
  `${insertSql(given)} WHERE NOT EXISTS (SELECT FROM ${given.table.name} AS target WHERE ${sameKey(given)})
   ORDER BY given.ordinality + 0`;

export const deleteSql = (given: StatementInput): string =>
  `DELETE FROM ${given.table.name} AS target USING ${source(given)} WHERE ${sameKey(given)}`;

/** Fails unless a unique index covers exactly the key. */
export const uniqueKeyTestSql = (table: Table): string =>
  `EXPLAIN INSERT INTO ${table.name} (${namesOf(keysOf(table))}) OVERRIDING SYSTEM VALUE
   SELECT ${namesOf(keysOf(table))} FROM ${table.name} ON CONFLICT (${namesOf(keysOf(table))}) DO NOTHING`;

/** Takes an advisory lock until the transaction ends. */
export const lockSql = (name: string): string =>
  `SELECT pg_advisory_xact_lock(hashtextextended(${pg.escapeLiteral(`quayside/${name}`)}, 0))`;

export const copySql = ({ name, columns }: Table): string => `COPY ${name} (${namesOf(columns)}) FROM STDIN`;

/** An object whose names are the columns' positions. */
export const jsonRow = (cells: string[]): string =>
  `{${cells.map((cell, position) => `"c${position}":${cell}`).join()}}`;

/** COPY reads JSON's escapes as JSON does, except `\u`. */
export const isCopyable = (rows: string): boolean =>
  !rows.includes('\\u') || !rows.replaceAll('\\\\', '').includes('\\u');

export function copyRow(cells: string[], columns: TableColumn[]): string {
  const texts = cells.map((cell, position) => {
    if (cell.startsWith('"') && columns[position]!.kind !== 'json') return cell.slice(1, -1);
    return cell === 'null' ? '\\N' : cell.replaceAll('\\', '\\\\');
  });
  return `${texts.join('\t')}\n`;
}
