import { foldName, quoted, quotedList } from '../../domain/text.js';
import type { Total } from '../frame.js';
import { unreadable } from '../limits.js';
import type { Column } from '../records/column.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import type { Reading } from '../records/reading.js';
import type { Field, RecordWriter } from '../records/record-writer.js';
import type { Value } from '../values/value.js';
import type { Header } from './find-header.js';

/** One field of a table's records. */
export interface Slot {
  field: Field;
  /** -1 for a constant, a fact about the file, or a column that the table may lack and does. */
  cell: number;
  ignored: Ignored;
  /** Without one, the cell goes into the record as it is. */
  column: Column | undefined;
  /** What `column` made of the current row. */
  value: Value | undefined;
  /** In place of `value`: how many of the cell's first bytes are that value. */
  plainLength: number;
  isKey: boolean;
  /** A column with no name gives a field only in the rows where it has a value. */
  isUnnamed: boolean;
}

export interface TableLayout {
  /** For each cell of the header, made unique. */
  names: string[];
  /** The cells that a row must have. */
  width: number;
  slots: Slot[];
  keySlots: Slot[];
  /** The cells that a trailer or a preamble gives the total of. */
  summed: { cell: number; total: Total }[];
}

export function layOut(header: Header, reading: Reading, writer: RecordWriter): TableLayout {
  const written = header.names.map((name) => name.trim().normalize('NFC'));
  const names = uniqueNames(written);
  requireWanted(written, names, header.line, reading);
  const slotFor = (name: string, cell: number, column?: Column): Slot => ({
    field: writer.field(name),
    cell,
    ignored: ignoredUnder(writer.ignored, name),
    column,
    value: undefined,
    plainLength: 0,
    isKey: false,
    isUnnamed: written[cell] === '' && !column && !reading.isKey(name),
  });
  const slots = names.flatMap((name, cell) => {
    const mapping = reading.mappingOf(name);
    return typeof mapping === 'string'
      ? [slotFor(mapping, cell)]
      : mapping.map((column) => slotFor(column.name, cell, column));
  });
  for (const column of reading.columns) {
    column.isInFile = slots.some((slot) => slot.column === column);
    if (!column.isInFile) slots.push(slotFor(column.name, -1, column));
  }
  // Such a cell can be copied as bytes.
  for (const slot of slots) if (slot.cell >= 0 && slot.column?.keepsText) slot.column = undefined;
  for (const [cell, name] of names.entries()) if (written[cell]) reading.noteFileField(name);
  for (const { field, isUnnamed } of slots) if (!isUnnamed) reading.noteName(field.name);

  const keySlots = reading.key.map((name) => {
    const slot = slots.find(({ field }) => foldName(field.name) === foldName(name));
    if (slot) return Object.assign(slot, { isKey: true });
    throw unreadable(`\`key\` names ${quoted(name)}, which \`columns\` renames. Give \`key\` the new name.`);
  });
  const summed = (reading.frame?.totals ?? []).map((total) => {
    const cell = names.findIndex((name) => foldName(name) === foldName(total.from));
    if (cell >= 0) return { cell, total };
    throw unreadable(
      `there is no column ${quoted(total.from)} for {sum:${total.column.name}}. The columns are ${quotedList(names)}.`,
    );
  });
  return { names, width: written.findLastIndex(Boolean) + 1, slots, keySlots, summed };
}

function uniqueNames(written: string[]): string[] {
  const reserved = new Set(written.map(foldName));
  const times = new Map<string, number>();
  return written.map((name, cell) => {
    const base = name || `column_${cell + 1}`;
    for (;;) {
      const time = (times.get(foldName(base)) ?? 0) + 1;
      times.set(foldName(base), time);
      const unique = time === 1 ? base : `${base}_${time}`;
      if (unique === name || !reserved.has(foldName(unique))) return unique;
    }
  });
}

function requireWanted(written: string[], names: string[], line: number, { wantedNames }: Reading): void {
  const timesIn = (list: string[], wanted: string) => list.filter((name) => foldName(name) === foldName(wanted)).length;
  const missing = wantedNames.filter((wanted) => timesIn(names, wanted) === 0);
  if (missing.length > 0) {
    throw unreadable(
      `there is no column ${quotedList(missing)}. The columns are ${quotedList(names)}. ` +
        'Check `key` and `columns`, or set `separator` or `header_row`. A column that may be missing needs `required: false`.',
      line || undefined,
    );
  }
  const twice = wantedNames.find((wanted) => timesIn(written, wanted) > 1);
  if (twice)
    throw unreadable(`two columns are called ${quoted(twice)}, so \`key\` or \`columns\` could mean either.`, line);
}
