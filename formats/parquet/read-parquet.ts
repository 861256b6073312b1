import type { DuckDBConnection } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';
import { groupBy, inLots } from '../../domain/grouping.js';
import { digestOf } from './digests.js';
import { JsonSlices } from './json-slices.js';
import { query } from './query.js';
import { pathsSql, rowsSql, type LocalFile } from './rows-sql.js';

/** A file that is being read. Its methods throw `BadData`, for a fault in it or in a file that was opened with it. */
interface ParquetFile {
  digest(): Promise<string>;
  /** Converts the first rows, so that `rows` can begin at once. */
  prepare(): Promise<unknown>;
  /** One JSON object a line, in the file's order. */
  rows(): AsyncIterable<Buffer>;
}

interface Footer {
  file: LocalFile;
  declaredRows: number;
  root: string;
  /** Equal for files of one parquet schema. */
  schema: string;
}

/** How long a row is as JSON is known only after the first. */
const FIRST_SLICE = { rows: 100_000, parquetBytes: 8_000_000 };

/** Small files that are alike are read by one statement: planning it costs DuckDB far more than their rows do. */
export async function readParquet(db: DuckDBConnection, files: LocalFile[]): Promise<ParquetFile[]> {
  if (files.length === 0) return [];
  const tables = [...new Set(files.map(({ table }) => table))];
  const kindOf = ({ file, schema }: Footer) => `${tables.indexOf(file.table)} ${schema}`;
  const opened = new Map<LocalFile, ParquetFile>();
  for (const alike of groupBy(await footersOf(db, files), kindOf)) {
    for (const group of inLots(alike, 1, ({ file, declaredRows }) => firstSlicesIn(declaredRows, file.size)))
      (await openGroup(db, group)).forEach((open, index) => opened.set(group[index]!.file, open));
  }
  return files.map((file) => opened.get(file)!);
}

const firstSlicesIn = (rows: number, bytes: number): number =>
  Math.max(rows / FIRST_SLICE.rows, bytes / FIRST_SLICE.parquetBytes);

async function footersOf(db: DuckDBConnection, files: LocalFile[]): Promise<Footer[]> {
  const footers = await query(
    db,
    `SELECT file_name, num_rows, root, schema FROM parquet_file_metadata(${pathsSql(files)}) JOIN (
       SELECT file_name, arg_min(name, column_id) AS root, md5(string_agg(node, ',' ORDER BY column_id)) AS schema
       FROM (SELECT file_name, name, column_id, to_json(row(*COLUMNS(* EXCLUDE file_name))) AS node FROM parquet_schema(${pathsSql(files)}))
       GROUP BY file_name
     ) USING (file_name)`,
  );
  const byPath = new Map(footers.getRows().map(([path, ...facts]) => [path, facts]));
  return files.map((file) => {
    const [rows, root, schema] = byPath.get(file.path) as [bigint, string, string];
    return { file, declaredRows: Number(rows), root, schema };
  });
}

async function openGroup(db: DuckDBConnection, footers: Footer[]): Promise<ParquetFile[]> {
  const files = footers.map(({ file }) => file);
  const sql = await rowsSql(db, files, footers[0]!.root);
  async function forEachFile(total: string): Promise<bigint[]> {
    const totals = await query(db, `SELECT file_index::INTEGER, ${total} FROM ${sql.source} GROUP BY 1`);
    const byIndex = new Map(totals.getRows() as [number, bigint][]);
    return files.map((_, index) => byIndex.get(index) ?? 0n);
  }

  // Some writers leave the footer's count at 0.
  const counts = (await forEachFile('count(*)')).map(Number);
  const short = footers.find(({ declaredRows }, index) => counts[index]! < declaredRows);
  if (short) throw new QuaysideError('BadData', `it holds fewer rows than the ${short.declaredRows} that it declares`);

  const rows = counts.reduce((sum, count) => sum + count);
  if (files.length > 1 && rows > FIRST_SLICE.rows) {
    const alone: ParquetFile[] = [];
    for (const footer of footers) alone.push(...(await openGroup(db, [footer])));
    return alone;
  }
  const firstRows = files.length > 1 ? rows : rows / Math.max(1, firstSlicesIn(rows, files[0]!.size));
  const slices = new JsonSlices(db, sql, files[0]!.path, rows, firstRows);
  let sums: Promise<bigint[]> | undefined;
  let ends: Promise<number[]> | undefined;
  return files.map((_, index) => ({
    digest: async () => digestOf((await (sums ??= forEachFile(`sum(${sql.hash})`)))[index]!),
    prepare: () => slices.first(),
    async *rows() {
      if (files.length === 1) return yield* slices.all();
      const { [index - 1]: start = 0, [index]: end = 0 } = await (ends ??= slices.endsOf(counts));
      yield* slices.part(start, end);
    },
  }));
}
