import { counted, foldName, quoted } from '../../domain/text.js';
import { QUOTE } from '../ascii.js';
import { LIMITS, unreadable } from '../limits.js';
import { RowError } from '../records/column.js';
import type { Reading } from '../records/reading.js';
import type { RecordWriter } from '../records/record-writer.js';
import { textOf, type Fields } from '../values/value.js';
import { ESCAPE_HINT } from './csv-scanner.js';
import type { Header } from './find-header.js';
import { isBlankFrom, TextRow, textsOf, type Row } from './row.js';
import { layOut, type Slot, type TableLayout } from './table-layout.js';

export interface TableKind {
  /** In delimited text every row has all its cells, so one with fewer is damaged. A sheet leaves empty cells out. */
  hasFixedWidth: boolean;
}

const markOf = (size: number, initial: number): number => size * 128 + (initial < 0x80 ? initial | 0x20 : 0x20);

/** Makes records of the rows under one header. */
export class Table {
  private readonly layout: TableLayout;
  private readonly converted: Slot[];
  /** The parts of the key that are cells. */
  private readonly keyCells: Slot[];
  private readonly headerRow: TextRow;
  private readonly nameMarks: Set<number>;
  private readonly foldedNames: Set<string>;
  private readonly mostCells: number;

  constructor(
    header: Header,
    private readonly reading: Reading,
    private readonly writer: RecordWriter,
    private readonly kind: TableKind,
  ) {
    this.layout = layOut(header, reading, writer);
    this.converted = this.layout.slots.filter(({ column }) => column);
    this.keyCells = this.layout.keySlots.filter(({ column }) => !column?.isSupplied);
    this.headerRow = new TextRow(header.line, header.names);
    const names = this.layout.width > 1 ? header.names : [];
    this.nameMarks = new Set(
      names.flatMap((name) => [name.length, Buffer.byteLength(name)].map((size) => markOf(size, name.charCodeAt(0)))),
    );
    this.foldedNames = new Set(names.map((name) => foldName(name).replaceAll('"', '')));
    this.mostCells = (kind.hasFixedWidth && header.mostCells) || Infinity;
  }

  /** The cells that a row must have. */
  get width(): number {
    return this.layout.width;
  }

  /** The header repeats when exports were concatenated, or when a report has pages. */
  isHeaderAgain(row: Row): boolean {
    // The second cell, since a byte-order mark may stand before the first.
    if (!this.nameMarks.has(markOf(row.size(1), row.initial(1)))) return false;
    if (!this.foldedNames.has(foldName(row.text(0)).replaceAll('"', ''))) return false;
    const namesIn = (each: Row) => this.layout.names.map((_, cell) => foldName(each.text(cell)).replaceAll('"', ''));
    const [found, names] = [namesIn(row), namesIn(this.headerRow)];
    if (found.join('\n') === names.join('\n')) return true;
    if (found.sort().join('\n') !== names.sort().join('\n')) return false;
    throw unreadable(
      'the header is repeated, with its columns in another order. Ask the partner to send each export as its own file.',
      row.line,
    );
  }

  /** `advice` is added to the reason, should the row be bad. */
  write(row: Row, advice = ''): void {
    const { writer } = this;
    const { slots, keySlots, summed } = this.layout;
    for (const { cell, total } of summed) total.add(row.value(cell), row.line);
    const damage = this.damageOf(row);
    const problem = this.convert(row, damage !== undefined);
    const keyError = this.hasPlainKey(row) ? undefined : this.reading.keyError(this.keyOf(row));
    // A query may drop a row that has no key, so its result is checked instead.
    const reason = damage ?? problem?.reason ?? (this.reading.settings.sql ? undefined : keyError?.reason);
    if (reason !== undefined) {
      const isKeyed = keySlots.length > 0 && !keyError && (damage === undefined || this.keySurvives(row));
      const isReadable = isKeyed && keySlots.every(({ column, value }) => !column || value !== undefined);
      return writer.reject(row.line, reason + advice, this.asWritten(row), isReadable ? this.keyOf(row) : 'unreadable');
    }
    writer.begin();
    for (const { field, cell, ignored, column, value, plainLength, isUnnamed } of slots) {
      if (value !== undefined) writer.value(field, value, ignored);
      else if (plainLength > 0 && column!.type === 'number') writer.literal(field, row, cell, ignored, plainLength);
      else if (!isUnnamed || !row.isBlank(cell)) writer.cell(field, row, cell, ignored);
    }
    for (let part = 0; part < keySlots.length; part++) {
      const { cell, value } = keySlots[part]!;
      if (value === undefined) writer.keyCell(part, row, cell);
      else writer.keyValue(part, value);
    }
    writer.end(row.line);
  }

