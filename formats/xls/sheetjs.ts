import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import type { CellObject, DenseSheet, Range, WorkBook } from '@e965/xlsx';
import { QuaysideError } from '../../domain/failures.js';
import { LIMITS, tooManyColumns, unreadable } from '../limits.js';
import { textChunks } from '../text-chunks.js';
import { declaredEncoding } from '../tree/xml-events.js';
import type { Literal } from '../values/value.js';
import { numberStyleOf, numericCell, type NumberStyle } from '../xlsx/number-styles.js';
import { hasPassword, type WholeSheet, type WorkbookRequest } from './whole-sheet.js';

// Only its CommonJS build loads the code pages that workbooks from before 1997 need.
const XLSX = createRequire(import.meta.url)('@e965/xlsx') as typeof import('@e965/xlsx');
const CFB = XLSX.CFB as {
  read(bytes: Buffer, options: object): unknown;
  find(file: unknown, name: string): { content: Uint8Array; size: number } | null;
};

const OPTIONS = { type: 'buffer', dense: true, cellNF: true, cellHTML: false } as const;
const damaged = (cause: string) =>
  unreadable(`the workbook is damaged or cut short (${cause}). Ask the partner to send it again.`);

export function sheetsOf(request: WorkbookRequest): WholeSheet[] {
  const { SheetNames: names, Sheets: sheets, Workbook: facts } = workbookOf(request);
  const valueOf = cellReader(Boolean(facts?.WBProps?.date1904));
  return names.map((name, index) => {
    const sheet = sheets[name] as DenseSheet | undefined;
    if (!sheet) throw damaged('a sheet is missing');
    const rows: WholeSheet['rows'] = [];
    // These arrays have gaps, which `forEach` skips.
    (sheet['!data'] ?? []).forEach((row, above) => {
      if (!row) return;
      if (row.length > LIMITS.columns) throw tooManyColumns(above + 1);
      const uncalculated = row.flatMap((cell, column) => (cell?.f && cell.v === undefined ? column : []));
      const cells = Array.from(row, (cell) => (cell ? valueOf(cell) : ''));
      while (cells.at(-1) === '') cells.pop();
      rows.push({ line: above + 1, cells, ...(uncalculated.length > 0 && { uncalculated }) });
    });
    const merges = ((sheet['!merges'] ?? []) as Range[])
      .map(({ s: first, e: last }) => ({ column: first.c, firstLine: first.r + 1, lastLine: last.r + 1 }))
      .filter(({ firstLine, lastLine }) => lastLine > firstLine);
    return { name, isVisible: !facts?.Sheets?.[index]?.Hidden, rows, merges };
  });
}

function workbookOf(request: WorkbookRequest): WorkBook {
  try {
    return request.kind === 'xls' ? readXls(request) : readXml(request);
  } catch (error) {
    if (error instanceof QuaysideError || (error instanceof Error && 'syscall' in error)) throw error;
    const cause = error instanceof Error ? error.message : String(error);
    throw /password|encrypt/i.test(cause)
      ? hasPassword()
      : damaged(error instanceof TypeError ? 'a part is missing' : cause.slice(0, 100));
  }
}

function readXls({ path }: WorkbookRequest): WorkBook {
  const bytes = readFileSync(path);
  const file = CFB.read(bytes, { type: 'buffer' });
  if (CFB.find(file, 'EncryptedPackage')) throw hasPassword();
  const stream = CFB.find(file, '/Workbook') ?? CFB.find(file, '/Book');
  if (!stream) throw unreadable('it is an Office file, but holds no workbook. It may be cut short.');
  // SheetJS gives the rows that are left.
  if (stream.content.length < stream.size) throw damaged('it ends early');
  return XLSX.read(bytes, OPTIONS);
}

function readXml({ path, encoding }: WorkbookRequest): WorkBook {
  const text = [...textChunks(path, encoding ?? declaredEncoding(path))].join('');
  if (!/<\/(\w+:)?Workbook\s*>/.test(text.slice(-4096))) throw damaged('it ends early');
  // SheetJS guesses the format from the first characters, and does not know CDATA.
  const root = text
    .slice(text.search(/<(\w+:)?Workbook\s/))
    .replace(/<!\[CDATA\[(.*?)\]\]>/gs, (_, inner: string) =>
      inner.replaceAll('&', '&amp;').replace(/</g, '&lt;').replace(/>/g, '&gt;'),
    );
  return XLSX.read(Buffer.from(`<?xml version="1.0"?>${root}`), OPTIONS);
}

/** Gives what the same cell gives in XLSX. */
function cellReader(is1904: boolean): (cell: CellObject) => string | Literal {
  const styles = new Map<string, NumberStyle>();
  return ({ t: type, v: value, z: format = 'General', w: shown }) => {
    if (type === 'e') return shown ?? '#N/A';
    if (type !== 'n') return String(value ?? '');
    const code = String(format);
    if (!styles.has(code)) styles.set(code, numberStyleOf(0, code));
    return numericCell(String(value), styles.get(code)!, is1904);
  };
}
