import type { Piece } from './gzip-pieces.js';
import type { Column, Layout, Stamp, Totals } from './row-format.js';
import type { RowWriter } from './row-writer.js';

/** Whole rows, which go into one file together. */
export interface Block extends Totals {
  pieces: Piece[];
  /** A row too long to stand under the common header has a file of its own, with only these columns. */
  ownColumns?: Column[];
}

/** One file, while it is filled. */
export interface PartFile {
  /** The most that the file takes beside the rows of one block, as their writer counts them. */
  readonly mostFrameBytes: number;
  /** The size that the file would have. It is infinite if the block would pass another limit of the format. */
  sizeWith(block: Block): number;
  add(block: Block): void;
  finish(): Uint8Array[];
}

/** What differs between the values of `extension`. */
export interface FileKind {
  Writer: new (layout: Layout, json: Buffer, out: Buffer) => RowWriter;
  /** `names` is the row of the columns' names, or empty. */
  open(layout: Layout, names: Buffer, stamp: Stamp): PartFile;
  hasHeader(layout: Layout): boolean;
}
