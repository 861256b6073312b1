import { unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { numbersIn, type Header } from './find-header.js';
import { isBlankFrom, TextRow, textsOf, type Row, type RowSource } from './row.js';
import { Table, type TableKind } from './table.js';

const TOTAL = /^(grand total|total[es]?|totaal|sum|summe|gesamt)( général| generale| general)?:?$/i;

export function tableReader(rows: RowSource, header: Header, reading: Reading, kind: TableKind): Reader {
  if (header.doubt && reading.wantedNames.length === 0) throw unreadable(`${header.doubt}. Set \`header_row\`.`);
  reading.detected.header = header.line === 0 ? 'none' : `line ${header.line}`;
  return (writer) => {
    const table = new Table(header, reading, writer, kind);
    const { totals_row: totalsRow } = reading.settings;
    let possibleTotals: Row | undefined;
    const { width } = table;
    const ending = { line: header.line, hasLineEnd: true, isShort: false };
    rows((row) => {
      if (isBlankFrom(row, 0)) return true;
      ending.line = row.line;
      ending.hasLineEnd = row.hasLineEnd;
      ending.isShort = row.count < width;
      if (row.line <= header.line || table.isHeaderAgain(row)) return true;
      if (row.line === header.unitsLine) {
        table.setAside(row, 'the row under the header looks like units, and is no record');
        return true;
      }
      if (possibleTotals) table.write(possibleTotals);
      possibleTotals = totalsRow !== 'keep' && looksLikeTotals(row) ? TextRow.copyOf(row) : undefined;
      if (!possibleTotals) table.write(row);
      return true;
    });
    if (kind.hasFixedWidth) reading.ending = { ...ending, isShort: ending.isShort && !possibleTotals };
    if (possibleTotals && totalsRow !== 'skip')
      table.setAside(possibleTotals, 'the last row looks like totals. Set `totals_row` to skip or keep');
  };
}

function looksLikeTotals(row: Row): boolean {
  let first = 0;
  while (row.size(first) === 0) first++;
  const [initial, size] = [row.initial(first) | 0x20, row.size(first)];
  const mayBe = initial === 0x74 ? size <= 17 : initial === 0x73 ? size <= 6 : initial === 0x67 && size <= 12;
  if (!mayBe || !TOTAL.test(row.text(first).trim())) return false;
  const cells = textsOf(row).filter((cell, index) => index > first && cell.trim() !== '');
  return cells.length > 0 && numbersIn({ cells }) === cells.length;
}
