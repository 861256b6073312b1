import { QuaysideError } from '../../domain/failures.js';
import { quoted } from '../../domain/text.js';
import * as ascii from '../ascii.js';
import { skipFiller, skipString, START_OF_NULL, textOf } from '../values/json-bytes.js';
import { ByteOutput } from './byte-output.js';

const { BACKSLASH, byteSet, CLOSE_ARRAY, CLOSE_OBJECT, COLON, OPEN_ARRAY, OPEN_OBJECT, QUOTE, SPACE } = ascii;
/** `{}` becomes `map[]`, and sorting a map's entries takes as much room again. */
export const MOST_GROWTH = 6;
const MAP = Buffer.from('map[');
const NIL = Buffer.from('<nil>');
const IN_SCALAR = byteSet('0123456789+-.eEtruefalsn');
/** What each short escape stands for. Text with a `\u` is left to `JSON.parse`. */
export const UNESCAPED = new Uint8Array(256);
for (const letter of '"\\/bfnrt')
  UNESCAPED[letter.charCodeAt(0)] = (JSON.parse(`"\\${letter}"`) as string).charCodeAt(0);
const FEW_ENTRIES = 12;

/** A value that the layout cannot hold. The message follows the column's name, and never shows the value. */
export class Refusal extends Error {
  constructor(
    message: string,
    public column?: string,
  ) {
    super(message);
  }

  /** `row` names the row, as in "Message 3". */
  asFailure(row: string): QuaysideError {
    const value = this.column === undefined ? 'it' : quoted(this.column);
    return new QuaysideError(
      'BadData',
      `${row} cannot be written: ${value} ${this.message}. Correct the value, or change the settings under \`file\`.`,
    );
  }
}

export function requireWholeCharacters(text: string, column?: string): void {
  if (/\p{Cs}/u.test(text)) throw new Refusal('has half of a surrogate pair, which is no character', column);
}

/** A cell that ends with the start of a long separator would also be split in the wrong place. */
export function requireBareCell(text: string, separator: string): void {
  const isSplit = (text + separator).indexOf(separator) < text.length;
  if (isSplit || /[\r\n]/.test(text))
    throw new Refusal(
      `has ${isSplit ? `the separator ${quoted(separator)}` : 'a line end'}, which a cell cannot hold with \`quote: none\``,
    );
}

/**
 * Writes values of valid JSON as text into `out`, which must have room. Each method takes where a value starts in
 * `json`, and returns where it ends.
 */
export class ValueWriter extends ByteOutput {
  /** Three numbers for each entry of the open maps: where in `out` it starts, its key ends, and it ends. */
  private readonly entries: number[] = [];
  private entriesTop = 0;

  constructor(
    readonly json: Buffer,
    out: Buffer,
    /** Whether half of a surrogate pair becomes U+FFFD. Otherwise it is refused. */
    private readonly mendsText: boolean,
  ) {
    super(out);
  }

  text(start: number): number {
    const { json, out } = this;
    let { length } = this;
    for (let at = start + 1; at < json.length; at++) {
      let byte = json[at]!;
      if (byte === QUOTE) {
        this.length = length;
        return at + 1;
      }
      if (byte === BACKSLASH && (byte = UNESCAPED[json[++at]!]!) === 0) break;
      out[length++] = byte;
    }
    const end = skipString(json, start);
    const text = textOf(json, start, end);
    if (!this.mendsText) requireWholeCharacters(text);
    this.length += out.write(text, this.length);
    return end;
  }

  /** A number or a word, as it was sent. */
  scalar(at: number): number {
    const { json, out } = this;
    let { length } = this;
    for (let byte = json[at]!; IN_SCALAR[byte] === 1; byte = json[++at]!) out[length++] = byte;
    this.length = length;
    return at;
  }

