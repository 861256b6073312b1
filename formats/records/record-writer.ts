import * as ascii from '../ascii.js';
import { LIMITS } from '../limits.js';
import { ignoredFields, type ReadSettings } from '../read-settings.js';
import { inUtc } from '../values/dates.js';
import { folded, Literal, textOf, toJson, type Fields, type Value } from '../values/value.js';
import { Snippet, type ByteWriter } from './byte-writer.js';
import { Fingerprint, seedOfName, seedUnder } from './fingerprint.js';
import { ignoredPaths, ignoredUnder, type Ignored } from './ignored.js';
import { beginEntry, endEntry } from './index-entry.js';
import { errorEntry, JsonArray } from './json-array.js';

const { CLOSE_ARRAY, CLOSE_OBJECT, COMMA, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = ascii;

/** What reading a file leaves in its folder. */
export type RecordFile =
  /** The `json` stage. */
  | 'records'
  /** An `Entry` for each record, in order. */
  | 'index'
  /** An entry of `_error` on each line. */
  | 'errors'
  /** The keys of the rows in error. */
  | 'badKeys';

/** Cells that can write themselves, escaped for JSON, without becoming strings. */
export interface Cells {
  writeCell(index: number, out: ByteWriter): void;
}

export const KEY_SEPARATOR = 0x1f;

/** A name, with what writing it takes worked out once. */
export class Field {
  readonly label: Snippet;
  readonly seed: number;

  constructor(
    readonly name: string,
    readonly isDate: boolean,
  ) {
    this.label = new Snippet(`,${JSON.stringify(name)}:`);
    this.seed = seedOfName(name);
  }
}

export class RecordWriter {
  errors = 0;
  /** How many of `errors` are rows about the table. */
  setAside = 0;
  /** How many rows in error have no readable key, and where the first is. */
  unkeyed?: { count: number; line: number };
  firstError?: string;
  readonly ignored: Ignored;
  /** Of the record that is being written. */
  readonly fingerprint = new Fingerprint();
  private readonly array: JsonArray;
  private readonly out: ByteWriter;
  private readonly fields = new Map<string, Field>();
  /** A typed date may keep its offset in the record. Keys and fingerprints take it in UTC, as one instant is one value. */
  private readonly dates: Set<string>;
  private readonly isDatePart: boolean[];
  private isFirstField = true;
  private start = 0;
  private head = 0;

  constructor(
    private readonly files: Record<RecordFile, ByteWriter>,
    settings: ReadSettings,
    /** Called after each record or error. */
    private readonly onRow: () => void = () => {},
  ) {
    this.out = files.records;
    this.array = new JsonArray(files.records);
    this.ignored = ignoredPaths(ignoredFields(settings));
    const columns = Object.entries(settings.columns ?? {});
    this.dates = new Set(columns.flatMap(([name, { type }]) => (type === 'date' ? folded(name) : [])));
    this.isDatePart = (settings.key ?? []).map((name) => this.dates.has(folded(name)));
  }

  get records(): number {
    return this.array.count;
  }

  /** The rows that stand for a record, bad ones too. */
  get rows(): number {
    return this.records + this.errors - this.setAside;
  }

  field(name: string): Field {
    let field = this.fields.get(name);
    if (!field) {
      if (this.fields.size > LIMITS.names) this.fields.clear();
      this.fields.set(name, (field = new Field(name, this.dates.has(folded(name)))));
    }
    return field;
  }

  /** A key as the index holds it. Its parts are escaped as in JSON, so it has no tab and no line end. */
  keyOf(parts: string[]): string {
    return parts.map((text, part) => JSON.stringify(this.keyText(part, text)).slice(1, -1)).join('\x1f');
  }

  record(fields: Fields, key: string[], line: number): void {
    this.begin();
    for (const [name, value] of fields) this.value(this.field(name), value, ignoredUnder(this.ignored, name));
    key.forEach((part, position) => this.keyValue(position, part));
    this.end(line);
  }

  /** For writing a record piece by piece: its fields, then its key's parts, then `end`. */
  begin(): void {
    this.array.beginItem();
    this.start = this.out.position;
    this.head = beginEntry(this.files.index);
    this.out.byte(OPEN_OBJECT);
    this.isFirstField = true;
  }

  cell(field: Field, cells: Cells, index: number, ignored: Ignored): void {
    const { out } = this;
    this.label(field, this.isFirstField);
    this.isFirstField = false;
    out.byte(QUOTE);
    const start = out.length;
    cells.writeCell(index, out);
    if (ignored !== true) this.fingerprint.add(field.seed, out, start);
    out.byte(QUOTE);
  }

  /** For a cell that is written as a JSON number, `true`, `false` or `null`. `length` cuts it. */
  literal(field: Field, cells: Cells, index: number, ignored: Ignored, length?: number): void {
    const { out } = this;
    this.label(field, this.isFirstField);
    this.isFirstField = false;
    const start = out.length;
    cells.writeCell(index, out);
    if (length !== undefined) out.length = start + length;
    if (ignored !== true) this.fingerprint.add(~field.seed, out, start);
  }

  value(field: Field, value: Value, ignored: Ignored): void {
    this.label(field, this.isFirstField);
    this.isFirstField = false;
    const start = this.out.length;
    const compared = field.isDate && typeof value === 'string' ? inUtc(value) : value;
    this.write(compared, field.seed, ignored);
    if (compared === value) return;
    this.out.length = start;
    this.write(value, field.seed, true);
  }

  keyCell(part: number, cells: Cells, index: number): void {
    if (part > 0) this.files.index.byte(KEY_SEPARATOR);
    cells.writeCell(index, this.files.index);
  }

  keyValue(part: number, value: Value | undefined): void {
    if (part > 0) this.files.index.byte(KEY_SEPARATOR);
    this.files.index.escaped(this.keyText(part, textOf(value)));
  }

  end(line: number): void {
    this.out.byte(CLOSE_OBJECT);
    endEntry(this.files.index, this.head, line, this.start, this.fingerprint);
    this.fingerprint.clear();
    this.onRow();
  }

  /** `key` is the row's own, `unreadable`, or `none` for a row that stands for no record. */
  reject(line: number, reason: string, record: Value, key: string[] | 'unreadable' | 'none'): void {
    this.errors++;
    this.firstError ??= `line ${line}: ${reason}`;
    this.files.errors.line(errorEntry({ stage: 'transform', reason, line }, toJson(record)));
    if (key === 'unreadable')
      this.unkeyed = { count: (this.unkeyed?.count ?? 0) + 1, line: this.unkeyed?.line ?? line };
    else if (key !== 'none') this.files.badKeys.line(this.keyOf(key));
    this.onRow();
  }

  finish(): void {
    this.array.end();
  }

  private keyText(part: number, text: string): string {
    return this.isDatePart[part] ? inUtc(text) : text;
  }

  private label({ label }: Field, isFirst: boolean): void {
    this.out.copy(label.view, isFirst ? 1 : 0, label.length);
  }

  private write(value: Value, seed: number, ignored: Ignored): void {
    const { out } = this;
    const start = out.length;
    if (typeof value === 'string') {
      out.byte(QUOTE);
      out.escaped(value);
      if (ignored !== true) this.fingerprint.add(seed, out, start + 1);
      out.byte(QUOTE);
      return;
    }
    if (value instanceof Literal) out.escaped(value.text);
    else if (Array.isArray(value)) {
      out.byte(OPEN_ARRAY);
      for (const [position, item] of value.entries()) {
        if (position > 0) out.byte(COMMA);
        this.write(item, seedUnder(seed, position), ignored);
      }
      out.byte(CLOSE_ARRAY);
    } else {
      out.byte(OPEN_OBJECT);
      for (const [name, member] of value) {
        const field = this.field(name);
        this.label(field, out.length === start + 1);
        this.write(member, seedUnder(seed, field.seed), ignoredUnder(ignored, name));
      }
      out.byte(CLOSE_OBJECT);
    }
    // An array or object adds its closing bracket, so that an empty one counts too.
    if (ignored !== true) this.fingerprint.add(~seed, out, value instanceof Literal ? start : out.length - 1);
  }
}
