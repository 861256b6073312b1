import { unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import type { Header } from './find-header.js';
import { isTotals, isTrailer, mayCloseTable } from './last-row.js';
import { isBlankFrom, TextRow, type Row, type RowSource } from './row.js';
import { Table, type TableKind } from './table.js';

export function tableReader(rows: RowSource, header: Header, reading: Reading, kind: TableKind): Reader {
  if (header.doubt && reading.wantedNames.length === 0) throw unreadable(`${header.doubt}. Set \`header_row\`.`);
  reading.detected.header = header.line === 0 ? 'none' : `line ${header.line}`;
  const { totals_row: totalsRow, trailer } = reading.settings;
  return (writer) => {
    const table = new Table(header, reading, writer, kind);
    const { width } = table;
    const ending = { line: header.line, hasLineEnd: true, isShort: false };
    let held: Row | undefined;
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
      if (held) table.write(held);
      held = totalsRow !== 'keep' && mayCloseTable(row) ? TextRow.copyOf(row) : undefined;
      if (!held) table.write(row);
      return true;
    });
    if (held && !writeLast(held)) ending.isShort = false;
    if (kind.hasFixedWidth) reading.ending = ending;

    /** False if the row is about the table, and so was not taken as a record. */
    function writeLast(row: Row): boolean {
      const count = writer.rows;
      if (isTotals(row)) {
        if (totalsRow !== 'skip')
          table.setAside(row, 'the last row looks like totals. Set `totals_row` to skip or keep');
        return false;
      }
      const looksLikeTrailer = !trailer && isTrailer(row, count, header.sample);
      // A short row may be a record that was cut, and without its key nobody knows which.
      if (!looksLikeTrailer || table.hasLostKey(row)) {
        table.write(row, looksLikeTrailer ? '. If it is a trailer, set `trailer`' : '');
        return true;
      }
      const setting = kind.hasFixedWidth
        ? '`trailer` to have it checked'
        : '`totals_row: skip`, as `trailer` is for text';
      const reason = `the last row looks like a trailer. Set ${setting}, or \`totals_row: keep\` if it is a record`;
      if (totalsRow !== 'skip') table.setAside(row, reason);
      return false;
    }
  };
}
