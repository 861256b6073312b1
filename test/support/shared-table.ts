import { randomBytes, randomUUID } from 'node:crypto';
import { statSync } from 'node:fs';
import { join } from 'node:path';
import { sqlText, withDuckDb } from '../../formats/duckdb.js';
import type { DeltaType } from '../../formats/parquet/table.js';
import { scratchFolder } from './scratch.js';

export interface DataFile {
  id: string;
  path: string;
  size: number;
  partitionValues: Record<string, string>;
}

export interface Commit {
  add: DataFile[];
  remove: DataFile[];
  /** False for a compaction. */
  dataChange: boolean;
  /** Where they change. */
  columns?: Record<string, DeltaType>;
}

const folder = scratchFolder('parquet');

export const dataFile = (path: string, partitionValues = {}, id = randomBytes(16).toString('hex')): DataFile => ({
  id,
  path,
  size: statSync(path).size,
  partitionValues,
});

/** For each of `selects`, the path of a parquet file that holds its result. */
export const writeParquet = (selects: string[]): Promise<string[]> =>
  withDuckDb({ folder }, async (db) => {
    const paths = selects.map(() => join(folder, `${randomUUID()}.parquet`));
    for (const [place, path] of paths.entries()) await db.run(`COPY (${selects[place]}) TO ${sqlText(path)}`);
    return paths;
  });

export async function parquetOf(select: string, partitionValues = {}, id?: string): Promise<DataFile> {
  const [path] = await writeParquet([select]);
  return dataFile(path!, partitionValues, id);
}

export const structOf = (columns: Record<string, DeltaType>) => ({
  type: 'struct' as const,
  fields: Object.entries(columns).map(([name, type]) => ({ name, type, nullable: true, metadata: {} })),
});

/** A Delta table's log, for the sharing server. Version 0 has no files. */
export class SharedTable {
  readonly id = randomUUID();
  readonly commits: Commit[];
  historyShared = true;
  /** Added to the `metaData` line. */
  metadata: Record<string, unknown> = {};
  /** Replaces the `protocol` line. */
  protocol: object = { minReaderVersion: 1 };

  constructor(
    columns: Record<string, DeltaType>,
    readonly partitionColumns: string[] = [],
  ) {
    this.commits = [{ add: [], remove: [], dataChange: true, columns }];
  }

  get version(): number {
    return this.commits.length - 1;
  }

  commit({ add = [], remove = [], dataChange = true, columns }: Partial<Commit>): this {
    this.commits.push({ add, remove, dataChange, columns });
    return this;
  }

  append(...add: DataFile[]): this {
    return this.commit({ add });
  }

  compact(remove: DataFile[], ...add: DataFile[]): this {
    return this.commit({ add, remove, dataChange: false });
  }

  filesAt(version: number): DataFile[] {
    const files = new Set<DataFile>();
    for (const { add, remove } of this.commits.slice(0, version + 1)) {
      for (const file of remove) files.delete(file);
      for (const file of add) files.add(file);
    }
    return [...files];
  }

  metadataAt(version: number): object {
    const { columns = {} } = this.commits.slice(0, version + 1).findLast((commit) => commit.columns)!;
    const { id, partitionColumns } = this;
    const schemaString = JSON.stringify(structOf(columns));
    return { id, format: { provider: 'parquet' }, schemaString, partitionColumns, ...this.metadata };
  }
}
