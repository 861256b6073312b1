import { LIMITS } from './limits.js';
import type { RecordCursor } from './record-cursor.js';
import { ignoredUnder, type Ignored } from './records/ignored.js';
import type { Field, RecordWriter } from './records/record-writer.js';
import { textAt, type Fields } from './values/value.js';

/** Cut to just over the limit, a key still matches none of a version's. */
export const keyPartsOf = (record: Fields, key: string[]): string[] =>
  key.map((path) => textAt(record, path).slice(0, LIMITS.keyLength + 1));

/** Hands records that are spelled as ours to a writer. It copies bytes, which is several times faster than parsing them. */
export class RecordCopier {
  private readonly members: { field: Field; ignored: Ignored }[] = [];
  private readonly keyFields: number[];
  private readonly hasDateKey: boolean;

  /** The cursor must have been made with the names in `key`. */
  constructor(
    private readonly record: RecordCursor,
    private readonly writer: RecordWriter,
    private readonly key: string[],
  ) {
    this.keyFields = key.map((name) => record.names.indexOf(name));
    this.hasDateKey = key.some((name) => writer.field(name).isDate);
  }

  hasPlainKey(): boolean {
    for (const number of this.keyFields) if (!this.record.isPlainKey(number)) return false;
    return !this.hasDateKey;
  }

  /** Writes the cursor's current record. */
  copy(origin: number): void {
    const { record, writer, members, keyFields } = this;
    const { names, order, count } = record;
    writer.begin();
    for (let place = 0; place < count; place++) {
      const number = order[place]!;
      const { field, ignored } = (members[number] ??= {
        field: writer.field(names[number]!),
        ignored: ignoredUnder(writer.ignored, names[number]!),
      });
      if (field.isDate || record.isNested(number)) writer.value(field, record.value(number), ignored);
      else if (record.isText(number)) writer.cell(field, record, number, ignored);
      else writer.literal(field, record, number, ignored);
    }
    if (this.hasPlainKey())
      for (let part = 0; part < keyFields.length; part++) writer.keyCell(part, record, keyFields[part]!);
    else {
      const fields = new Map(order.slice(0, count).map((number) => [names[number]!, record.value(number)]));
      keyPartsOf(fields, this.key).forEach((text, part) => writer.keyValue(part, text));
    }
    writer.end(origin);
  }
}
