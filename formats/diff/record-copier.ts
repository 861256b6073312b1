import * as ascii from '../ascii.js';
import { LIMITS } from '../limits.js';
import type { Span } from '../line-cursor.js';
import { nextToEscape, type ByteWriter } from '../records/byte-writer.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import type { Cells, Field, RecordWriter } from '../records/record-writer.js';
import { parseRecord } from '../tree/json-parser.js';
import { skipString, skipValue, textOf } from '../values/json-bytes.js';
import { textAt, type Fields } from '../values/value.js';

const { BACKSLASH, COMMA, QUOTE } = ascii;

interface Member {
  field: Field;
  ignored: Ignored;
  /** Its place in the key, or -1. */
  keyPart: number;
}

/** DuckDB takes no endless line. Cut to just over the limit, a key still matches none of a version's. */
export const keyPartsOf = (record: Fields, key: string[]): string[] =>
  key.map((path) => textAt(record, path).slice(0, LIMITS.keyLength + 1));

/** Hands records that we wrote to a writer. It copies texts as bytes, which is several times faster than parsing them. */
export class RecordCopier implements Cells {
  /** Of the last record. The next one nearly always has the same names. */
  private readonly members: Member[] = [];
  /** The start and the end of each part of the key, and then of the present value. */
  private readonly bounds: number[] = [];
  private view!: DataView;

  constructor(
    private readonly writer: RecordWriter,
    private readonly key: string[],
  ) {}

  /** `line` holds one record, and perhaps a comma. */
  copy(line: Span): void {
    const { writer, key, bounds } = this;
    const { bytes, view } = line;
    const last = bytes[line.end - 1] === COMMA ? line.end - 2 : line.end - 1;
    let plainKeyParts = 0;
    this.view = view;
    writer.begin();
    for (let [at, place] = [line.start + 1, 0], end; at < last; at = end + 1) {
      const { field, ignored, keyPart } = this.memberAt(line, at, place++);
      const start = at + field.label.length - 1;
      if (bytes[start] !== QUOTE || field.isDate) {
        end = skipValue(bytes, start);
        writer.value(field, parseRecord(`{"":${bytes.toString('utf8', start, end)}}`).get('')!, ignored);
        continue;
      }
      for (end = nextToEscape(view, start + 1); bytes[end] === BACKSLASH;) end = nextToEscape(view, end + 2);
      const isKey = keyPart >= 0 && end - start <= LIMITS.keyLength;
      const cell = isKey ? keyPart : key.length;
      bounds[2 * cell] = start + 1;
      bounds[2 * cell + 1] = end++;
      writer.cell(field, this, cell, ignored);
      if (isKey) plainKeyParts++;
    }
    if (plainKeyParts === key.length) for (let part = 0; part < key.length; part++) writer.keyCell(part, this, part);
    else {
      const record = parseRecord(bytes.toString('utf8', line.start, last + 1));
      keyPartsOf(record, key).forEach((text, part) => writer.keyValue(part, text));
    }
    writer.end(writer.records);
  }

  writeCell(index: number, out: ByteWriter): void {
    out.copy(this.view, this.bounds[2 * index]!, this.bounds[2 * index + 1]!);
  }

  private memberAt({ bytes }: Span, at: number, place: number): Member {
    const known = this.members[place];
    if (known) {
      // A label is a comma, the name in quotes, and a colon.
      const { view, length } = known.field.label;
      let same = 1;
      while (same < length && view.getUint8(same) === bytes[at + same - 1]) same++;
      if (same === length) return known;
    }
    const name = textOf(bytes, at, skipString(bytes, at));
    const { writer, key } = this;
    const member = {
      field: writer.field(name),
      ignored: ignoredUnder(writer.ignored, name),
      keyPart: key.indexOf(name),
    };
    return (this.members[place] = member);
  }
}
