import type { DuckDBConnection } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';

/** The parts of DuckDB's syntax tree that we read. A part that has its default value is left out. */

export interface Expression {
  class: string;
  type: string;
  alias?: string;
  column_names?: string[];
  function_name?: string;
  is_operator?: boolean;
  arguments?: { expression: Expression }[];
  /** The rest describe a star. With `columns` or `expr`, it chooses its columns by a pattern. */
  columns?: boolean;
  expr?: Expression;
  relation_name?: string;
  exclude_list?: string[];
  qualified_exclude_list?: { column: string }[];
  replace_list?: { key: string }[];
  rename_list?: { key: { column: string }; value: string }[];
}

export interface Table {
  type: string;
  alias?: string;
  column_name_alias?: string[];
  table_name?: string;
  qualified_name?: { path?: string[] };
  subquery?: { node: Select };
  function?: Expression;
  with_ordinality?: string;
  left?: Table;
  right?: Table;
  using_columns?: string[];
  join_type?: string;
  ref_type?: string;
}

export interface Select {
  type: string;
  cte_map: { map?: { key: string; value: { aliases?: string[]; query_node: Select } }[] };
  cte_name?: string;
  select_list?: Expression[];
  from_table?: Table;
  group_expressions?: Expression[];
  group_sets?: unknown[];
  aggregate_handling?: string;
  modifiers?: { type: string; distinct_on_targets?: Expression[]; orders?: { expression: Expression }[] }[];
}

export type Part = Partial<Expression & Table & Select>;

export const RECORDS = 'records';

/** DuckDB tells names apart without regard to the case of ASCII letters. */
export const sqlCase = (name = ''): string => name.replace(/[A-Z]+/g, (letters) => letters.toLowerCase());

export const sqlName = (name: string): string => `"${name.replaceAll('"', '""')}"`;

export const refused = (cause: string): QuaysideError => new QuaysideError('BadConfiguration', `\`sql\` ${cause}`);

export const childrenOf = (part: object): Part[] =>
  Object.values(part).filter((child): child is Part => typeof child === 'object' && child !== null);

/** The part itself, and everything in it. */
export const partsOf = (part: object): Part[] => [part, ...childrenOf(part).flatMap(partsOf)];

export const readsOf = (query: Select, table: string): Part[] =>
  partsOf(query).filter(({ type, table_name }) => type === 'BASE_TABLE' && sqlCase(table_name) === table);

/** DuckDB's own parser reads the text. Nothing is bound or run. */
export async function parse(db: DuckDBConnection, sql: string): Promise<Select> {
  if (sql.includes('\0')) throw refused('contains a NUL character. Remove it.');
  const json = await textFrom(db, 'json_serialize_sql($1::VARCHAR, skip_default := true, skip_null := true)', sql);
  const {
    statements = [],
    error_type,
    error_message,
  } = JSON.parse(json) as { statements?: { node: Select }[]; error_type?: string; error_message?: string };
  if (error_type === 'parser') throw refused(`is not valid: ${error_message}`);
  if (error_type || statements.length !== 1)
    throw refused(
      'must be one SELECT statement. It cannot have a second statement, change a setting or write anything.' +
        (/\bpivot\b/i.test(sql) ? ' A PIVOT must list its values with IN.' : ''),
    );
  return statements[0]!.node;
}

export const sqlOf = (db: DuckDBConnection, node: Select): Promise<string> =>
  textFrom(db, 'json_deserialize_sql($1::VARCHAR)', JSON.stringify({ statements: [{ node }] }));

export const textFrom = async (db: DuckDBConnection, call: string, argument: string): Promise<string> =>
  (await db.runAndReadAll(`SELECT ${call}`, [argument])).getRows()[0]![0] as string;
