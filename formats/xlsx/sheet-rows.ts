import { LIMITS, tooManyColumns } from '../limits.js';
import { TextRow, type RowSource } from '../table/row.js';
import type { Literal } from '../values/value.js';
import { numericCell } from './number-styles.js';
import { damaged, withTags, type TagScanner } from './tag-scanner.js';
import { richText, unescapeText, type Workbook } from './workbook.js';

/** A cell as the sheet stores it. */
interface Cell {
  type: string;
  style: string | undefined;
  stored: string;
  hasFormula: boolean;
}

export class SheetRow extends TextRow {
  takeCell(column: number, source: SheetRow): void {
    this.cells[column] = source.cells[column];
    if (source.uncalculated?.includes(column)) (this.uncalculated ??= []).push(column);
  }
}

/** Streams the rows of the sheet whose XML is at `path`. */
export function sheetRows(path: string, workbook: Workbook): RowSource<SheetRow> {
  let hasResults: boolean | undefined;
  // Some programs store 0 for every formula, and leave the calculation to whoever opens the workbook.
  const isUncalculated = ({ type, stored }: Cell) =>
    stored === ''
      ? type !== 'str'
      : stored === '0' && workbook.asksCalculation && !(hasResults ??= withTags(path, hasAnyResult));
  return (onRow) =>
    withTags(path, (tags) => {
      for (let line = 0; tags.next();) {
        if (tags.name !== 'row') continue;
        line = Number(tags.attribute('r')) || line + 1;
        if (!onRow(readRow(tags, line, workbook, isUncalculated))) return;
      }
    });
}

function hasAnyResult(tags: TagScanner): boolean {
  while (tags.next()) {
    if (tags.name !== 'c') continue;
    const { hasFormula, stored } = readCell(tags);
    if (hasFormula && stored !== '' && stored !== '0') return true;
  }
  return false;
}

/** From a row's opening tag to its closing one. */
function readRow(
  tags: TagScanner,
  line: number,
  workbook: Workbook,
  isUncalculated: (formula: Cell) => boolean,
): SheetRow {
  const cells: (string | Literal | undefined)[] = [];
  let uncalculated: number[] | undefined;
  for (let column = -1; tags.next() && tags.name !== 'row';) {
    if (tags.name !== 'c') continue;
    const reference = tags.attribute('r');
    column = reference ? columnOf(reference) : column + 1;
    if (column < 0) throw damaged(`a cell in row ${line} has no column`);
    if (column >= LIMITS.columns) throw tooManyColumns(line);
    const cell = readCell(tags);
    if (cell.hasFormula && isUncalculated(cell)) (uncalculated ??= []).push(column);
    const value = valueOf(cell, workbook);
    if (value !== '') cells[column] = value;
  }
  return new SheetRow(line, cells, undefined, uncalculated);
}

function readCell(tags: TagScanner): Cell {
  const type = tags.attribute('t') ?? 'n';
  const style = tags.attribute('s');
  let stored = '';
  let hasFormula = false;
  while (tags.next() && tags.name !== 'c') {
    if (tags.name === 'v' && !tags.isOpening && type !== 'inlineStr') stored += tags.text();
    else if (tags.name === 'is') stored += richText(tags);
    else if (tags.name === 'f') hasFormula = true;
  }
  return { type, style, stored, hasFormula };
}

function valueOf({ type, style, stored }: Cell, { sharedTexts, styles, is1904 }: Workbook): string | Literal {
  if (stored === '') return '';
  if (type === 'n') return numericCell(stored, styles[Number(style ?? 0)] ?? 'plain', is1904);
  if (type === 'b') return String(stored === '1' || stored === 'true');
  if (type === 'd') return stored.replace(/T00:00:00(\.0+)?Z?$/, '');
  const text = type === 's' ? sharedTexts[Number(stored)] : unescapeText(stored);
  if (text === undefined) throw damaged('a cell refers to a shared string that is missing');
  return text;
}

/** From 0, for a reference such as `AB12`. */
export function columnOf(reference: string): number {
  let column = 0;
  for (let index = 0; reference.charCodeAt(index) >= 0x41; index++)
    column = column * 26 + (reference.charCodeAt(index) & 31);
  return column - 1;
}
