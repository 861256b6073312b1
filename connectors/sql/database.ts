import { QuaysideError } from '../../domain/failures.js';
import type { ColumnType } from '../../formats/firehose/column-type.js';
import type { Bound } from './bounds.js';
import type { JsonRows } from './json-rows.js';
import type { Look } from './runs.js';

/** One read-only connection, in the time zone of the settings. Its methods reject with the driver's own errors. */
export interface Database {
  /** Logs in. */
  open(): Promise<void>;
  /** `blindSpot` says what this user may not see, and how to allow it. */
  look(): Promise<Look & { blindSpot?: string }>;
  /** How far the local time is ahead of UTC at each of these whole seconds, in milliseconds. */
  offsetsAt(timesMs: number[]): Promise<number[]>;
  /** Whether this SELECT's first column is a date. False if the database cannot prepare it. It runs nothing. */
  givesDate(select: string): Promise<boolean>;
  /** Checks the query, and runs nothing. An absent `from` is the beginning of time. */
  prepare(bounds: { from?: Bound; to?: Bound }): Promise<Statement>;
  /** Also cancels a query that still runs. It never rejects, and may be called again. */
  close(): Promise<void>;
  /** The driver's error as one whose type says whether to retry. */
  explain(error: unknown): QuaysideError;
}

export interface Column {
  name: string;
  type: ColumnType;
}

export interface Statement {
  columns: Column[];
  /** Runs the query, and resolves once the database has said that `rows` has every row. */
  run(rows: JsonRows): Promise<void>;
}

/** For the second connection that cancels a query. */
export const CANCEL_LIMIT_MS = 3_000;

export const writesError = (): QuaysideError =>
  new QuaysideError('BadConfiguration', 'The query writes or locks rows, and Quayside only reads. Change the query.');

export const timeoutError = (): QuaysideError =>
  new QuaysideError(
    'BadConfiguration',
    'The query took longer than its timeout, and was cancelled. Make it faster, or raise timeout under sql.',
  );

/** The database's message may quote a value, and rows are kept out of logs and histories. */
export const badRowError = (message: string): QuaysideError =>
  new QuaysideError(
    'BadData',
    `The query failed on a row: ${message.replace(/["'][^]*["']/, '"…"')}. Mend the row or the query.`,
  );
