import { CLOSE_OBJECT, OPEN_OBJECT, QUOTE } from '../ascii.js';
import { skipValue } from '../values/json-bytes.js';
import { RowWriter } from './row-writer.js';

const NULL = Buffer.from('null');

/** Writes each message byte for byte, as an item of an array. */
export class JsonWriter extends RowWriter {
  override readonly joiner = Buffer.from(',\n');

  protected write(start: number): number {
    const end = skipValue(this.json, start);
    this.length += this.json.copy(this.out, this.length, start, end);
    return end;
  }
}

/** Writes each message on one line: whole, or else the fields of the schema. */
export class JsonLinesWriter extends RowWriter {
  private readonly names = this.columns.map(({ name }, column) =>
    Buffer.from(`${column > 0 ? ',' : ''}${JSON.stringify(name)}:`),
  );

  protected write(start: number): number {
    let end = this.valueStarts.length > 0 ? this.findValues(start) : start;
    if (this.columns.length > 0) this.project();
    else end = this.compactJson(start);
    this.newline();
    return end;
  }

  private project(): void {
    const { out, names } = this;
    out[this.length++] = OPEN_OBJECT;
    for (let column = 0; column < names.length; column++) {
      this.bytes(names[column]!);
      const at = this.valueIn(column);
      const dateFormat = this.dateFormats[column];
      if (at === 0) this.bytes(NULL);
      else if (dateFormat === undefined) this.compactJson(at);
      else {
        out[this.length++] = QUOTE;
        this.date(at, dateFormat);
        out[this.length++] = QUOTE;
      }
    }
    out[this.length++] = CLOSE_OBJECT;
  }
}
