import { createReadStream } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import type { DuckDBConnection } from '@duckdb/node-api';
import { digestOf } from '../../domain/delta-sharing/digests.js';
import type { PartitionValues } from '../../domain/delta-sharing/listing.js';
import { named, type DeltaType, type Table } from '../../domain/delta-sharing/table.js';
import { QuaysideError } from '../../domain/failures.js';
import { sqlPath, sqlText } from '../duckdb.js';
import { objectSql, type Value } from './json-sql.js';

/** Rows go through the disk a slice at a time, so that a file of any size needs little of it. */
const SLICE_BYTES = 96_000_000;
/** How long a row is as JSON is known only after the first. */
const FIRST_SLICE = { rows: 100_000, parquetBytes: 8_000_000 };
const READ_BYTES = 2_000_000;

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

/** What says nothing against the file. */
const FAULT_OF_MACHINE = /^(IO|Interrupt|Connection) Error/i;

interface Slice {
  path: string;
  /** The row after its last. */
  end: number;
  bytesPerRow: number;
}

/** One data file of a table, on this machine. Its methods throw `BadData` if it cannot be read. */
export class ParquetFile {
  private first: Promise<Slice> | undefined;

  private constructor(
    private readonly db: DuckDBConnection,
    private readonly path: string,
    private readonly rowCount: number,
    private readonly sql: { source: string; row: string; hash: string },
  ) {}

  /** Scratch files are written beside `path`. */
  static async open(
    db: DuckDBConnection,
    path: string,
    table: Table,
    partition: PartitionValues,
  ): Promise<ParquetFile> {
    const file = sqlPath(path);
    const about = `SELECT num_rows, (SELECT name FROM parquet_schema(${file}) LIMIT 1) FROM parquet_file_metadata(${file})`;
    const [rowCount, root] = (await query(db, about)).getRows()[0]!;
    // Spark has no nanoseconds, and writes some days that DuckDB refuses to read apart from their time.
    const int96 = root === 'spark_schema' ? 'timestamp' : 'struct';
    const source = `read_parquet(${file}, hive_partitioning = false, int96_as = '${int96}')`;

    const constants = table.partitionColumns.map(({ name, type }) => constantSql(partition.get(name) ?? null, type));
    const shape = await query(db, `SELECT ${[...constants, '*'].join(', ')} FROM ${source} LIMIT 0`);
    const names = shape.columnNames().slice(constants.length);
    const stored = names.map((name, index) => ({
      name,
      sql: `c${index}`,
      type: shape.columnType(constants.length + index),
    }));
    const values: Value[] = [
      ...table.partitionColumns.map(({ name }, index) => ({
        name,
        sql: constants[index]!,
        type: shape.columnType(index),
      })),
      ...stored.filter(({ name }) => !named(table.partitionColumns, name)),
    ];
    if (!table.columns.some(({ name }) => named(stored, name)))
      throw new QuaysideError('BadData', "it holds none of the table's columns");
    // DuckDB gives an empty list the hash of a null.
    const hashed = table.columns.map(({ name, type }) => {
      const sql = named(values, name)?.sql ?? 'NULL';
      return typeof type === 'string' ? sql : `to_json(${sql})`;
    });
    return new ParquetFile(db, path, Number(rowCount), {
      source: `${source} AS file(${stored.map(({ sql }) => sql).join(', ')})`,
      row: objectSql(table.columns, values),
      // Twice, so that no sum survives values changing places between rows.
      hash: `hash(hash(${hashed.join(', ')}))`,
    });
  }

  async digest(): Promise<string> {
    const sum = await query(this.db, `SELECT coalesce(sum(${this.sql.hash}), 0) FROM ${this.sql.source}`);
    return digestOf(sum.getRows()[0]![0] as bigint);
  }

  /** Converts the first rows, so that `rows` can begin at once. */
  async prepare(): Promise<Slice> {
    const share = FIRST_SLICE.parquetBytes / (await stat(this.path)).size;
    return (this.first ??= this.convert(0, Math.min(FIRST_SLICE.rows, this.rowCount * share)));
  }

  /** One JSON object a line, in the file's order. The next slice is converted while one is read. */
  async *rows(): AsyncGenerator<Buffer> {
    const first = await this.prepare();
    for (let slice: Slice | undefined = first; slice;) {
      const { path, end, bytesPerRow }: Slice = slice;
      const next: Promise<Slice> | undefined =
        end < this.rowCount ? this.convert(end, SLICE_BYTES / bytesPerRow) : undefined;
      const settled = Promise.allSettled([next]);
      try {
        yield* createReadStream(path, { highWaterMark: READ_BYTES });
        if (slice !== first) await rm(path);
      } finally {
        await settled;
      }
      slice = await next;
    }
  }

  private async convert(start: number, wantedRows: number): Promise<Slice> {
    const count = Math.min(this.rowCount - start, Math.ceil(wantedRows));
    const path = `${this.path}.${start}.ndjson`;
    const rows = `SELECT ${this.sql.row} FROM (FROM ${this.sql.source} LIMIT ${count} OFFSET ${start})`;
    const copied = await query(
      this.db,
      `COPY (${rows}) TO ${sqlText(path)} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')`,
    );
    if (Number(copied.getRows()[0]![0]) !== count)
      throw new QuaysideError('BadData', `it holds fewer rows than the ${this.rowCount} that it declares`);
    return { path, end: start + count, bytesPerRow: (await stat(path)).size / count };
  }
}

/** Hexadecimal, because a partition's value may hold any character. */
function constantSql(value: string | null, type: DeltaType): string {
  const bytes = value === null ? 'CAST(NULL AS BLOB)' : `from_hex('${Buffer.from(value).toString('hex')}')`;
  if (type === 'binary' || typeof type !== 'string') return bytes;
  return `CAST(decode(${bytes}) AS ${type.startsWith('decimal(') ? type : (SQL_TYPES[type] ?? 'VARCHAR')})`;
}

async function query(db: DuckDBConnection, sql: string) {
  try {
    return await db.runAndReadAll(sql);
  } catch (error) {
    const message = error instanceof Error ? error.message : String(error);
    if (FAULT_OF_MACHINE.test(message)) throw error;
    throw new QuaysideError(
      'BadData',
      message
        .split('\n')[0]!
        .replace(/ ?(['"])[^'"]*\.parquet\1/g, '')
        .slice(0, 300),
    );
  }
}
