import { appendFileSync } from 'node:fs';
import { quoted } from '../../domain/text.js';
import { fileChunks } from '../file-chunks.js';
import { LIMITS, tooLong, unreadable } from '../limits.js';
import { fileLines, numberIn, withCursors, type LineCursor, type Span } from '../line-cursor.js';
import type { ReadRequest } from '../read-feed.js';
import { recordFilesIn, type RecordsRead } from '../read-records.js';
import { withWriters } from '../records/byte-writer.js';
import { Reading } from '../records/reading.js';
import { RecordWriter } from '../records/record-writer.js';
import { readNumber } from '../values/numbers.js';
import { Literal, NULL, textAt, type Fields, type Value } from '../values/value.js';
import { indexNumber, lineIn, parseValue, RecordCursor } from './record-cursor.js';
import type { Kind, QueryResult } from './run-query.js';
import type { Input } from './write-input.js';

interface ResultRequest extends Pick<ReadRequest, 'settings' | 'folder'> {
  facts: NonNullable<ReadRequest['facts']> | { name: string };
  /** The records that the query read. */
  source: RecordsRead['files'];
  input: Input;
  result: QueryResult;
  output: string;
}

export interface ResultWritten extends Pick<RecordsRead, 'files' | 'records' | 'errors' | 'unkeyed'> {
  firstError: string | undefined;
  /** For each column, whether some record has a value in it. */
  isFilled: boolean[];
  /** Whether some record comes from the file's last one alone. */
  hasLast: boolean;
}

/** A double is exact to this many digits. The rest is noise, as in 0.3 / 3. */
const FLOAT_DIGITS = 15;

/** Makes records of a query's rows, as a reader would. The errors and bad keys of the file come first. */
export function writeQueryResult(request: ResultRequest): ResultWritten {
  const { source, output, folder, settings } = request;
  const files = recordFilesIn(folder);
  const { errors, badKeys } = source;
  const added = { errors: `${errors}.added`, badKeys: `${badKeys}.added` };
  const written = withCursors({ rows: output, lines: source.records, index: source.index }, (cursors) =>
    withWriters({ ...files, ...added }, (writers) => writeRows(request, cursors, new RecordWriter(writers, settings))),
  );
  for (const chunk of fileChunks(added.errors)) appendFileSync(errors, chunk);
  for (const chunk of fileChunks(added.badKeys)) appendFileSync(badKeys, chunk);
  return { ...written, files: { ...files, errors, badKeys } };
}

function writeRows(
  { input, result, settings, facts, source }: ResultRequest,
  { rows, lines, index }: Record<'rows' | 'lines' | 'index', LineCursor>,
  writer: RecordWriter,
): Omit<ResultWritten, 'files'> {
  const { columns } = result;
  const reading = new Reading(settings, facts);
  const record = new RecordCursor(
    lines,
    input.fields.map(({ name }) => name),
  );
  const isFilled = columns.map(() => false);
  const incomplete = new Set(result.rows === 'group' ? fileLines(source.badKeys) : []);
  let hasLast = false;
  for (let number = 1; rows.next(); number++) {
    const [row, ...cells] = rows.cells();
    let line = number;
    if (result.rows !== 'unknown') {
      line = lineIn(index.moveTo(numberIn(row!)));
      lines.moveTo(indexNumber(index, index.end));
      record.split();
    }
    if (rows.end - rows.start > LIMITS.recordBytes) throw tooLong(line, ' `sql` made it.');
    const present = record.order.slice(0, record.count);
    const starred = present.flatMap((field) => columns.filter((at) => at.field === field && at.isFromStar));
    const fields: Fields = new Map();
    for (const column of columns) {
      if (column.kind) fields.set(column.name, computed(cells.shift()!, column.kind, column.name, line));
      else if (!column.isFromStar)
        fields.set(column.name, present.includes(column.field) ? record.value(column.field) : NULL);
      else if (present.includes(column.field)) {
        const next = starred.shift()!;
        fields.set(next.name, record.value(next.field!));
      }
    }
    for (const [position, { name }] of columns.entries()) isFilled[position] ||= (fields.get(name) ?? NULL) !== NULL;
    const key = reading.key.map((path) => textAt(fields, path));
    const keyError = reading.keyError(key);
    if (keyError) writer.reject(line, keyError.reason, fields, 'unreadable');
    else if (incomplete.has(writer.keyOf(key))) writer.reject(line, INCOMPLETE, fields, key);
    else writer.record(fields, key, line);
    hasLast ||= result.rows === 'record' && line === input.lastLine;
  }
  writer.finish();
  const { records, errors, unkeyed, firstError } = writer;
  return { records, errors, unkeyed, firstError, isFilled, hasLast };
}

const INCOMPLETE = '`sql` groups this row with a bad row, so the group is incomplete';

function computed({ bytes, start, end }: Span, kind: Kind, name: string, line: number): Value {
  try {
    return tidied(parseValue(bytes.toString('utf8', start, end)), kind);
  } catch {
    // DuckDB writes these as bare words, which are not JSON.
    throw unreadable(`\`sql\` gives ${quoted(name)} a number that is infinite or NaN, or nests it too deeply.`, line);
  }
}

/** Spells numbers and times as `columns` does, so that they do not depend on the types that DuckDB chose. */
function tidied(value: Value, kind: Kind | undefined): Value {
  if (Array.isArray(value)) return value.map((item) => tidied(item, Array.isArray(kind) ? kind[0] : undefined));
  if (value instanceof Map) {
    for (const [name, member] of value)
      value.set(name, tidied(member, kind instanceof Map ? kind.get(name) : undefined));
    return value;
  }
  if (typeof value === 'string') return kind === 'date' ? value.replace(' ', 'T').replace(/\+00$/, 'Z') : value;
  if (!/\d/.test(value.text)) return value;
  const digits = kind === 'float' ? Number(value.text).toPrecision(FLOAT_DIGITS) : value.text;
  return new Literal(readNumber(digits, '.') ?? digits);
}