  /** As it was sent, less the white space between tokens. */
  compactJson(at: number): number {
    const { json, out } = this;
    const first = json[at];
    if (first !== QUOTE && first !== OPEN_OBJECT && first !== OPEN_ARRAY) return this.scalar(at);
    let { length } = this;
    let depth = 0;
    do {
      let byte = json[at++]!;
      if (byte > SPACE) out[length++] = byte;
      if (byte === QUOTE) {
        do if ((byte = out[length++] = json[at++]!) === BACKSLASH) out[length++] = json[at++]!;
        while (byte !== QUOTE && at < json.length);
      } else if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
      else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
    } while (depth > 0 && at < json.length);
    this.length = length;
    return at;
  }

  /** As Go's `fmt` prints it. */
  goNotation(at: number): number {
    const first = this.json[at];
    if (first === QUOTE) return this.text(at);
    if (first === OPEN_OBJECT) return this.goMap(at);
    if (first === OPEN_ARRAY) return this.goSlice(at);
    if (first !== START_OF_NULL) return this.scalar(at);
    this.bytes(NIL);
    return at + 'null'.length;
  }

  private goSlice(start: number): number {
    const { json, out } = this;
    out[this.length++] = OPEN_ARRAY;
    let at = skipFiller(json, start + 1);
    while (at < json.length && json[at] !== CLOSE_ARRAY) {
      at = skipFiller(json, this.goNotation(at));
      if (json[at] !== CLOSE_ARRAY) out[this.length++] = SPACE;
    }
    out[this.length++] = CLOSE_ARRAY;
    return at + 1;
  }

  private goMap(start: number): number {
    const { json, out, entries } = this;
    const first = this.entriesTop;
    let isSorted = true;
    this.bytes(MAP);
    let at = skipFiller(json, start + 1);
    while (at < json.length && json[at] !== CLOSE_OBJECT) {
      const entry = this.entriesTop;
      this.entriesTop += 3;
      if (entry > first) out[this.length++] = SPACE;
      entries[entry] = this.length;
      at = skipFiller(json, this.text(at));
      entries[entry + 1] = entries[entry + 2] = this.length;
      out[this.length++] = COLON;
      at = skipFiller(json, this.goNotation(at));
      entries[entry + 2] = this.length;
      if (isSorted && entry > first) isSorted = this.compareKeys(entry - 3, entry) < 0;
    }
    if (!isSorted) this.sortEntries(first);
    this.entriesTop = first;
    out[this.length++] = CLOSE_ARRAY;
    return at + 1;
  }

  /** If several entries have the same key, only the last is kept. */
  private sortEntries(first: number): void {
    const { out, entries } = this;
    const order = this.orderOfEntries(first);
    const [start, draft] = [entries[first]!, this.length];
    for (let place = 0; place < order.length; place++) {
      const entry = order[place]!;
      if (place + 1 < order.length && this.compareKeys(entry, order[place + 1]!) === 0) continue;
      if (this.length > draft) out[this.length++] = SPACE;
      this.bytes(out, entries[entry], entries[entry + 2]);
    }
    out.copyWithin(start, draft, this.length);
    this.length += start - draft;
  }

  private orderOfEntries(first: number): number[] {
    const order: number[] = [];
    const isFew = this.entriesTop - first <= 3 * FEW_ENTRIES;
    for (let entry = first; entry < this.entriesTop; entry += 3) {
      let place = order.length;
      // Insertion is several times quicker than `sort` on the few keys that most maps have.
      if (isFew)
        for (; place > 0 && this.compareKeys(order[place - 1]!, entry) > 0; place--) order[place] = order[place - 1]!;
      order[place] = entry;
    }
    return isFew ? order : order.sort((one, other) => this.compareKeys(one, other));
  }

  private compareKeys(one: number, other: number): number {
    const { out, entries } = this;
    const oneEnd = entries[one + 1]!;
    const otherEnd = entries[other + 1]!;
    let a = entries[one]!;
    let b = entries[other]!;
    for (; a < oneEnd && b < otherEnd; a++, b++) if (out[a] !== out[b]) return out[a]! - out[b]!;
    return oneEnd - a - (otherEnd - b);
  }
}
