import { fileStart } from '../file-chunks.js';
import { LIMITS, tooManyColumns, unreadable } from '../limits.js';
import { textChunks } from '../text-chunks.js';
import { parseXml } from '../tree/xml-events.js';
import type { Literal } from '../values/value.js';
import { numericCell } from '../xlsx/number-styles.js';
import { hasPassword, tooManyCells, type WholeSheet, type WorkbookRequest } from './whole-sheet.js';

/**
 * The sheets in the `content.xml` of an OpenDocument file. SheetJS reads that too, but it loses leading zeros, spaces at
 * the end of a text and fractions of seconds, makes dates of durations, and takes hidden sheets for visible.
 */

type Attributes = Record<string, string>;

const LAST_ROW = 2 ** 24;
const DURATION = /^(-?)P(?:(\d+)D)?T?(?:(\d+)H)?(?:(\d+)M)?(?:([\d.]+)S)?$/;
const SPACES: Attributes = { 'text:s': ' ', 'text:tab': '\t', 'text:line-break': '\n' };
/** Comments, pictures and charts have texts and tables of their own. */
const NOT_CELLS = /^(office:annotation|draw:|table:(shapes|dde-links|tracked-changes)$)/;

export function sheetsOf({ path }: WorkbookRequest): WholeSheet[] {
  if (!/^\s*<(\?xml|office:)/.test(fileStart(path).toString())) throw hasPassword();
  const sheets = new OdsSheets();
  parseXml(textChunks(path), sheets);
  if (!sheets.isSpreadsheet) throw unreadable('it is an OpenDocument file, but not a spreadsheet.');
  return sheets.all;
}

class OdsSheets {
  readonly all: WholeSheet[] = [];
  isSpreadsheet = false;
  private readonly hiddenStyles = new Set<string | undefined>();
  private style: string | undefined;
  private skippedDepth = 0;
  private row: WholeSheet['rows'][number] = { line: 1, cells: [] };
  private rowRepeats = 0;
  private column = 0;
  private cell: Attributes = {};
  private paragraphs: string[] = [];
  private isInParagraph = false;

  open(name: string, attributes: Attributes): void {
    if (this.skippedDepth > 0 || NOT_CELLS.test(name)) this.skippedDepth++;
    else if (name === 'office:spreadsheet') this.isSpreadsheet = true;
    else if (name === 'style:style') this.style = attributes['style:name'];
    else if (attributes['table:display'] === 'false' && name === 'style:table-properties')
      this.hiddenStyles.add(this.style);
    else if (name === 'table:table') this.startSheet(attributes);
    else if (name === 'table:table-row') this.startRow(countIn(attributes['table:number-rows-repeated']));
    else if (name.endsWith('table-cell')) [this.cell, this.paragraphs] = [attributes, []];
    else if (name === 'text:p') this.startParagraph();
    else if (Object.hasOwn(SPACES, name))
      this.text(SPACES[name]!.repeat(Math.min(countIn(attributes['text:c']), LIMITS.recordBytes)));
  }

  text(text: string): void {
    if (this.isInParagraph && this.skippedDepth === 0) this.paragraphs[this.paragraphs.length - 1] += text;
  }

  close(name: string): void {
    if (this.skippedDepth > 0) this.skippedDepth--;
    else if (name === 'text:p') this.isInParagraph = false;
    else if (name.endsWith('table-cell')) this.endCell();
    else if (name === 'table:table-row') this.endRow();
  }

  private startSheet(attributes: Attributes): void {
    const isVisible = !this.hiddenStyles.has(attributes['table:style-name']);
    this.all.push({ name: attributes['table:name'] ?? '', isVisible, rows: [], merges: [] });
    [this.row, this.rowRepeats] = [{ line: 1, cells: [] }, 0];
  }

  private startRow(repeats: number): void {
    this.row = { line: this.row.line + this.rowRepeats, cells: [] };
    [this.rowRepeats, this.column] = [repeats, 0];
  }

  private startParagraph(): void {
    this.paragraphs.push('');
    this.isInParagraph = true;
  }

  /** Empty rows and cells repeat to the sheet's very end. */
  private endRow(): void {
    const { row, rowRepeats } = this;
    if (row.cells.length === 0 && !row.uncalculated) return;
    if (row.line + rowRepeats > LAST_ROW || row.cells.length * rowRepeats > LIMITS.workbookCharacters / 4)
      throw tooManyCells();
    for (let repeat = 0; repeat < rowRepeats; repeat++) this.all.at(-1)?.rows.push({ ...row, line: row.line + repeat });
  }

  private endCell(): void {
    const { cell, row, column } = this;
    this.column += countIn(cell['table:number-columns-repeated']);
    const height = countIn(cell['table:number-rows-spanned']);
    if (height > 1) this.all.at(-1)?.merges.push({ column, firstLine: row.line, lastLine: row.line + height - 1 });
    const value = valueOf(cell, this.paragraphs.join('\n'));
    const isUncalculated = 'table:formula' in cell && !('office:value-type' in cell) && this.paragraphs.length === 0;
    if (value === '' && !isUncalculated) return;
    if (this.column > LIMITS.columns) throw tooManyColumns(row.line);
    for (let each = column; each < this.column; each++) {
      row.cells[each] = value;
      if (isUncalculated) (row.uncalculated ??= []).push(each);
    }
  }
}

const countIn = (attribute: string | undefined): number => Math.max(1, Math.floor(Number(attribute)) || 1);

/** Gives what the same cell gives in XLSX. `shown` is the value in the cell's format, and so tells that format. */
function valueOf(cell: Attributes, shown: string): string | Literal {
  const { 'office:value-type': type, 'office:value': number } = cell;
  if (type === 'boolean') return String(['true', '1'].includes(cell['office:boolean-value'] ?? ''));
  // LibreOffice saves a boolean from an XLSX file as such a formula.
  if (/^of:=(TRUE|FALSE)\(\)$/.test(cell['table:formula'] ?? '')) return String(cell['table:formula'] === 'of:=TRUE()');
  if (type === 'date') return dateOf(cell['office:date-value'] ?? shown, shown);
  if (type === 'time') return timeOf(cell['office:time-value'] ?? '') ?? shown;
  if (type === 'string' || number === undefined) return cell['office:string-value'] || shown;
  const digits = /^\(?0[-\d ()./]*$/.test(shown) && !/^0\.\d*$/.test(shown) ? shown.replace(/\D/g, '') : '';
  const isPadded = /^\d+$/.test(number) && digits.length > number.length && digits.replace(/^0+(?=\d)/, '') === number;
  return isPadded ? digits : numericCell(number, 'plain', false);
}

function dateOf(stored: string, shown: string): string {
  const ms = Date.parse(stored.includes('T') ? `${stored}Z` : stored);
  if (Number.isNaN(ms)) return stored;
  const iso = new Date(ms).toISOString().replace(/(\.000)?Z$/, '');
  return shown.includes(':') ? iso : iso.replace(/T00:00:00$/, '');
}

function timeOf(stored: string): string | Literal | undefined {
  const [whole, sign, days = 0, hours = 0, minutes = 0, seconds = 0] = DURATION.exec(stored) ?? [];
  const total = Number(days) + Number(hours) / 24 + Number(minutes) / 1440 + Number(seconds) / 86_400;
  return whole && numericCell(`${sign}${total}`, 'duration', false);
}
