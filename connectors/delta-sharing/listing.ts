import type { PartitionValues, Table } from '../../formats/parquet/table.js';

/** What is asked of a table. Empty: its files now. */
export interface Query {
  version?: number;
  startingVersion?: number;
  endingVersion?: number;
  jsonPredicateHints?: string;
}

export interface SharedFile {
  id: string;
  /** As good as a password until it expires: never stored, logged or shown. */
  url: string;
  size: number;
  partitionValues: PartitionValues;
  /** As it was when the file was added. */
  table: Table;
}

/** The answer to a query: all its pages. */
export interface Listing {
  query: Query;
  version: number | undefined;
  table: Table;
  /** For changes, those that were added, oldest first. */
  files: SharedFile[];
}

/** Of one listing. Each is remembered in the bucket, and in memory during a poll. */
export const MAX_FILES = 200_000;

/** Such as `country=IT/day=2027-01-01`. */
export const partitionOf = ({ partitionValues }: SharedFile): string =>
  [...partitionValues]
    .map(([name, value]) => `${name}=${(value ?? '').replace(/[%/]/g, encodeURIComponent)}`)
    .join('/');
