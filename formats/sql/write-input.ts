import * as ascii from '../ascii.js';
import { withCursors } from '../line-cursor.js';
import type { RecordsRead } from '../read-records.js';
import type { ReadSettings } from '../read-settings.js';
import { Snippet, withWriters, type ByteWriter } from '../records/byte-writer.js';
import { folded } from '../values/value.js';
import { withIndex } from '../records/index-entry.js';
import { RecordCursor } from '../record-cursor.js';
import { ShapeLearner, startingShape, type Hints, type Shape } from './shapes.js';
import { sqlCase } from './syntax.js';

interface InputRequest {
  read: Pick<RecordsRead, 'files' | 'isTable' | 'memory'>;
  columns: ReadSettings['columns'];
  /** From the feed's earlier files. */
  shapes: [name: string, shape: Shape][];
  hints: Hints;
  /** The names, in `sqlCase`, of the fields whose values DuckDB needs. By default all. */
  wanted: string[] | undefined;
  to: string;
}

/** A column of `records`. */
export interface InputField {
  name: string;
  /** Only if its values were written. */
  shape?: Shape;
}

export interface Input {
  fields: InputField[];
  /** The line of the last record. */
  lastLine: number;
}

const { CLOSE_OBJECT, QUOTE } = ascii;
const ROW = new Snippet('{"row":"');
const [MINUS, POINT, ZERO, NINE] = [0x2d, 0x2e, 0x30, 0x39];

/**
 * Writes the records as JSON Lines for DuckDB, and finds the type of each field. A field is named by its number, and `row`
 * is where the record's entry in the index starts.
 */
export function writeQueryInput({ read, columns = {}, shapes, hints, wanted, to }: InputRequest): Input {
  const { names, absent = [], isXml = false } = read.memory;
  const learner = new ShapeLearner(hints, isXml);
  const earlier = new Map(shapes.map(([name, shape]) => [folded(name), shape]));
  const declared = new Map(Object.entries(columns).map(([name, { type }]) => [folded(name), type]));
  const fieldFor = (name: string): InputField => {
    const type = declared.get(folded(name)) ?? (read.isTable ? 'text' : undefined);
    const isWanted = wanted?.includes(sqlCase(name)) ?? true;
    return { name, shape: isWanted ? startingShape(type, earlier.get(folded(name))) : undefined };
  };
  // In XML and JSON, fields come and go. But a table that lacks a column must fail the query that needs it.
  const fields = names.filter((name) => !read.isTable || !absent.includes(name)).map(fieldFor);
  for (;;) {
    const lastLine = withWriters({ to }, (out) => writeRows(read, fields, fieldFor, learner, out.to));
    for (const { name, shape } of fields) if (shape) learner.complete(shape, name);
    if (!learner.isStale) return { fields, lastLine };
    learner.isStale = false;
  }
}

function writeRows(
  { files }: InputRequest['read'],
  fields: InputField[],
  fieldFor: (name: string) => InputField,
  learner: ShapeLearner,
  out: ByteWriter,
): number {
  return withCursors({ lines: files.records }, ({ lines }) =>
    withIndex(files.index, (index) => {
      const record = new RecordCursor(
        lines,
        fields.map(({ name }) => name),
      );
      const labels: Snippet[] = [];
      let lastLine = 0;
      while (record.next() && index.next()) {
        lastLine = index.origin;
        out.snippet(ROW);
        out.number(index.position);
        out.byte(QUOTE);
        for (let position = 0; position < record.count; position++) {
          const field = record.order[position]!;
          const { name, shape } = (fields[field] ??= fieldFor(record.names[field]!));
          if (!shape) continue;
          out.snippet((labels[field] ??= new Snippet(`,"${field}":`)));
          if (copyPlain(record, field, shape, out)) continue;
          const value = record.value(field);
          learner.learn(shape, value, name);
          out.text(learner.written(shape, value));
        }
        out.byte(CLOSE_OBJECT);
        out.endLine();
      }
      return lastLine;
    }),
  );
}

/** Most values fit the shape that their field already has, and need not be parsed. */
function copyPlain(record: RecordCursor, field: number, shape: Shape, out: ByteWriter): boolean {
  const { lines } = record;
  const start = record.starts[field]!;
  const end = record.ends[field]!;
  if (record.isText(field)) {
    const fits = shape.kind === 'text' || (shape.kind === 'date' && end - start === '"2027-01-31"'.length);
    if (fits) out.copy(lines.view, start, end);
    return fits;
  }
  if (shape.kind !== 'number') return false;
  const first = lines.bytes[start] === MINUS ? start + 1 : start;
  let point = end;
  for (let at = first; at < end; at++) {
    const byte = lines.bytes[at]!;
    if (byte === POINT) point = at;
    else if (byte < ZERO || byte > NINE) return false;
  }
  const whole = lines.bytes[first] === ZERO ? 0 : point - first;
  if (whole > (shape.whole ?? 0) || end - point - 1 > (shape.scale ?? 0)) return false;
  out.byte(QUOTE);
  out.copy(lines.view, start, end);
  out.byte(QUOTE);
  return true;
}
