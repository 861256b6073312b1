import type { ByteWriter } from '../records/byte-writer.js';
import type { Cells } from '../records/record-writer.js';
import { Literal, type Chars } from '../values/value.js';

export interface CellError {
  /** Absent if any cell may be at fault, the key's too. */
  cell?: number;
  /** With `cell`, the rest of a sentence that starts with the column's name. */
  cause: string;
}

/** One row of a table. It is valid only during the call that it is passed to. A cell past its end is empty. */
export interface Row extends Cells {
  readonly line: number;
  readonly count: number;
  readonly hasLineEnd: boolean;
  /** Why none of its cells can be trusted. */
  readonly problem?: CellError;
  /** The cells that hold a formula with no result. */
  readonly uncalculated?: number[];
  text(index: number): string;
  /** A `Literal` where the file itself says that the cell is a number. */
  value(index: number): string | Literal;
  /** The cell as the file has it, without making a string. It is valid until the next call. */
  chars?(index: number): Chars;
  /** In characters or bytes. */
  size(index: number): number;
  /** The code of the cell's first character, which is exact for ASCII. */
  initial(index: number): number;
  isBlank(index: number): boolean;
}

/** Calls `onRow` for each row until that returns `false`. */
export type RowSource<Each extends Row = Row> = (onRow: (row: Each) => boolean) => void;

export const textsOf = (row: Row): string[] => Array.from({ length: row.count }, (_, index) => row.text(index));

export function isBlankFrom(row: Row, start: number): boolean {
  for (let index = start; index < row.count; index++) if (!row.isBlank(index)) return false;
  return true;
}

export const isBlankRow = (row: Row): boolean => !row.problem && isBlankFrom(row, 0);

export class TextRow implements Row {
  readonly hasLineEnd = true;

  constructor(
    readonly line: number,
    protected readonly cells: (string | Literal | undefined)[],
    readonly problem?: CellError,
    public uncalculated?: number[],
  ) {}

  static copyOf(row: Row): TextRow {
    const cells = Array.from({ length: row.count }, (_, index) => row.value(index));
    return new TextRow(row.line, cells, row.problem, row.uncalculated);
  }

  get count(): number {
    return this.cells.length;
  }

  text(index: number): string {
    const value = this.value(index);
    return value instanceof Literal ? value.text : value;
  }

  value(index: number): string | Literal {
    return this.cells[index] ?? '';
  }

  size(index: number): number {
    return this.text(index).length;
  }

  initial(index: number): number {
    return this.text(index).charCodeAt(0);
  }

  isBlank(index: number): boolean {
    return this.text(index).trim() === '';
  }

  writeCell(index: number, out: ByteWriter): void {
    out.escaped(this.text(index));
  }
}
