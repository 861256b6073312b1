import type { TableColumn } from './match-columns.js';
import type { Table } from './table.js';

// Values travel apart from the statements: as `jsonRow`s in one parameter, or as `copyRow`s.

const namesOf = (columns: TableColumn[]): string => columns.map(({ name }) => name).join(', ');
export const keysOf = ({ columns }: Table): TableColumn[] => columns.filter(({ isKey }) => isKey);

const given = (columns: TableColumn[]): string =>
  `json_to_recordset($1::json) AS given(${columns.map(({ type }, position) => `c${position} ${type}`).join(', ')})`;

export function upsertSql(table: Table): string {
  const { name, columns } = table;
  const updates = columns.filter(({ isKey }) => !isKey).map((column) => `${column.name} = excluded.${column.name}`);
  return `INSERT INTO ${name} (${namesOf(columns)}) OVERRIDING SYSTEM VALUE SELECT * FROM ${given(columns)}
    ON CONFLICT (${namesOf(keysOf(table))}) DO ${updates.length > 0 ? `UPDATE SET ${updates.join(', ')}` : 'NOTHING'}`;
}

export function deleteSql(table: Table): string {
  const matches = keysOf(table).map(({ name }, position) => `target.${name} = given.c${position}`);
  return `DELETE FROM ${table.name} AS target USING ${given(keysOf(table))} WHERE ${matches.join(' AND ')}`;
}

export const copySql = ({ name, columns }: Table): string => `COPY ${name} (${namesOf(columns)}) FROM STDIN`;

/** An object whose names are the columns' positions. */
export const jsonRow = (cells: string[]): string =>
  `{${cells.map((cell, position) => `"c${position}":${cell}`).join()}}`;

/** COPY reads JSON's escapes as JSON does, except `\u`: a row that holds one must not be copied. */
export function copyRow(cells: string[], columns: TableColumn[]): string {
  const texts = cells.map((cell, position) => {
    if (cell.startsWith('"') && columns[position]!.kind !== 'json') return cell.slice(1, -1);
    return cell === 'null' ? '\\N' : cell.replaceAll('\\', '\\\\');
  });
  return `${texts.join('\t')}\n`;
}
