import { WEB_PAGE } from '../detect-format.js';
import { fileStart } from '../file-chunks.js';
import { LIMITS, tooManyColumns, unreadable } from '../limits.js';
import { textChunks } from '../text-chunks.js';
import { decodeEntities } from './html-entities.js';
import type { WholeSheet, WorkbookRequest } from './whole-sheet.js';

/**
 * The tables of a web page, each as a sheet of texts. SheetJS reads HTML too, but it shifts the cells after `<td/>` or
 * `ROWSPAN`, joins cells that have no end tag, and leaves `&eacute;` as it is.
 */

const TOKEN =
  /<!--.*?(?:-->|$)|<(script|style|xml)\b.*?(?:<\/\1\s*>|$)|<(\/?)([a-z][\w:]*)((?:[^<>=]|=\s*(?:"[^"]*"|'[^']*'|(?![\s"'])))*)>|<[!?][^<>]*>|([^<]+|<)/gis;
const TROUBLE =
  /\b(error|erreur|errore|fehler|exception|denied|forbidden|unauthori[sz]ed|unavailable|expired|maintenance|not found|(log|sign)[ -]?[io]n)\b/i;
const BREAKS = new Set(['br', 'p', 'div', 'li']);

const webPage = (advice = '') => unreadable(WEB_PAGE + advice);

export function sheetsOf({ path, encoding, hasNamedColumns }: WorkbookRequest): WholeSheet[] {
  const declared = /<(?:meta|\?xml)[^<>]*(?:charset|encoding)\s*=\s*["']?(?!utf-16)([\w.:-]+)/i.exec(
    fileStart(path).toString('latin1'),
  )?.[1];
  const html = [...textChunks(path, encoding ?? declared)].join('');
  const tables: HtmlTable[] = [];
  const open: HtmlTable[] = [];
  let outside = '';
  let hasControls = false;
  for (const [, , slash, tag, attributes = '', text] of html.matchAll(TOKEN)) {
    const table = open.at(-1);
    const name = tag?.toLowerCase();
    if (name === 'input' && /\btype\s*=\s*["']?password/i.test(attributes)) throw webPage();
    hasControls ||= name === 'form' || name === 'input';
    if (text !== undefined && !table?.addText(text)) outside += text;
    else if (name === 'table' && slash) open.pop()?.endCell();
    else if (name === 'table') {
      // A table around another only lays out the page.
      if (table) table.isLayout = true;
      open.push(new HtmlTable());
      tables.push(open.at(-1)!);
    } else if (name) table?.addTag(name, Boolean(slash), attributes);
  }
  if (open.length > 0) throw unreadable('its HTML table is never closed, so the file may be cut short.');
  if (
    tables.some(
      ({ isLayout, rows }) => isLayout && rows.filter(({ cells }) => cells.filter(Boolean).length > 1).length > 1,
    )
  )
    throw unreadable('it has an HTML table inside the rows of another. Ask the partner to save it as XLSX or CSV.');
  const sheets = joinPages(tables.filter(({ isLayout }) => !isLayout));
  if (sheets.length === 0) throw webPage();

  // The feed's columns prove that a table is the partner's data. Without them, any sign of a page counts.
  const isData = ({ rows }: HtmlTable) => rows.length > 1 && rows.some(({ cells }) => cells.length > 1);
  const heading = `${outside} ${JSON.stringify(sheets[0]!.rows[0]?.cells)}`;
  if (!hasNamedColumns && (hasControls || !sheets.some(isData) || TROUBLE.test(heading)))
    throw webPage(' If its table is the data, name a column in `key` or `columns`.');
  return sheets.map(({ rows, merges }, index) => ({ name: `Table ${index + 1}`, isVisible: true, rows, merges }));
}

/** A report may have a table for each page, or one for its header and one for its rows. */
function joinPages(tables: HtmlTable[]): HtmlTable[] {
  const joined: HtmlTable[] = [];
  for (const table of tables) {
    const last = joined.at(-1);
    if (last?.isContinuedBy(table)) last.append(table);
    else joined.push(table);
  }
  return joined;
}

class HtmlTable {
  readonly rows: WholeSheet['rows'] = [];
  readonly merges: WholeSheet['merges'] = [];
  isLayout = false;
  /** For each column, the last line that a cell above reaches. */
  private readonly coveredTo: number[] = [];
  private isInRow = false;
  private nextColumn = 0;
  private width = 0;
  private cell: { column: number; lines: string[] } | undefined;

  isContinuedBy(next: HtmlTable): boolean {
    const [own, other] = [this, next].map(({ rows }) => JSON.stringify(rows[0]?.cells));
    return this.width === next.width && (this.rows.length === 1 || own === other);
  }

  append({ rows, merges }: HtmlTable): void {
    const above = this.rows.length;
    for (const { line, cells } of rows) this.rows.push({ line: above + line, cells });
    for (const { column, firstLine, lastLine } of merges)
      this.merges.push({ column, firstLine: above + firstLine, lastLine: above + lastLine });
  }

  /** False if no cell is open. */
  addText(text: string): boolean {
    this.cell?.lines.push(this.cell.lines.pop() + text);
    return this.cell !== undefined;
  }

  /** HTML lets the end tags of rows and cells be left out. */
  addTag(name: string, isEnd: boolean, attributes: string): void {
    const lines = this.cell?.lines;
    if (BREAKS.has(name) && (name === 'br' || lines?.at(-1)?.trim())) lines?.push('');
    if (name !== 'tr' && name !== 'td' && name !== 'th') return;
    this.endCell();
    if (name === 'tr') this.isInRow = false;
    if (isEnd) return;
    if (!this.isInRow) this.rows.push({ line: this.rows.length + 1, cells: [] });
    if (!this.isInRow) [this.isInRow, this.nextColumn] = [true, 0];
    if (name !== 'tr')
      this.startCell(
        spanIn(attributes, /\browspan\s*=\s*["']?(\d+)/i),
        spanIn(attributes, /\bcolspan\s*=\s*["']?(\d+)/i),
      );
  }

  endCell(): void {
    if (!this.cell) return;
    const lines = this.cell.lines.map((line) => line.replace(/[ \t\r\n]+/g, ' ').replace(/^ | $/g, ''));
    const text = decodeEntities(lines.join('\n').replace(/\n$/, '')).replaceAll('\u00a0', ' ');
    // An empty cell is written as &nbsp;, so that it gets a border.
    if (text.trim() !== '') this.rows.at(-1)!.cells[this.cell.column] = text;
    this.cell = undefined;
  }

  private startCell(height: number, width: number): void {
    const line = this.rows.length;
    let column = this.nextColumn;
    while ((this.coveredTo[column] ?? 0) >= line) column++;
    this.nextColumn = column + width;
    if (this.nextColumn > LIMITS.columns) throw tooManyColumns(line);
    this.width = Math.max(this.width, this.nextColumn);
    this.cell = { column, lines: [''] };
    if (height === 1) return;
    for (let covered = column; covered < this.nextColumn; covered++) this.coveredTo[covered] = line + height - 1;
    this.merges.push({ column, firstLine: line, lastLine: line + height - 1 });
  }
}

const spanIn = (attributes: string, span: RegExp): number => Number(span.exec(attributes)?.[1]) || 1;
