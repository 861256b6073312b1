import { createReadStream } from 'node:fs';
import { rm, stat } from 'node:fs/promises';
import type { DuckDBConnection } from '@duckdb/node-api';
import { QuaysideError } from '../../domain/failures.js';
import { LF } from '../ascii.js';
import { sqlText } from '../duckdb.js';
import { query } from './query.js';
import type { RowsSql } from './rows-sql.js';

const SLICE_BYTES = 96_000_000;
const READ_BYTES = 2_000_000;

interface Slice {
  path: string;
  /** The row after its last. */
  end: number;
  bytesPerRow: number;
}

/** Rows as JSON lines. They go through the disk a slice at a time, so that a file of any size needs little of it. */
export class JsonSlices {
  private converting: Promise<Slice> | undefined;

  constructor(
    private readonly db: DuckDBConnection,
    private readonly sql: RowsSql,
    /** What the slices' paths begin with. */
    private readonly stem: string,
    private readonly rowCount: number,
    private readonly firstRows: number,
  ) {}

  first(): Promise<Slice> {
    return (this.converting ??= this.convert(0, this.firstRows));
  }

  /** The next slice is converted while one is read. */
  async *all(): AsyncGenerator<Buffer> {
    const first = await this.first();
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

  /** Cuts the first slice into parts of so many rows, and gives the byte after each. */
  async endsOf(counts: number[]): Promise<number[]> {
    const lineEnds: number[] = [];
    let position = 0;
    for await (const bytes of this.part(0, Infinity)) {
      for (let at = 0; (at = bytes.indexOf(LF, at) + 1) > 0;) lineEnds.push(position + at);
      position += bytes.length;
    }
    let rows = 0;
    return counts.map((count) => lineEnds[(rows += count) - 1] ?? 0);
  }

  /** A range of bytes from the first slice. */
  async *part(start: number, end: number): AsyncGenerator<Buffer> {
    if (start < end)
      yield* createReadStream((await this.first()).path, { start, end: end - 1, highWaterMark: READ_BYTES });
  }

  private async convert(start: number, wantedRows: number): Promise<Slice> {
    const count = Math.min(this.rowCount - start, Math.ceil(wantedRows));
    const path = `${this.stem}.${start}.ndjson`;
    const rows = `SELECT ${this.sql.json} FROM (FROM ${this.sql.source} LIMIT ${count} OFFSET ${start})`;
    const copied = await query(
      this.db,
      `COPY (${rows}) TO ${sqlText(path)} (FORMAT csv, HEADER false, QUOTE '', ESCAPE '')`,
    );
    if (Number(copied.getRows()[0]![0]) !== count)
      throw new QuaysideError('BadData', `it holds fewer rows than the ${this.rowCount} that it declares`);
    return { path, end: start + count, bytesPerRow: (await stat(path)).size / count };
  }
}
