import { getBOMEncoding, TextDecoder } from '@exodus/bytes/encoding.js';
import { fileChunks, fileStart } from './file-chunks.js';
import { unreadable } from './limits.js';
import type { ReadSettings } from './read-settings.js';
import { DOS_END } from './text-chunks.js';
import type { Unpacked } from './unpack/unpack.js';

export type Format = NonNullable<ReadSettings['format']>;

const NOT_DATA: [start: RegExp, cause: string][] = [
  [/^\s*(<!doctype html|<html)/i, 'it is a web page, perhaps an error or a login page, and holds no records.'],
  [/^%PDF-/, 'it is a PDF, and holds no records.'],
  [/^-----BEGIN PGP /, 'it is encrypted or signed. Give the source `pgp`.'],
];
/** What programs save under the name `.xls`. It would pass for XML or delimited text, and give records of its markup. */
const NOT_A_WORKBOOK: [signs: RegExp[], what: string][] = [
  [
    [
      /^(\s|<[?!][^<>]*>)*<(html|head|meta|style|link|title|body|div|center|font|span|h\d|p|br?|table)[\s/>]/i,
      /<t[dh][\s>]|<style[\s>]/i,
    ],
    'a web page or an HTML table',
  ],
  [[/^MIME-Version:/i], 'a web archive'],
  [[/^\s*</, /<(\w+:)?Workbook\s[^>]*office:spreadsheet/], 'an Excel 2003 XML workbook'],
  [[/^\s*</, /<office:document\s/], 'an OpenDocument file'],
];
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
  if (file.isWorkbook) {
    if (format && format !== 'xlsx') throw unreadable(`it is a workbook, but \`format\` is ${format}.`);
    return 'xlsx';
  }
  const bytes = fileStart(file.path);
  if (bytes.toString('hex', 0, 4) === COMPOUND_FILE)
    throw unreadable(
      'it is an old .xls workbook, or one with a password. Ask the partner to save it as XLSX, without a password.',
    );
  const marked = getBOMEncoding(bytes);
  const text = new TextDecoder(marked ?? 'utf-8').decode(bytes).replaceAll('\0', '');
  if (bytes.length < 4096 && text.trim() === '') throw unreadable('it is empty.');
  if (format === 'xlsx') throw unreadable('it is not a workbook, but `format` is xlsx.');
  for (const [signs, what] of settings.records ? [] : NOT_A_WORKBOOK)
    if (signs.every((sign) => sign.test(text)))
      throw unreadable(`it is ${what}, which is not read. Ask the partner to save it as XLSX or CSV.`);
  for (const [start, cause] of NOT_DATA) if (start.test(text)) throw unreadable(cause);
  if (!marked && !encoding && bytes.subarray(0, 4).includes(0))
    throw unreadable('it is not UTF-8 text. If it is UTF-16 with no byte-order mark, set `encoding` to utf-16le.');
  if (format) return format;
  if (!settings.preamble && !settings.trailer) return formatOfText(text, file.name);

  const body = settings.preamble ? text.replace(/^\s*.*/, '') : text;
  const found = formatOfText(body, file.name);
  return found === 'json' && !/^\s*\[/.test(body) ? 'jsonl' : found;
}

function formatOfText(text: string, name: string): Format {
  const extension = /\.(\w+)$/.exec(name)?.[1]?.toLowerCase() ?? '';
  if (['jsonl', 'ndjson'].includes(extension)) return /^\s*\[\s*[{\]]/.test(text) ? 'json' : 'jsonl';
  if (extension === 'json' || /^\s*(\{\s*["}]|\[\s*[{\]])/.test(text)) return 'json';
  if (extension === 'xml' || /^\s*<[?!]/.test(text)) return 'xml';
  return /^\s*<[\p{L}_]/u.test(text) && !['csv', 'tsv'].includes(extension) ? 'xml' : 'csv';
}
