import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { CR, SPACE, TAB } from './ascii.js';
import { fileChunks, fileStart } from './file-chunks.js';
import { unreadable } from './limits.js';
import type { ReadSettings } from './read-settings.js';
import { DOS_END } from './text-chunks.js';
import type { Unpacked } from './unpack/unpack.js';

export type Format = NonNullable<ReadSettings['format']> | 'Excel 2003 XML' | 'HTML table';

export const WEB_PAGE = 'it is a web page, perhaps an error or a login page, and holds no records.';
const NOT_DATA: [start: RegExp, cause: string][] = [
  [/^\s*(<!doctype html|<html)/i, WEB_PAGE],
  [/^%PDF-/, 'it is a PDF, and holds no records.'],
  [/^-----BEGIN PGP /, 'it is encrypted or signed. Give the source `pgp`.'],
];
const HTML = [
  /^(\s|<[?!][^<>]*>)*<(html|head|meta|style|link|title|body|div|center|font|span|h\d|p|br?|table|form)[\s/>]/i,
  /<t[dh][\s>]|<style[\s>]|<html[\s>]/i,
];
const EXCEL_XML = [/^\s*</, /<(\w+:)?Workbook\s[^>]*office:spreadsheet/];
/** It would pass for XML or delimited text, and give records of its markup. */
const NOT_READ: [signs: RegExp[], what: string][] = [
  [[/^MIME-Version:/i], 'a web archive'],
  [[/^\s*</, /<office:document\s/], 'a flat OpenDocument file'],
];
const WORKBOOKS: Format[] = ['xlsx', 'xls', 'ods'];
const COMPOUND_FILE = 'd0cf11e0';

/** It has no bytes, or only a byte-order mark and blank lines. */
export function isEmpty({ path }: Unpacked): boolean {
  const decoder = new TextDecoder(getBOMEncoding(fileStart(path)) ?? 'utf-8');
  for (const chunk of fileChunks(path, 4096))
    if (decoder.decode(chunk, { stream: true }).replaceAll(DOS_END, '').trim() !== '') return false;
  return true;
}

/** Partners misname files, so the first bytes count for more than the extension. */
export function detectFormat(file: Unpacked, settings: ReadSettings): Format {
  const { format, encoding } = settings;
  const bytes = fileStart(file.path);
  const marked = getBOMEncoding(bytes);
  const text = new TextDecoder(marked ?? 'utf-8').decode(bytes).replaceAll('\0', '');
  const isWorkbookWanted = format !== undefined && WORKBOOKS.includes(format);
  const workbook = file.workbook ?? workbookIn(bytes, text, file.name, settings);
  if (workbook && (!format || isWorkbookWanted)) return workbook;
  if (workbook) throw unreadable(`it is a workbook, but \`format\` is ${format}.`);
  if (isParquet(bytes, file.name) && (format ?? 'parquet') === 'parquet') return 'parquet';
  if (isParquet(bytes, file.name)) throw unreadable(`it is Parquet, but \`format\` is ${format}.`);

  if (bytes.length < 4096 && text.trim() === '') throw unreadable('it is empty.');
  for (const [signs, what] of settings.records ? [] : NOT_READ)
    if (hasAll(text, signs))
      throw unreadable(`it is ${what}, which is not read. Ask the partner to save it as XLSX or CSV.`);
  if (!isXmlWanted(settings) && hasAll(text, HTML))
    throw unreadable(`${WEB_PAGE} If it is an HTML table of data, set \`format\` to xls.`);
  for (const [start, cause] of NOT_DATA) if (start.test(text)) throw unreadable(cause);
  if (isWorkbookWanted) throw unreadable(`it is not a workbook, but \`format\` is ${format}.`);
  if (format === 'parquet') throw unreadable('it is not Parquet, but `format` is parquet.');
  if (!marked && !encoding && bytes.subarray(0, 4).includes(0))
    throw unreadable('it is not UTF-8 text. If it is UTF-16 with no byte-order mark, set `encoding` to utf-16le.');
  if (format) return format;
  if (!settings.preamble && !settings.trailer) return formatOfText(text, file.name);

  const body = settings.preamble ? text.replace(/^\s*.*/, '') : text;
  const found = formatOfText(body, file.name);
  return found === 'json' && !/^\s*\[/.test(body) ? 'jsonl' : found;
}

const hasAll = (text: string, signs: RegExp[]): boolean => signs.every((sign) => sign.test(text));
const isXmlWanted = ({ format, records }: ReadSettings): boolean => records !== undefined && format !== 'fixed';

/** Programs save several things under the name `.xls`. HTML under any other name is more likely an error page. */
function workbookIn(bytes: Buffer, text: string, name: string, settings: ReadSettings): Format | undefined {
  if (bytes.toString('hex', 0, 4) === COMPOUND_FILE) return 'xls';
  if (isXmlWanted(settings)) return undefined;
  if (hasAll(text, EXCEL_XML)) return 'Excel 2003 XML';
  const isExpected = settings.format ? settings.format === 'xls' : /\.xls$/i.test(name);
  return isExpected && hasAll(text, HTML) ? 'HTML table' : undefined;
}

/** Text may start with PAR1 too, but no control character follows there. A file may also be cut within those letters. */
function isParquet(bytes: Buffer, name: string): boolean {
  const start = bytes.toString('latin1', 0, 16);
  const isCut = start !== '' && 'PAR1'.startsWith(start) && (start === 'PAR1' || /\.parquet$/i.test(name));
  return (
    isCut || (/^PAR[1E]/.test(start) && bytes.subarray(4, 16).some((byte) => byte < TAB || (byte > CR && byte < SPACE)))
  );
}

function formatOfText(text: string, name: string): Format {
  const extension = /\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? '';
  if (['jsonl', 'ndjson'].includes(extension)) return /^\s*\[\s*[{\]]/.test(text) ? 'json' : 'jsonl';
  if (extension === 'json' || /^\s*(\{\s*["}]|\[\s*[{\]])/.test(text)) return 'json';
  if (extension === 'xml' || /^\s*<[?!]/.test(text)) return 'xml';
  return /^\s*<[\p{L}_]/u.test(text) && !['csv', 'tsv'].includes(extension) ? 'xml' : 'csv';
}
