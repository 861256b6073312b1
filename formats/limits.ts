import { QuaysideError } from '../domain/failures.js';

export const LIMITS = {
  recordBytes: 16_000_000,
  keyLength: 2_000,
  columns: 16_384,
  nesting: 64,
  /** Distinct element paths in an XML file, or names in a JSON file, that are remembered. */
  names: 100_000,
  /** A compressed file may always inflate to this, and beyond it to `inflationRatio` times its size. */
  inflatedBytes: 100_000_000,
  inflationRatio: 200,
  archiveEntries: 10_000,
  mergedCells: 1_000_000,
  /** A workbook's shared texts are held in memory. */
  sharedTextBytes: 500_000_000,
  /** The time that a user's pattern may take over one file: this much, and more for each MB of text. */
  patternMs: 10_000,
  patternMsPerMb: 200,
  /** A Parquet file's rows may always take this as JSON, and beyond it `parquetJsonRatio` times the file's size. */
  parquetJsonBytes: 1_000_000_000,
  parquetJsonRatio: 2_000,
  /** Workbooks other than XLSX are read whole. Markup takes more bytes for a cell than `.xls` does. */
  xlsBytes: 30_000_000,
  markupWorkbookBytes: 100_000_000,
  workbookCharacters: 200_000_000,
  workbookMs: 300_000,
  converterMb: 1_000,
};

/** The file as a whole cannot be read. Whoever reports it puts the file's name in front. */
export const unreadable = (cause: string, line?: number): QuaysideError =>
  new QuaysideError('BadData', line === undefined ? cause : `line ${line}: ${cause}`);

export const tooDeep = (line: number): QuaysideError =>
  unreadable(`nested more than ${LIMITS.nesting} levels deep, which is the limit.`, line);

export const tooManyColumns = (line: number): QuaysideError =>
  unreadable(`more than ${LIMITS.columns} columns, which is the limit.`, line);

export const tooLong = (line: number, hint = ''): QuaysideError =>
  unreadable(`a record is longer than ${LIMITS.recordBytes / 1e6} MB, which is the limit.${hint}`, line);