  /** For a row of totals, units or a trailer. Unlike a row with an unreadable key, it does not stop deletions. */
  setAside(row: Row, reason: string): void {
    this.convert(row, true);
    const key = this.keyOf(row);
    // A count that stands in the key's column must not shield the record that has this number.
    const isCount = Number(this.keyOf(row, this.keyCells).join()) === this.writer.rows;
    const isKeyed = this.keyCells.length > 0 && !this.reading.keyError(key) && !isCount;
    this.writer.setAside++;
    this.writer.reject(row.line, reason, this.asWritten(row), isKeyed ? key : 'none');
  }

  hasLostKey(row: Row): boolean {
    return this.damageOf(row) !== undefined && !this.keySurvives(row);
  }

  private damageOf(row: Row): string | undefined {
    const { names, width, slots } = this.layout;
    const { problem } = row;
    if (problem) return problem.cell === undefined ? problem.cause : `${this.nameOf(problem.cell)} ${problem.cause}`;
    const formula = row.uncalculated?.find((cell) => slots.some((slot) => slot.cell === cell));
    if (formula !== undefined)
      return `${this.nameOf(formula)} is a formula that was never calculated. Ask the partner to open the workbook in a spreadsheet program, and save it`;
    if (row.count >= width ? row.count <= this.mostCells && isBlankFrom(row, names.length) : !this.kind.hasFixedWidth)
      return undefined;
    const escaped =
      row.count > width && !this.reading.settings.escape ? textsOf(row).findIndex((text) => text.endsWith('\\')) : -1;
    const hint = escaped < 0 ? '' : `, and ${this.nameOf(escaped)} ends in a backslash.${ESCAPE_HINT}`;
    return `the row has ${counted(row.count, 'cell')}, and the header has ${width}${hint}`;
  }

  private nameOf(cell: number): string {
    return quoted(this.layout.names[cell] ?? `column_${cell + 1}`);
  }

  /** A damaged row's cells may have shifted, and must not be taken as showing how a column is spelled. */
  private convert(row: Row, keyOnly: boolean): RowError | undefined {
    let problem: RowError | undefined;
    for (const slot of this.converted) {
      const { column, cell, isKey } = slot;
      slot.value = undefined;
      if (keyOnly && !isKey) continue;
      slot.plainLength = row.chars && cell >= 0 && !isKey ? column!.plainLength(row.chars(cell)) : 0;
      if (slot.plainLength > 0) continue;
      const given = cell < 0 ? undefined : column!.type ? row.value(cell) : row.text(cell);
      const value = column!.convert(given, row.line);
      if (value instanceof RowError) problem ??= value;
      else slot.value = value;
    }
    return problem;
  }

  /** Checks the usual case without creating strings. */
  private hasPlainKey(row: Row): boolean {
    for (const { cell, column } of this.keyCells)
      if (column || row.isBlank(cell) || row.size(cell) > LIMITS.keyLength) return false;
    return true;
  }

  /** A lost or stray separator shifts every cell after it, and a cut row's last cell may be cut too. */
  private keySurvives(row: Row): boolean {
    const { keyCells } = this;
    if (row.problem && row.problem.cell === undefined) return keyCells.length === 0;
    if (!this.kind.hasFixedWidth) return !keyCells.some(({ cell }) => row.uncalculated?.includes(cell));
    return (
      row.count > keyCells.length && keyCells.every(({ cell }) => cell < keyCells.length && row.initial(cell) !== QUOTE)
    );
  }

  private keyOf(row: Row, slots = this.layout.keySlots): string[] {
    return slots.map(({ cell, column, value }) => (column ? textOf(value) : row.text(cell)));
  }

  private asWritten(row: Row): Fields {
    return new Map(textsOf(row).map((text, cell) => [this.layout.names[cell] ?? `column_${cell + 1}`, text]));
  }
}
