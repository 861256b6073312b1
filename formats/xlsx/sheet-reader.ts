import { foldName, quoted, quotedList } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { findHeader, holds, sampleOf, type SampleRow } from '../table/find-header.js';
import type { RowSource } from '../table/row.js';
import { tableReader } from '../table/table-reader.js';
import { withMergedCells, type Merge } from './merged-cells.js';
import type { SheetRow } from './sheet-rows.js';

/** A sheet of any kind of workbook. */
export interface Sheet {
  name: string;
  isVisible: boolean;
  open(): Promise<SheetCells> | SheetCells;
}

export interface SheetCells {
  rows: RowSource<SheetRow>;
  /** Those that span several rows. */
  merges(): Merge[];
}

interface OpenSheet extends SheetCells {
  name: string;
  sample: SampleRow[];
}

export async function sheetReader(sheets: Sheet[], reading: Reading): Promise<Reader> {
  const sheet = await chooseSheet(sheets, reading);
  const { name, rows, sample } = sheet;
  reading.detected.sheet = quoted(name);
  if (sample.length === 0) throw unreadable(`its sheet ${quoted(name)} is empty.`);
  // A sheet leaves out the empty cells at a row's end, and a header is told by comparing rows of one width.
  const width = Math.max(...sample.map(({ cells }) => cells.length));
  for (const { cells } of sample) while (cells.length < width) cells.push('');
  const header = findHeader(sample, reading);
  return tableReader(withMergedCells(rows, sheet.merges(), header.line), header, reading, { hasFixedWidth: false });
}

/** The sheet that `sheet` names; or else the first visible one that has the feed's columns, and is not notes. */
async function chooseSheet(sheets: Sheet[], reading: Reading): Promise<OpenSheet> {
  const { sheet: wanted, header_row: headerRow } = reading.settings;
  const named =
    wanted && (sheets.find(({ name }) => foldName(name) === foldName(wanted)) ?? sheets[Number(wanted) - 1]);
  if (wanted && !named)
    throw unreadable(
      `it has no sheet ${quoted(wanted)}, only ${quotedList(sheets.map(({ name }) => name))}. Check \`sheet\`.`,
    );
  const candidates = named ? [named] : sheets.filter(({ isVisible }) => isVisible);
  if (candidates.length > 1) reading.detected['visible sheets'] = quotedList(candidates.map(({ name }) => name));

  let fallback: OpenSheet | undefined;
  for (const candidate of candidates) {
    const cells = await candidate.open();
    const sheet = { ...cells, name: candidate.name, sample: sampleOf(cells.rows, headerRow) };
    if (isTable(sheet.sample, reading.wantedNames)) return sheet;
    if (!fallback?.sample.length && (!fallback || sheet.sample.length > 0)) fallback = sheet;
  }
  if (fallback) return fallback;
  throw unreadable('it has no visible sheet. Name one with `sheet`.');
}

function isTable(sample: SampleRow[], wantedNames: string[]): boolean {
  if (wantedNames.length > 0) return sample.some(({ cells }) => holds(cells, wantedNames));
  return sample.some(({ cells, filled }) => filled.length > 1 || !cells.join('').trim().includes(' '));
}
