import { tmpdir } from 'node:os';
import type { DuckDBConnection } from '@duckdb/node-api';
import { quoted } from '../../domain/text.js';
import { withDuckDb } from '../duckdb.js';
import { childrenOf, parse, partsOf, readsOf, RECORDS, refused, sqlCase, type Part, type Select } from './syntax.js';

/** Each of DuckDB's functions: whether equal arguments give equal results, and for a macro what it stands for. */
type Catalog = Map<string, { isSteady: boolean; macros: string[] }>;

const QUERY_TYPES = ['SELECT_NODE', 'SET_OPERATION_NODE', 'RECURSIVE_CTE_NODE'];
/** These make rows of their arguments alone. */
const TABLE_FUNCTIONS = ['unnest', 'range', 'generate_series', 'json_each', 'json_tree'];
/** DuckDB calls these consistent, but they read the clock, draw a sample, or bind a query of their own. */
const MISLABELLED = ['current_localtime', 'current_localtimestamp', 'reservoir_quantile', 'json_serialize_plan'];
/** The parser takes these for columns. If there is no such column, they become calls. */
const KEYWORDS = /^(current_(date|time|timestamp|user|role|catalog|schema)|localtime|localtimestamp|session_user)$/;
const SAME_RECORDS = 'The same file must always give the same records.';
const DATE_ADVICE = 'For the date of the file, add a column with `from: $file.date`.';

const checked = new Map<string, Select>();
let knownCatalog: Catalog | undefined;

/** Gives the syntax tree of a feed's `sql`. Refuses a query that could depend on anything but the feed's records. */
export async function checkQuery(sql: string): Promise<Select> {
  const query = checked.get(sql) ?? (await withDuckDb({ folder: tmpdir(), threads: 1 }, (db) => checkIn(db, sql)));
  checked.set(sql, query);
  return query;
}

async function checkIn(db: DuckDBConnection, sql: string): Promise<Select> {
  const query = await parse(db, sql);
  checkTables(query, [RECORDS]);
  if (readsOf(query, RECORDS).length === 0) throw refused(`must read the table \`${RECORDS}\`.`);
  const catalog = (knownCatalog ??= await catalogOf(db));
  for (const part of partsOf(query)) {
    const name = sqlCase(part.function_name);
    if (part.class === 'FUNCTION' && !part.is_operator && !catalog.has(name) && name !== 'unlist')
      throw refused(`calls ${quoted(name)}, but DuckDB has no such function.`);
    if (await isUnsteady(db, catalog, part, []))
      throw refused(
        `uses ${name || part.column_names?.at(-1)}, which depends on the clock, on chance or on a setting. ${SAME_RECORDS} ${DATE_ADVICE}`,
      );
  }
  return query;
}

/** `tables` are the names that this part may read. Any other name could be a file, or one of DuckDB's own views. */
function checkTables(part: Part, tables: string[]): void {
  const only = `A query can read only the table \`${RECORDS}\`, and no file, URL or setting.`;
  const { type = '', qualified_name, cte_map, cte_name, ...rest } = part;
  const path = qualified_name?.path ?? [];
  if (type === 'BASE_TABLE' && (path.length !== 1 || !tables.includes(sqlCase(path[0]))))
    throw refused(`reads ${quoted(path.join('.'))}. ${only}`);
  if (type === 'TABLE_FUNCTION' && !TABLE_FUNCTIONS.includes(sqlCase(part.function?.function_name)))
    throw refused(`reads from ${part.function?.function_name}(). ${only}`);
  if (type === 'SHOW_REF' || (cte_map && !QUERY_TYPES.includes(type)))
    throw refused('must be a plain SELECT. It cannot describe or change a table.');
  if ('sample' in part) throw refused(`takes a random sample. ${SAME_RECORDS} Use WHERE or LIMIT.`);
  if (part.class === 'PARAMETER') throw refused('has a parameter, which nothing fills. Write its value in the query.');

  for (const { key, value } of cte_map?.map ?? []) {
    if (sqlCase(key) === RECORDS) throw refused(`defines \`${RECORDS}\` again. Give that WITH query another name.`);
    checkTables(value as Part, tables);
    tables = [...tables, sqlCase(key)];
  }
  // Only the second half of a recursive query sees the query's own name.
  for (const child of childrenOf(rest))
    checkTables(child, cte_name && child !== part.left ? [...tables, sqlCase(cte_name)] : tables);
}

/** `within` are the macros that led here. */
async function isUnsteady(db: DuckDBConnection, catalog: Catalog, part: Part, within: string[]): Promise<boolean> {
  if (part.class === 'COLUMN_REF') return KEYWORDS.test(sqlCase(part.column_names?.at(-1)));
  if (part.type === 'BASE_TABLE') return within.length > 0;
  if (part.type === 'TABLE_FUNCTION') return !TABLE_FUNCTIONS.includes(sqlCase(part.function?.function_name));
  const name = sqlCase(part.function_name);
  const known = catalog.get(name);
  // `error` is volatile only so that DuckDB does not call it early.
  if (!known || name === 'error' || within.includes(name)) return false;
  if (!known.isSteady || MISLABELLED.includes(name)) return true;
  // With one argument, it counts from today.
  if (name === 'age') return part.arguments?.length !== 2;
  for (const macro of known.macros)
    for (const inner of partsOf(await parse(db, `SELECT ${macro}`)))
      if (await isUnsteady(db, catalog, inner, [...within, name])) return true;
  return false;
}

async function catalogOf(db: DuckDBConnection): Promise<Catalog> {
  const functions = await db.runAndReadAll(
    `SELECT lower(function_name), bool_and(coalesce(stability, 'CONSISTENT') = 'CONSISTENT'),
            list(macro_definition) FILTER (function_type = 'macro')
     FROM duckdb_functions() GROUP BY ALL`,
  );
  const rows = functions.getRowsJS() as [string, boolean, string[] | null][];
  return new Map(rows.map(([name, isSteady, macros]) => [name, { isSteady, macros: macros ?? [] }]));
}
