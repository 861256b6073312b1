import { foldName } from '../../domain/feed/names.js';
import { counted } from '../../domain/quantities.js';
import { LIMITS, unreadable } from '../limits.js';
import { Problem } from '../records/column.js';
import type { Reader, Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { textOf, type Fields } from '../value.js';
import { numbersIn, type Header } from './find-header.js';
import { isBlankFrom, TextRow, textsOf, type Row, type RowSource } from './row.js';
import { layOut, type Slot, type TableLayout } from './table-layout.js';

interface TableKind {
  /** In delimited text every row has all its cells, so one with fewer is damaged. A sheet leaves empty cells out. */
  hasFixedWidth: boolean;
}

const TOTAL = /^(grand total|total[es]?|totaal|sum|summe|gesamt)( général| generale| general)?:?$/i;

export function tableReader(rows: RowSource, header: Header, reading: Reading, kind: TableKind): Reader {
  if (header.doubt && reading.wantedNames.length === 0) throw unreadable(`${header.doubt}. Set \`header_row\`.`);
  reading.detected.header = header.line === 0 ? 'none' : `line ${header.line}`;
  return (writer) => {
    const table = new Table(header, reading, writer, kind);
    const { totals_row: totalsRow } = reading.settings;
    let possibleTotals: Row | undefined;
    rows((row) => {
      if (row.line <= header.line || isBlankFrom(row, 0) || table.isHeaderAgain(row)) return true;
      if (possibleTotals) table.write(possibleTotals);
      possibleTotals = totalsRow !== 'keep' && looksLikeTotals(row) ? TextRow.copyOf(row) : undefined;
      if (!possibleTotals) table.write(row);
      return true;
    });
    if (possibleTotals && totalsRow !== 'skip')
      table.rejectAsTotals(possibleTotals, 'the last row looks like totals. Set `totals_row` to skip or keep');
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

class Table {
  private readonly layout: TableLayout;
  private readonly converted: Slot[];
  private readonly headerRow: TextRow;
  private readonly firstNameSize: number;

  constructor(
    header: Header,
    private readonly reading: Reading,
    private readonly writer: RecordWriter,
    private readonly kind: TableKind,
  ) {
    this.layout = layOut(header, reading, writer);
    this.converted = this.layout.slots.filter(({ column }) => column);
    this.headerRow = new TextRow(header.line, header.names, undefined);
    this.firstNameSize = this.layout.width > 1 ? this.headerRow.size(0) : -1;
  }

  /** As where exports were joined, or a report has pages. */
  isHeaderAgain(row: Row): boolean {
    const { headerRow } = this;
    if (row.size(0) !== this.firstNameSize || row.size(1) !== headerRow.size(1)) return false;
    if (row.initial(0) !== headerRow.initial(0) || row.initial(1) !== headerRow.initial(1)) return false;
    return this.layout.names.every((_, cell) => foldName(row.text(cell)) === foldName(headerRow.text(cell)));
  }

  write(row: Row): void {
    const { writer } = this;
    const { slots, keySlots } = this.layout;
    const damage = row.problem ?? this.damageOf(row);
    const problem = this.convert(row, damage !== undefined);
    const keyProblem = this.hasPlainKey(row) ? undefined : this.reading.keyProblem(this.keyOf(row));
    const reason = damage ?? problem?.reason ?? keyProblem?.reason;
    if (reason !== undefined) {
      const isKeyed = keySlots.length > 0 && !keyProblem && (damage === undefined || this.keySurvives(row));
      const isReadable = isKeyed && keySlots.every(({ column, value }) => !column || value !== undefined);
      return writer.reject(row.line, reason, this.asWritten(row), isReadable ? this.keyOf(row) : 'unreadable');
    }
    writer.begin();
    for (const { field, cell, ignored, value, isUnnamed } of slots) {
      if (value !== undefined) writer.value(field, value, ignored);
      else if (!isUnnamed || !row.isBlank(cell)) writer.cell(field, row, cell, ignored);
    }
    for (let part = 0; part < keySlots.length; part++) {
      const { cell, value } = keySlots[part]!;
      if (value === undefined) writer.keyCell(part, row, cell);
      else writer.keyValue(part, value);
    }
    writer.end(row.line);
  }

  rejectAsTotals(row: Row, reason: string): void {
    this.convert(row, true);
    const key = this.keyOf(row);
    this.writer.reject(
      row.line,
      reason,
      this.asWritten(row),
      key.length > 0 && !this.reading.keyProblem(key) ? key : 'none',
    );
  }

  private damageOf(row: Row): string | undefined {
    const { names, width } = this.layout;
    if (row.count >= width ? isBlankFrom(row, names.length) : !this.kind.hasFixedWidth) return undefined;
    return `the row has ${counted(row.count, 'cell')}, and the header has ${width}`;
  }

  /** A damaged row's cells may have shifted, and must not be taken as showing how a column is spelled. */
  private convert(row: Row, keyOnly: boolean): Problem | undefined {
    let problem: Problem | undefined;
    for (const slot of this.converted) {
      const { column, cell } = slot;
      const isSkipped = keyOnly && !this.layout.keySlots.includes(slot);
      const given = cell < 0 ? undefined : column?.settings.type ? row.value(cell) : row.text(cell);
      const value = isSkipped ? undefined : column?.convert(given, row.line);
      slot.value = value instanceof Problem ? undefined : value;
      if (value instanceof Problem) problem ??= value;
    }
    return problem;
  }

  /** The usual case, told without making strings. */
  private hasPlainKey(row: Row): boolean {
    for (const { cell, column } of this.layout.keySlots)
      if (column || row.isBlank(cell) || row.size(cell) > LIMITS.keyLength) return false;
    return true;
  }

  /** A lost or stray separator shifts every cell after it, and a cut row's last cell may be cut too. */
  private keySurvives(row: Row): boolean {
    const { keySlots } = this.layout;
    if (!this.kind.hasFixedWidth) return true;
    return (
      row.count > keySlots.length && keySlots.every(({ cell }) => cell < keySlots.length && row.initial(cell) !== 0x22)
    );
  }

  private keyOf(row: Row): string[] {
    return this.layout.keySlots.map(({ cell, column, value }) => (column ? textOf(value) : row.text(cell)));
  }

  private asWritten(row: Row): Fields {
    return new Map(textsOf(row).map((text, cell) => [this.layout.names[cell] ?? `column_${cell + 1}`, text]));
  }
}
