import type { Reader, Reading } from '../records/reading.js';
import type { Unpacked } from '../unpack/unpack.js';
import { withZip } from '../unpack/zip.js';
import { tallMergesIn } from './merged-cells.js';
import { sheetReader } from './sheet-reader.js';
import { sheetRows } from './sheet-rows.js';
import { openWorkbook } from './workbook.js';

export function xlsxReader(file: Unpacked, folder: string, reading: Reading): Promise<Reader> {
  return withZip(file.path, { folder, inflation: file.inflation }, async (zip) => {
    const workbook = await openWorkbook(zip);
    const sheets = workbook.sheets.map(({ name, isVisible, entry }) => ({
      name,
      isVisible,
      async open() {
        const path = await zip.extract(entry);
        return { rows: sheetRows(path, workbook), merges: () => tallMergesIn(path) };
      },
    }));
    return sheetReader(sheets, reading);
  });
}
