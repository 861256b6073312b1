/**
 * What an input knows of a column. Rows travel as JSON, which cannot tell a date from text or a decimal from a float, and
 * Parquet and workbooks need to know. Any value may also be `null`.
 *
 * - `integer`, `decimal` and `float` are JSON numbers with every digit. NaN and the infinities are strings.
 * - `date` is "2027-01-02", `time` is "10:00:00.5", and `timestamp`, which has no zone, is "2027-01-02T10:00:00.5".
 * - `instant` is a timestamp that ends in its offset, such as "+01:00", or in "Z".
 * - `binary` is a string of Base64, and `json` is any JSON value.
 */
export type ColumnType =
  | { kind: 'text' | 'boolean' | 'integer' | 'float' | 'date' | 'time' | 'timestamp' | 'instant' | 'binary' | 'json' }
  | { kind: 'decimal'; precision?: number; scale?: number };
