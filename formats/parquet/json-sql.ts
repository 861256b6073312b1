import { DuckDBTypeId as Id, type DuckDBStructType, type DuckDBType } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';
import { sqlText } from '../duckdb.js';
import { named, type DeltaType, type Field } from './table.js';

/**
 * SQL that writes values as JSON text. DuckDB's own `to_json` would pass short decimals through a double, give floats
 * digits that they never had, and write NaN and bytes in forms that are not JSON. Dates and times are written in ISO
 * 8601, with as many decimals as the value has.
 */

/** Spark's own sums overflow in the last years that it can hold, and DuckDB then reads the day as unsigned. */
const JULIAN_DAY_ZERO_US = -210_866_803_200_000_000n;
const OVERFLOW_US = 2n ** 64n - BigInt.asUintN(64, 2n ** 32n * 86_400_000_000n);

/** An SQL expression, and the type that DuckDB gives it. */
export interface Value {
  name: string;
  sql: string;
  type: DuckDBType;
}

/** Of a value: the column that it is in, and how many lists and maps lie around it. */
interface Place {
  column?: string;
  depth: number;
}

export const WHOLE = [
  Id.TINYINT,
  Id.SMALLINT,
  Id.INTEGER,
  Id.BIGINT,
  Id.UTINYINT,
  Id.USMALLINT,
  Id.UINTEGER,
  Id.UBIGINT,
];

/** A JSON object of `fields`, in their order. One that the file lacks was added to the table later, and is null. */
export function objectSql(fields: Field[], values: Value[], place: Place = { depth: 0 }): string {
  const pieces = fields.flatMap(({ name, type }, index) => {
    const value = named(values, name);
    const json = value ? jsonSql(value.sql, value.type, type, { column: name, ...place }) : "'null'";
    return [sqlText(`${index > 0 ? ',' : ''}${JSON.stringify(name)}:`), json];
  });
  return `concat(${["'{'", ...pieces, "'}'"].join(', ')})`;
}

/** The expression never gives SQL's NULL. A missing value becomes the text `null`. */
function jsonSql(sql: string, type: DuckDBType, declared: DeltaType, place: Place): string {
  if (type.typeId === Id.SQLNULL || declared === 'void') return "'null'";
  const json = typeof declared === 'string' ? scalarSql(sql, type, declared) : nestedSql(sql, type, declared, place);
  if (json) return `coalesce(${json}, 'null')`;
  const expected = typeof declared === 'string' ? declared : declared.type;
  throw new QuaysideError('BadData', `"${place.column}" holds ${type.toString()} where the table says ${expected}`);
}

function scalarSql(sql: string, type: DuckDBType, declared: string): string | undefined {
  const text = `CAST(${sql} AS VARCHAR)`;
  const string = (content: string) => `CAST(to_json(${content}) AS VARCHAR)`;
  const plainString = (content: string) => `'"' || ${content} || '"'`;
  const finite = (digits: string) =>
    `CASE WHEN isfinite(${sql}) THEN ${digits} WHEN isnan(${sql}) THEN '"NaN"' WHEN ${sql} > 0 THEN '"Infinity"' WHEN ${sql} < 0 THEN '"-Infinity"' END`;

  if (type.typeId === Id.BOOLEAN || WHOLE.includes(type.typeId)) return text;
  switch (type.typeId) {
    case Id.VARCHAR:
    case Id.UUID:
      // A column marked as JSON is text like any other.
      return string(type.alias ? `(${sql} || '')` : sql);
    case Id.BLOB:
      // Some writers do not mark their text as such. Base64 could start with +, which CSV escapes as a formula.
      return declared === 'binary' ? plainString(`lower(hex(${sql}))`) : string(`decode(${sql})`);
    case Id.DECIMAL:
      // With no room for whole digits, DuckDB writes .5.
      return type.width === type.scale ? `regexp_replace(${text}, '^(-?)\\.', '\\10.')` : text;
    case Id.FLOAT:
      return finite(text);
    case Id.DOUBLE:
      return finite(string(sql));
    case Id.DATE:
      return plainString(dateSql(sql));
    case Id.TIME:
    case Id.TIME_NS:
      return plainString(text);
    case Id.TIME_TZ:
      return plainString(`regexp_replace(${text}, '\\+00$', 'Z')`);
    default:
      return timestampSql(sql, type, declared !== 'timestamp_ntz');
  }
}

