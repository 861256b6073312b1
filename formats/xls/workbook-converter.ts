import { runConverter } from '../converter.js';
import { LIMITS } from '../limits.js';
import { withinMs } from '../time-limit.js';
import { beyondLimit, tooManyCells, type WholeSheet, type WorkbookRequest } from './whole-sheet.js';

const READERS = {
  xls: () => import('./sheetjs.js'),
  'Excel 2003 XML': () => import('./sheetjs.js'),
  ods: () => import('./ods.js'),
  'HTML table': () => import('./html-tables.js'),
};

/** A few bytes can repeat a long text in millions of cells. */
function requireFewCells(sheets: WholeSheet[]): WholeSheet[] {
  let characters = 0;
  for (const { cells } of sheets.flatMap(({ rows }) => rows)) {
    for (const cell of cells) characters += 4 + (typeof cell === 'string' ? cell : (cell?.text ?? '')).length;
    if (characters > LIMITS.workbookCharacters) throw tooManyCells();
  }
  return sheets;
}

await runConverter(async (request: WorkbookRequest, print) => {
  const { sheetsOf } = await READERS[request.kind]();
  const sheets = withinMs(LIMITS.workbookMs, () => requireFewCells(sheetsOf(request)));
  if (!sheets) throw beyondLimit(`reading it takes more than ${LIMITS.workbookMs / 60_000} minutes`);
  await print([JSON.stringify(sheets)]);
});
