import { LIMITS, unreadable } from '../limits.js';
import { TextRow, type RowSource } from '../table/row.js';
import type { Literal } from '../value.js';
import { numericCell } from './number-styles.js';
import { damaged, withTags, type TagScanner } from './tag-scanner.js';
import { richText, unescapeText, type Workbook } from './workbook.js';

/** Streams the rows of the sheet whose XML is at `path`. */
export const sheetRows =
  (path: string, workbook: Workbook): RowSource =>
  (onRow) =>
    withTags(path, (tags) => {
      for (let line = 0; tags.next();) {
        if (tags.name !== 'row') continue;
        line = Number(tags.attribute('r')) || line + 1;
        if (!onRow(readRow(tags, line, workbook))) return;
      }
    });

/** From a row's opening tag to its closing one. */
function readRow(tags: TagScanner, line: number, workbook: Workbook): TextRow {
  const cells: (string | Literal | undefined)[] = [];
  let problem: string | undefined;
  for (let column = -1; tags.next() && tags.name !== 'row';) {
    if (tags.name !== 'c') continue;
    const reference = tags.attribute('r');
    column = reference ? columnOf(reference) : column + 1;
    if (column < 0) throw damaged(`a cell in row ${line} has no column`);
    if (column >= LIMITS.columns) throw unreadable(`more than ${LIMITS.columns} columns, which is the limit.`, line);
    const value = readCell(tags, workbook);
    if (value === undefined)
      problem = `the formula in column ${column + 1} has no stored result. Have the workbook opened and saved`;
    else if (value !== '') cells[column] = value;
  }
  return new TextRow(line, cells, problem);
}

/** Gives nothing for a formula that was never worked out. */
function readCell(tags: TagScanner, { sharedTexts, styles, is1904 }: Workbook): string | Literal | undefined {
  const type = tags.attribute('t') ?? 'n';
  const style = tags.attribute('s');
  let stored = '';
  let hasFormula = false;
  while (tags.next() && tags.name !== 'c') {
    if (tags.name === 'v' && !tags.isOpening && type !== 'inlineStr') stored += tags.text();
    else if (tags.name === 'is') stored += richText(tags);
    else if (tags.name === 'f') hasFormula = true;
  }
  if (stored === '') return hasFormula && type !== 'str' ? undefined : '';
  if (type === 'n') return numericCell(stored, styles[Number(style ?? 0)] ?? 'plain', is1904);
  if (type === 'b') return String(stored === '1' || stored === 'true');
  if (type === 'd') return stored.replace(/T00:00:00(\.0+)?Z?$/, '');
  const text = type === 's' ? sharedTexts[Number(stored)] : unescapeText(stored);
  if (text === undefined) throw damaged('a cell refers to a text that it lacks');
  return text;
}

/** From 0, for a reference such as `AB12`. */
function columnOf(reference: string): number {
  let column = 0;
  for (let index = 0; reference.charCodeAt(index) >= 0x41; index++)
    column = column * 26 + (reference.charCodeAt(index) & 31);
  return column - 1;
}