function nestedSql(sql: string, type: DuckDBType, declared: Exclude<DeltaType, string>, place: Place) {
  const inner = { ...place, depth: place.depth + 1 };
  const item = `item${place.depth}`;
  const joined = (list: string, json: string) =>
    `coalesce(list_aggr(list_transform(${list}, lambda ${item}: ${json}), 'string_agg', ','), '')`;
  const unlessNull = (json: string) => `CASE WHEN ${sql} IS NOT NULL THEN ${json} END`;

  if (declared.type === 'struct' && type.typeId === Id.STRUCT)
    return unlessNull(objectSql(declared.fields, fieldsOf(sql, type), place));
  if (declared.type === 'array' && type.typeId === Id.LIST)
    return unlessNull(`concat('[', ${joined(sql, jsonSql(item, type.valueType, declared.elementType, inner))}, ']')`);
  if (declared.type !== 'map' || type.typeId !== Id.MAP) return undefined;
  const key = jsonSql(`struct_extract(${item}, 'key')`, type.keyType, declared.keyType, inner);
  const value = jsonSql(`struct_extract(${item}, 'value')`, type.valueType, declared.valueType, inner);
  // A key that is not text is named by its JSON.
  const name =
    declared.keyType === 'string'
      ? key
      : `CASE WHEN ${key} ^@ '"' THEN ${key} ELSE CAST(to_json(${key}) AS VARCHAR) END`;
  return unlessNull(`concat('{', ${joined(`map_entries(${sql})`, `concat(${name}, ':', ${value})`)}, '}')`);
}

const fieldsOf = (sql: string, { entryNames, entryTypes }: DuckDBStructType): Value[] =>
  entryNames.map((name, index) => ({ name, sql: `struct_extract_at(${sql}, ${index + 1})`, type: entryTypes[index]! }));

/** A JSON string, or `undefined` if the type is no timestamp. */
function timestampSql(sql: string, type: DuckDBType, isUtc: boolean): string | undefined {
  const text = timeText(sql, type);
  return text && `'"' || ${text} || '${isUtc ? 'Z' : ''}"'`;
}

function timeText(sql: string, type: DuckDBType): string | undefined {
  const text = (time: string) => `replace(CAST(${time} AS VARCHAR), ' ', 'T')`;
  const micros = (time: string) => withIsoYear(time, text(time));
  switch (type.typeId) {
    case Id.TIMESTAMP_TZ:
      // A cast would go through the time zone library, which is slow and uses the Julian calendar before 1582.
      return micros(`make_timestamp(epoch_us(${sql}))`);
    case Id.TIMESTAMP:
      return `CASE WHEN epoch_us(${sql}) < ${JULIAN_DAY_ZERO_US}
        THEN ${text(`make_timestamp(CAST(epoch_us(${sql}) + ${OVERFLOW_US}::HUGEINT AS BIGINT))`)} ELSE ${micros(sql)} END`;
    case Id.TIMESTAMP_NS:
    case Id.TIMESTAMP_TZ_NS:
      return text(`make_timestamp_ns(epoch_ns(${sql}))`);
    case Id.STRUCT: {
      // INT96, read as its day and its nanoseconds: no single type of DuckDB's has both its range and its precision.
      if (type.entryTypes[1]?.typeId !== Id.TIME_NS) return undefined;
      return `${dateSql(`struct_extract_at(${sql}, 1)`)} || 'T' || CAST(struct_extract_at(${sql}, 2) AS VARCHAR)`;
    }
    default:
      return undefined;
  }
}

const dateSql = (sql: string): string => withIsoYear(sql, `CAST(${sql} AS VARCHAR)`);

/** DuckDB writes the year before 1 as `0001-01-01 (BC)`, where ISO 8601 has 0000, and -0001 before that. */
const withIsoYear = (sql: string, text: string): string =>
  `CASE WHEN ${sql} >= DATE '0001-01-01' OR NOT isfinite(${sql}) THEN ${text}
   ELSE if(year(${sql}) < 0, '-', '') || printf('%04d', abs(year(${sql}))) || regexp_replace(${text}, '^\\d+(.{6}).\\(BC\\)', '\\1') END`;
