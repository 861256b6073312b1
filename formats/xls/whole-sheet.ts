import { LIMITS, unreadable } from '../limits.js';
import type { Literal } from '../values/value.js';
import type { Merge } from '../xlsx/merged-cells.js';

export interface WorkbookRequest {
  kind: 'xls' | 'ods' | 'Excel 2003 XML' | 'HTML table';
  /** For `ods`, the archive's `content.xml`. */
  path: string;
  encoding: string | undefined;
  hasNamedColumns: boolean;
}

/** A sheet as plain data, which the converter prints as JSON. */
export interface WholeSheet {
  name: string;
  isVisible: boolean;
  rows: { line: number; cells: (string | Literal | null)[]; uncalculated?: number[] }[];
  merges: Merge[];
}

export const hasPassword = (): Error =>
  unreadable('the workbook has a password. Ask the partner to send it without one, or with PGP.');

export const beyondLimit = (cause: string): Error =>
  unreadable(`${cause}, which is the limit for this kind of workbook. Ask the partner to save it as XLSX or CSV.`);

export const tooManyCells = (): Error => beyondLimit(`its cells hold more than ${LIMITS.workbookCharacters / 1e6} MB`);
