import { unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { numbersIn, type Header, type SampleRow } from './find-header.js';
import { isBlankRow, TextRow, textsOf, type Row, type RowSource } from './row.js';
import { Table, type TableKind } from './table.js';

const TOTAL = /^(grand total|total[es]?|totaal|sum|summe|gesamt)( général| generale| general)?:?$/i;
const TRAILER = /^(trailer|trlr?|tr?|eof|end|end.of.(file|data)|footer|ftr):?$/i;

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
      if (isBlankRow(row)) return true;
      ending.line = row.line;
      ending.hasLineEnd = row.hasLineEnd;
      ending.isShort = row.count < width;
      if (row.line <= header.line || table.isHeaderAgain(row)) return true;
      if (row.line === header.unitsLine) {
        table.setAside(row, 'the row under the header looks like units, so it is not read as a record');
        return true;
      }
      if (held) table.write(held);
      held = totalsRow !== 'keep' && mayBeFooter(row) ? TextRow.copyOf(row) : undefined;
      if (!held) table.write(row);
      return true;
    });
    reading.endsInFooter = held !== undefined && !writeLast(held);
    if (reading.endsInFooter) ending.isShort = false;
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

/** A label of totals or of a trailer, and then only numbers and blanks. It is asked of every row, and so is quick to fail. */
function mayBeFooter(row: Row): boolean {
  let first = 0;
  while (first < row.count && row.size(first) === 0) first++;
  if (!mayBeLabel(row.initial(first) | 0x20, row.size(first))) return false;
  const label = row.text(first).trim();
  if (!TOTAL.test(label) && !TRAILER.test(label)) return false;
  const cells = filledCells(row).slice(1);
  return numbersIn({ cells }) === cells.length;
}

function mayBeLabel(initial: number, size: number): boolean {
  if (initial === 0x74) return size <= 17;
  if (initial === 0x73) return size <= 6;
  if (initial === 0x67) return size <= 12;
  return initial === 0x65 ? size <= 4 || size === 11 : initial === 0x66 && (size === 3 || size === 6);
}

/** For a row that `mayBeFooter`. */
function isTotals(row: Row): boolean {
  const [label = '', ...numbers] = filledCells(row);
  return TOTAL.test(label) && numbers.length > 0;
}

/**
 * For a row that `mayBeFooter`. A product may be called Trailer or END, so the label is not enough: the row must also
 * give the number of rows, or be unlike the others.
 */
function isTrailer(row: Row, rows: number, sample: SampleRow[]): boolean {
  const [label = '', ...numbers] = filledCells(row);
  if (!TRAILER.test(label)) return false;
  const others = sample.filter(({ line }) => line !== row.line);
  const columns = (others[0]?.cells ?? []).map((_, cell) => ({
    own: row.text(cell).trim(),
    usual: others.map(({ cells }) => cells[cell]?.trim() ?? ''),
  }));
  const hasNumberForText = columns.some(
    ({ own, usual }) => numbers.includes(own) && usual.some(Boolean) && numbersIn({ cells: usual }) === 0,
  );
  const lacksValue = columns.some(({ own, usual }) => own === '' && usual.every(Boolean));
  // Some partners count the header and the trailer too.
  const givesCount = numbers.some((text) => /^\d+$/.test(text) && Number(text) >= rows && Number(text) <= rows + 2);
  if (label.length <= 2) return givesCount && (hasNumberForText || lacksValue);
  if (label === label.toUpperCase()) return hasNumberForText || lacksValue || givesCount || numbers.length === 0;
  return hasNumberForText || (lacksValue && (givesCount || numbers.length === 0));
}

const filledCells = (row: Row): string[] =>
  textsOf(row)
    .map((cell) => cell.trim())
    .filter(Boolean);
