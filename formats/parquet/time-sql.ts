import { DuckDBTypeId as Id, type DuckDBType } from '@duckdb/node-api';

/** SQL that writes dates and times in ISO 8601, with as many decimals as the value has. */

/** Spark's own sums overflow in the last years that it can hold, and DuckDB then reads the day as unsigned. */
const JULIAN_DAY_ZERO_US = -210_866_803_200_000_000n;
const OVERFLOW_US = 2n ** 64n - BigInt.asUintN(64, 2n ** 32n * 86_400_000_000n);

/** DuckDB writes the year before 1 as `0001-01-01 (BC)`, where ISO 8601 has 0000, and -0001 before that. */
const withIsoYear = (sql: string, text: string): string =>
  `CASE WHEN ${sql} >= DATE '0001-01-01' OR NOT isfinite(${sql}) THEN ${text}
   ELSE if(year(${sql}) < 0, '-', '') || printf('%04d', abs(year(${sql}))) || regexp_replace(${text}, '^\\d+(.{6}).\\(BC\\)', '\\1') END`;

export const dateSql = (sql: string): string => withIsoYear(sql, `CAST(${sql} AS VARCHAR)`);

/** A JSON string, or `undefined` if the type is no timestamp. */
export function timestampSql(sql: string, type: DuckDBType, isUtc: boolean): string | undefined {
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
