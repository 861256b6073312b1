import { LIMITS, unreadable } from '../limits.js';
import { TextRow, type RowSource } from '../table/row.js';
import { textChunks } from '../utf8-chunks.js';
import type { Literal } from '../value.js';
import { localName, parseXml } from '../xml-events.js';
import { numericCell } from './number-styles.js';
import { unescapeText, type Workbook } from './workbook.js';

/** Streams the rows of the sheet whose XML is at `path`. */
export const sheetRows =
  (path: string, { sharedTexts, styles, is1904 }: Workbook): RowSource =>
  (onRow) => {
    let cells: (string | Literal | undefined)[] = [];
    let attributes: Record<string, string> = {};
    let problem: string | undefined;
    let stored = '';
    let [line, column] = [0, -1];
    let [isInValue, isPhonetic, hasFormula, isDone] = [false, false, false, false];

    function cellValue(): string | Literal {
      const { t: type = 'n', s: style } = attributes;
      if (hasFormula && stored === '' && type !== 'str')
        problem = `the formula in column ${column + 1} has no stored result. Have the workbook opened and saved`;
      if (stored === '') return '';
      if (type === 'n') return numericCell(stored, styles[Number(style ?? 0)] ?? 'plain', is1904);
      if (type === 'b') return String(stored === '1' || stored === 'true');
      if (type === 'd') return stored.replace(/T00:00:00(\.0+)?Z?$/, '');
      const text = type === 's' ? sharedTexts[Number(stored)] : unescapeText(stored);
      if (text === undefined) throw unreadable('the workbook is damaged: a cell refers to a text that it lacks.', line);
      return text;
    }

    parseXml(textChunks(path), {
      open(qualified, given) {
        const name = localName(qualified);
        if (name === 'c') {
          attributes = given;
          column = given.r ? columnOf(given.r) : column + 1;
          if (column >= LIMITS.columns)
            throw unreadable(`more than ${LIMITS.columns} columns, which is the limit.`, line);
          stored = '';
          hasFormula = false;
        } else if (name === 'v' || name === 't') isInValue = name === 'v' ? attributes.t !== 'inlineStr' : !isPhonetic;
        else if (name === 'row') [line, column, cells, problem] = [Number(given.r) || line + 1, -1, [], undefined];
        else if (name === 'f') hasFormula = true;
        else if (name === 'rPh') isPhonetic = true;
      },
      text(text) {
        if (isInValue) stored += text;
      },
      close(qualified) {
        const name = localName(qualified);
        isInValue = false;
        if (name === 'c') {
          const value = cellValue();
          if (value !== '') cells[column] = value;
        } else if (name === 'row') isDone ||= !onRow(new TextRow(line, cells, problem));
        else if (name === 'rPh') isPhonetic = false;
      },
      isDone: () => isDone,
    });
  };

/** From 0, for a reference such as `AB12`. */
function columnOf(reference: string): number {
  let column = 0;
  for (let index = 0; reference.charCodeAt(index) >= 0x41; index++)
    column = column * 26 + (reference.charCodeAt(index) & 31);
  return column - 1;
}
