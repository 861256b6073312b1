import { stat } from 'node:fs/promises';
import { json } from 'node:stream/consumers';
import { converted } from '../converter.js';
import { LIMITS } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import type { Unpacked } from '../unpack/unpack.js';
import { withZip } from '../unpack/zip.js';
import { Literal } from '../values/value.js';
import { sheetReader, type Sheet } from '../xlsx/sheet-reader.js';
import { SheetRow } from '../xlsx/sheet-rows.js';
import { beyondLimit, hasPassword, type WholeSheet, type WorkbookRequest } from './whole-sheet.js';

const CONVERTER = new URL('workbook-converter.js', import.meta.url);

/** For the workbooks that are read whole into memory. */
export async function xlsReader(
  kind: WorkbookRequest['kind'],
  file: Unpacked,
  folder: string,
  reading: Reading,
): Promise<Reader> {
  const path = kind === 'ods' ? await contentOfOds(file, folder) : file.path;
  const limitBytes = kind === 'xls' ? LIMITS.xlsBytes : LIMITS.markupWorkbookBytes;
  if ((await stat(path)).size > limitBytes) throw beyondLimit(`it holds more than ${limitBytes / 1e6} MB`);
  const { settings, wantedNames } = reading;
  const request: WorkbookRequest = { kind, path, encoding: settings.encoding, hasNamedColumns: wantedNames.length > 0 };
  const sheets = (await json(converted(CONVERTER, request))) as WholeSheet[];
  return sheetReader(sheets.map(sheetOf), reading);
}

function contentOfOds({ path, inflation }: Unpacked, folder: string): Promise<string> {
  return withZip(path, { folder, inflation }, (zip) => {
    if (zip.names.includes('encrypted-package')) throw hasPassword();
    return zip.extract('content.xml');
  });
}

function sheetOf({ name, isVisible, rows, merges }: WholeSheet): Sheet {
  const sheetRowOf = ({ line, cells, uncalculated }: WholeSheet['rows'][number]) =>
    new SheetRow(
      line,
      cells.map((cell) => (typeof cell === 'string' ? cell : cell ? new Literal(cell.text) : undefined)),
      undefined,
      uncalculated?.slice(),
    );
  return {
    name,
    isVisible,
    open: () => ({ rows: (onRow) => void rows.every((row) => onRow(sheetRowOf(row))), merges: () => merges }),
  };
}
