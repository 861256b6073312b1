import type { DuckDBConnection } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';
import { sqlPath } from '../duckdb.js';
import { objectSql, type Value } from './json-sql.js';
import { query } from './query.js';
import { named, type DeltaType, type PartitionValues, type Table } from './table.js';

/** One data file of a table, on this machine. Scratch files are written beside it. */
export interface LocalFile {
  table: Table;
  partitionValues: PartitionValues;
  size: number;
  path: string;
}

export interface RowsSql {
  /** The files' rows, in order, each with its `file_index`. */
  source: string;
  /** The JSON and the hash of a row of `source`. */
  json: string;
  hash: string;
}

const SQL_TYPES: Record<string, string> = {
  long: 'BIGINT',
  integer: 'INTEGER',
  short: 'SMALLINT',
  byte: 'TINYINT',
  float: 'FLOAT',
  double: 'DOUBLE',
  boolean: 'BOOLEAN',
  date: 'DATE',
  timestamp: 'TIMESTAMPTZ',
  timestamp_ntz: 'TIMESTAMP',
  decimal: 'DECIMAL(10,0)',
};

export const pathsSql = (files: LocalFile[]): string => `[${files.map(({ path }) => sqlPath(path)).join(', ')}]`;

/** The files have one table and one parquet schema, whose root has the name `root`. */
export async function rowsSql(db: DuckDBConnection, files: LocalFile[], root: string): Promise<RowsSql> {
  const { columns, partitionColumns } = files[0]!.table;
  // Spark has no nanoseconds, and writes some days that DuckDB refuses to read apart from their time.
  const int96 = root === 'spark_schema' ? 'timestamp' : 'struct';
  const read = `read_parquet(${pathsSql(files)}, hive_partitioning = false, int96_as = '${int96}')`;
  const nulls = partitionColumns.map(({ type }) => typedSql('NULL', type));
  const shape = await query(db, `SELECT ${[...nulls, '*'].join(', ')} FROM ${read} LIMIT 0`);
  const stored = shape
    .columnNames()
    .slice(nulls.length)
    .map((name, index) => ({ name, sql: `c${index}`, type: shape.columnType(nulls.length + index) }));
  if (!columns.some(({ name }) => named(stored, name)))
    throw new QuaysideError('BadData', "it holds none of the table's columns");

  const selected = ['*', 'file_index'];
  const partitions = partitionColumns.map(({ name, type }, index): Value => {
    const literals = files.map(({ partitionValues }) => hexSql(partitionValues.get(name) ?? null));
    // DuckDB writes a constant's text once, and not for each row.
    if (new Set(literals).size === 1) return { name, sql: typedSql(literals[0]!, type), type: shape.columnType(index) };
    selected.push(`${typedSql(`[${literals.join(', ')}][file_index::BIGINT + 1]`, type)} AS p${index}`);
    return { name, sql: `p${index}`, type: shape.columnType(index) };
  });
  const values = [...partitions, ...stored.filter(({ name }) => !named(partitionColumns, name))];
  // DuckDB gives an empty list the hash of a null.
  const hashed = columns.map(({ name, type }) => {
    const sql = named(values, name)?.sql ?? 'NULL';
    return typeof type === 'string' ? sql : `to_json(${sql})`;
  });
  return {
    source: `(SELECT ${selected.join(', ')} FROM ${read} AS file(${stored.map(({ sql }) => sql).join(', ')}))`,
    json: objectSql(columns, values),
    // Twice, so that no sum survives values changing places between rows.
    hash: `hash(hash(${hashed.join(', ')}))`,
  };
}

/** Hexadecimal, because a partition's value may hold any character. */
const hexSql = (value: string | null): string => (value === null ? 'NULL' : `'${Buffer.from(value).toString('hex')}'`);

function typedSql(hex: string, type: DeltaType): string {
  const bytes = `from_hex(CAST(${hex} AS VARCHAR))`;
  if (type === 'binary' || typeof type !== 'string') return bytes;
  return `CAST(decode(${bytes}) AS ${type.startsWith('decimal(') ? type : (SQL_TYPES[type] ?? 'VARCHAR')})`;
}
