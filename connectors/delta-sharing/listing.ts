import type { PartitionValues, Table } from '../../formats/parquet/table.js';

/** A query for a table's files. An empty query lists the current files. */
export interface Query {
  version?: number;
  startingVersion?: number;
  endingVersion?: number;
  jsonPredicateHints?: string;
}

export interface SharedFile {
  id: string;
  /** A presigned URL. It is a secret until it expires, so it is never stored, logged or shown. */
  url: string;
  size: number;
  partitionValues: PartitionValues;
  /** The table's schema at the version that added this file. */
  table: Table;
}

/** The answer to a query: all its pages. */
export interface Listing {
  query: Query;
  version: number | undefined;
  table: Table;
  /** For a query of changes, the files that were added, oldest first. */
  files: SharedFile[];
}

/** The most files in one listing. Each is recorded in the bucket, and held in memory during a poll. */
export const MAX_FILES = 200_000;

/** Such as `country=IT/day=2027-01-01`. */
export const partitionOf = ({ partitionValues }: SharedFile): string =>
  [...partitionValues]
    .map(([name, value]) => `${name}=${(value ?? '').replace(/[%/]/g, encodeURIComponent)}`)
    .join('/');
