import { LIMITS } from '../limits.js';
import { withCursors } from '../line-cursor.js';
import { RecordCursor } from '../record-cursor.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import type { Field, RecordWriter } from '../records/record-writer.js';
import { textAt, type Fields } from '../values/value.js';

/** DuckDB takes no endless line. Cut to just over the limit, a key still matches none of a version's. */
export const keyPartsOf = (record: Fields, key: string[]): string[] =>
  key.map((path) => textAt(record, path).slice(0, LIMITS.keyLength + 1));

/** Hands a file of our own records to a writer. It copies texts as bytes, which is several times faster than parsing them. */
export function rewriteRecords(path: string, writer: RecordWriter, key: string[]): void {
  withCursors({ lines: path }, ({ lines }) => {
    // Each name that a cursor meets stays in its memory, and records may have any number of names.
    while (rewriteSome(new RecordCursor(lines, key, Infinity), writer, key));
  });
}

/** Returns whether there may be more records. */
function rewriteSome(record: RecordCursor, writer: RecordWriter, key: string[]): boolean {
  const members: { field: Field; ignored: Ignored }[] = [];
  const keyFields = key.map((name) => record.names.indexOf(name));
  const isPlain = (number: number) => record.isPlainKey(number) && !members[number]!.field.isDate;
  while (record.next()) {
    const { names, order, count } = record;
    writer.begin();
    for (let place = 0; place < count; place++) {
      const number = order[place]!;
      const name = names[number]!;
      const { field, ignored } = (members[number] ??= {
        field: writer.field(name),
        ignored: ignoredUnder(writer.ignored, name),
      });
      if (record.isText(number) && !field.isDate) writer.cell(field, record, number, ignored);
      else writer.value(field, record.value(number), ignored);
    }
    if (keyFields.every(isPlain)) keyFields.forEach((number, part) => writer.keyCell(part, record, number));
    else {
      const fields = new Map(order.slice(0, count).map((number) => [names[number]!, record.value(number)]));
      keyPartsOf(fields, key).forEach((text, part) => writer.keyValue(part, text));
    }
    writer.end(writer.records);
    if (names.length > LIMITS.names) return true;
  }
  return false;
}
