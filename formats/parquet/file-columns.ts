import { DuckDBTypeId as Id, type DuckDBConnection, type DuckDBType } from '@duckdb/node-api';
import { sqlPath } from '../duckdb.js';
import { WHOLE } from './json-sql.js';
import { query } from './query.js';
import type { DeltaType, Field } from './table.js';

const MOST_DIGITS = 38;

/** DuckDB's type alone says how these are written. They need only a declared type that is not text, and take `long`. */
const PLAIN = [
  ...WHOLE,
  Id.BOOLEAN,
  Id.DECIMAL,
  Id.FLOAT,
  Id.DOUBLE,
  Id.UUID,
  Id.DATE,
  Id.TIME,
  Id.TIME_NS,
  Id.TIME_TZ,
];
const DECLARED = new Map([
  [Id.SQLNULL, 'void'],
  [Id.VARCHAR, 'string'],
  [Id.BLOB, 'binary'],
  [Id.TIMESTAMP, 'timestamp_ntz'],
  [Id.TIMESTAMP_NS, 'timestamp_ntz'],
  [Id.TIMESTAMP_TZ, 'timestamp'],
  [Id.TIMESTAMP_TZ_NS, 'timestamp'],
]);

/** The columns of a file that belongs to no table. A type that cannot be written keeps DuckDB's name for it. */
export async function columnsOfFile(db: DuckDBConnection, path: string): Promise<Field[]> {
  const shape = await query(
    db,
    `FROM read_parquet(${sqlPath(path)}, hive_partitioning = false, int96_as = 'struct') LIMIT 0`,
  );
  const rounded = await columnsWithLongDecimals(db, path);
  return shape.columnNames().map((name, index) => ({
    name,
    type: rounded.has(index) ? `DECIMAL with more than ${MOST_DIGITS} digits` : declaredTypeOf(shape.columnType(index)),
  }));
}

/** DuckDB would read them through a double. The schema lists each node before its children. */
async function columnsWithLongDecimals(db: DuckDBConnection, path: string): Promise<Set<number>> {
  const nodes = await query(
    db,
    `SELECT num_children, precision FROM parquet_schema(${sqlPath(path)}) ORDER BY column_id OFFSET 1`,
  );
  const found = new Set<number>();
  let [column, nodesLeft] = [-1, 0];
  for (const [children, precision] of nodes.getRows()) {
    if (nodesLeft === 0) [column, nodesLeft] = [column + 1, 1];
    nodesLeft += Number(children) - 1;
    if (Number(precision) > MOST_DIGITS) found.add(column);
  }
  return found;
}

function declaredTypeOf(type: DuckDBType): DeltaType {
  switch (type.typeId) {
    case Id.LIST:
      return { type: 'array', elementType: declaredTypeOf(type.valueType) };
    case Id.MAP:
      return { type: 'map', keyType: declaredTypeOf(type.keyType), valueType: declaredTypeOf(type.valueType) };
    case Id.STRUCT: {
      const { entryNames, entryTypes } = type;
      const isInt96 = entryNames.join() === 'date,time' && entryTypes[1]?.typeId === Id.TIME_NS;
      const fields = entryNames.map((name, index) => ({ name, type: declaredTypeOf(entryTypes[index]!) }));
      return isInt96 ? 'timestamp' : { type: 'struct', fields };
    }
    default:
      if (PLAIN.includes(type.typeId)) return 'long';
      return DECLARED.get(type.typeId) ?? type.toString();
  }
}
