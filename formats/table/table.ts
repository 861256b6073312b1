import { foldName } from '../../domain/feed/names.js';
import { counted } from '../../domain/quantities.js';
import { LIMITS } from '../limits.js';
import { Problem } from '../records/column.js';
import type { Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { textOf, type Fields } from '../value.js';
import type { Header } from './find-header.js';
import { isBlankFrom, TextRow, textsOf, type Row } from './row.js';
import { layOut, type Slot, type TableLayout } from './table-layout.js';

export interface TableKind {
  /** In delimited text every row has all its cells, so one with fewer is damaged. A sheet leaves empty cells out. */
  hasFixedWidth: boolean;
}

/** Makes records of the rows under one header. */
export class Table {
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

  /** For a row that is about the table. It does not stop deletions, as a row whose key is unreadable would. */
  setAside(row: Row, reason: string): void {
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
