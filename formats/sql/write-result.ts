import { quoted } from '../../domain/text.js';
import * as ascii from '../ascii.js';
import { appendContents } from '../file-chunks.js';
import { LIMITS, tooLong, unreadable } from '../limits.js';
import { fileLines, numberIn, withCursors, type LineCursor } from '../line-cursor.js';
import type { ReadRequest } from '../read-feed.js';
import { recordFilesIn, type RecordsRead } from '../read-records.js';
import { withWriters, type ByteWriter } from '../records/byte-writer.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import { withIndex } from '../records/index-entry.js';
import { Reading } from '../records/reading.js';
import { RecordWriter, type Field, type RecordFile } from '../records/record-writer.js';
import { readNumber } from '../values/numbers.js';
import { FALSE, folded, Literal, NULL, textAt, TRUE, type Fields, type Value } from '../values/value.js';
import { RecordCursor, valueIn } from '../record-cursor.js';
import { RecordExtender, type Cursors } from './record-extender.js';
import type { Kind, QueryResult, ResultColumn } from './run-query.js';
import type { Input } from './write-input.js';

const { TAB } = ascii;

interface ResultRequest extends Pick<ReadRequest, 'settings' | 'folder'> {
  facts: NonNullable<ReadRequest['facts']> | { name: string };
  /** The records that the query read. */
  source: RecordsRead['files'];
  /** Whether those are indexed by the same key as the result. */
  hasSameKey: boolean;
  input: Input;
  result: QueryResult;
  output: string;
}

export interface ResultWritten extends Pick<RecordsRead, 'files' | 'records' | 'errors' | 'unkeyed'> {
  firstError: string | undefined;
  /** For each computed column, whether some record has a value in it. */
  isFilled: boolean[];
  /** Whether some record comes from the file's last one alone. */
  hasLast: boolean;
}

/** Floating-point numbers are exact to this many digits. The rest is noise, as in 0.3 / 3. */
const EXACT_DIGITS = { float: 7, double: 15 };

/** Makes records of a query's rows, as a reader would. The errors and bad keys of the file come first. */
export function writeQueryResult(request: ResultRequest): ResultWritten {
  const { source, output, folder } = request;
  const files = recordFilesIn(folder);
  const { errors, badKeys } = source;
  const added = { errors: `${errors}.added`, badKeys: `${badKeys}.added` };
  const written = withCursors({ rows: output, lines: source.records }, (cursors) =>
    withIndex(source.index, (index) =>
      withWriters({ ...files, ...added }, (writers) =>
        new RowWriter(request, { ...cursors, index }, writers).writeAll(),
      ),
    ),
  );
  appendContents(errors, added.errors);
  appendContents(badKeys, added.badKeys);
  return { ...written, files: { ...files, errors, badKeys } };
}

/** A column of the result, with what writing it takes worked out once. */
interface Slot {
  column: ResultColumn;
  field: Field;
  ignored: Ignored;
  /** For a computed column, its value in the current row. */
  value: Value;
  isFilled: boolean;
}

class RowWriter {
  private readonly writer: RecordWriter;
  private readonly extender: RecordExtender | undefined;
  private readonly slots: Slot[];
  private readonly computed: Slot[];
  private readonly keySlots: Slot[];
  /** By field of the record: the slot that a star copies it to. */
  private readonly starSlots: (Slot | undefined)[] = [];
  private readonly reading: Reading;
  private readonly record: RecordCursor;
  /** The keys of groups that lack a row. */
  private readonly incomplete: Set<string>;
  /** Where the key is only text that is copied, the fields that hold it. */
  private readonly keyFields: number[] | undefined;

  constructor(
    private readonly request: ResultRequest,
    private readonly cursors: Cursors,
    files: Record<RecordFile, ByteWriter>,
  ) {
    const { input, result, settings, facts, source } = request;
    const writer = (this.writer = new RecordWriter(files, settings));
    const { key } = (this.reading = new Reading(settings, facts));
    this.record = new RecordCursor(
      cursors.lines,
      input.fields.map(({ name }) => name),
    );
    this.slots = result.columns.map((column) => {
      const { name } = column;
      return {
        column,
        field: writer.field(name),
        ignored: ignoredUnder(writer.ignored, name),
        value: NULL,
        isFilled: false,
      };
    });
    this.computed = this.slots.filter(({ column }) => column.kind);
    this.keySlots = this.slots.filter(({ column }) => key.some((path) => startsPath(column.name, path)));
    for (const slot of this.slots)
      if (!slot.column.kind && slot.column.isFromStar) this.starSlots[slot.column.field] ??= slot;
    this.incomplete = new Set(result.rows === 'group' ? fileLines(source.badKeys) : []);
    const keyFields = key.map(
      (path) => this.keySlots.find(({ field }) => field.name === path && !field.isDate)?.column.field,
    );
    if (this.incomplete.size === 0 && keyFields.every((field) => field !== undefined)) this.keyFields = keyFields;
    const shape = { columns: result.columns, fields: input.fields, isKeyed: key.length > 0 };
    if (request.hasSameKey && result.rows === 'record')
      this.extender = RecordExtender.for(shape, cursors, files, writer);
  }

  writeAll(): Omit<ResultWritten, 'files'> {
    const { rows, lines, index } = this.cursors;
    const { result, input } = this.request;
    let hasLast = false;
    for (let number = 1; rows.next(); number++) {
      const rowEnd = endOfCell(rows, rows.start);
      let line = number;
      if (result.rows !== 'unknown') {
        line = index.moveTo(numberIn({ bytes: rows.bytes, view: rows.view, start: rows.start, end: rowEnd })).origin;
        lines.moveTo(index.start);
      }
      if (rows.end - rows.start > LIMITS.recordBytes) throw tooLong(line, ' `sql` made it.');
      hasLast ||= result.rows === 'record' && line === input.lastLine;
      if (this.extender?.write(rowEnd, line)) continue;
      if (result.rows !== 'unknown') this.record.split();
      let end = rowEnd;
      for (const slot of this.computed)
        slot.value = computed(rows, end + 1, (end = endOfCell(rows, end + 1)), slot.column, line);
      this.writeRow(line);
    }
    this.writer.finish();
    const { records, errors, unkeyed, firstError } = this.writer;
    const isFilled = this.slots.map(
      (slot, at) => slot.isFilled || this.extender?.isFilled[at - input.fields.length] === true,
    );
    return { records, errors, unkeyed, firstError, isFilled, hasLast };
  }

  private writeRow(line: number): void {
    const { writer, record, keyFields } = this;
    if (keyFields?.every((field) => record.isPlainKey(field))) {
      this.writeFields();
      for (let part = 0; part < keyFields.length; part++) writer.keyCell(part, record, keyFields[part]!);
      return writer.end(line);
    }
    const keyed = this.fieldsOf(this.keySlots);
    const key = this.reading.key.map((path) => textAt(keyed, path));
    const keyError = this.reading.keyError(key);
    if (keyError) return writer.reject(line, keyError.reason, this.fieldsOf(this.slots), 'unreadable');
    if (this.incomplete.size > 0 && this.incomplete.has(writer.keyOf(key)))
      return writer.reject(line, INCOMPLETE, this.fieldsOf(this.slots), key);
    this.writeFields();
    key.forEach((text, part) => writer.keyValue(part, text));
    writer.end(line);
  }

  /** A star leaves out the fields that a record lacks, and keeps the others in the record's own order. */
  private writeFields(): void {
    const { writer, record, starSlots } = this;
    writer.begin();
    let position = 0;
    for (let slot of this.slots) {
      const { column } = slot;
      if (column.kind) {
        slot.isFilled ||= slot.value !== NULL;
        writer.value(slot.field, slot.value, slot.ignored);
      } else if (record.has(column.field)) {
        let { field } = column;
        if (starSlots[field] === slot) {
          while (!starSlots[(field = record.order[position++]!)]);
          slot = starSlots[field]!;
        }
        if (record.isText(field) && !slot.field.isDate) writer.cell(slot.field, record, field, slot.ignored);
        else writer.value(slot.field, record.value(field), slot.ignored);
      } else if (!column.isFromStar) writer.value(slot.field, NULL, slot.ignored);
    }
  }

  private fieldsOf(slots: Slot[]): Fields {
    const fields: Fields = new Map();
    for (const { column, value } of slots)
      fields.set(column.name, !column.kind && this.record.has(column.field) ? this.record.value(column.field) : value);
    return fields;
  }
}

const INCOMPLETE = '`sql` groups this row with a bad row, so the group is incomplete';

/** Whether a dotted path leads through the field with this name. */
export const startsPath = (name: string, path: string): boolean => `${folded(path)}.`.startsWith(`${folded(name)}.`);

function endOfCell({ bytes, end }: LineCursor, at: number): number {
  while (at < end && bytes[at] !== TAB) at++;
  return at;
}

function computed(
  { bytes }: LineCursor,
  start: number,
  end: number,
  { name, kind }: ResultColumn,
  line: number,
): Value {
  try {
    return tidied(parsed(bytes, start, end), kind);
  } catch {
    // DuckDB writes these as bare words, which are not JSON.
    throw unreadable(`\`sql\` gives ${quoted(name)} a number that is infinite or NaN, or nests it too deeply.`, line);
  }
}

function parsed(bytes: Buffer, start: number, end: number): Value {
  try {
    return valueIn(bytes, start, end);
  } catch {
    // If a decimal type has no room for whole digits, DuckDB writes .5.
    const json = bytes.toString('utf8', start, end);
    const mended = Buffer.from(json.replace(/("(?:[^"\\]|\\.)*")|(?<!\d)\./g, (_, text?: string) => text ?? '0.'));
    return valueIn(mended, 0, mended.length);
  }
}

/** Spells numbers and times as `columns` does, so that they do not depend on the types that DuckDB chose. */
function tidied(value: Value, kind: Kind | undefined): Value {
  const ofItems = Array.isArray(kind) ? kind[0] : undefined;
  if (Array.isArray(value)) return value.map((item) => tidied(item, ofItems));
  if (value instanceof Map) {
    for (const [name, member] of value) value.set(name, tidied(member, kind instanceof Map ? kind.get(name) : ofItems));
    return value;
  }
  if (typeof value === 'string') return kind === 'date' ? value.replace(' ', 'T').replace(/\+00$/, 'Z') : value;
  if (value === NULL || value === TRUE || value === FALSE) return value;
  const digits =
    kind === 'float' || kind === 'double' ? Number(value.text).toPrecision(EXACT_DIGITS[kind]) : value.text;
  return new Literal(readNumber(digits, '.') ?? digits);
}
