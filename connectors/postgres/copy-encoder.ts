import * as ascii from '../../formats/ascii.js';
import type { Span } from '../../formats/line-cursor.js';
import { bytesToEscape, firstMarked, SLACK_BYTES, Snippet, viewOf } from '../../formats/records/byte-writer.js';
import { endOfItem } from '../../formats/records/json-array.js';
import type { CellReader } from './cells.js';
import type { TableColumn } from './match-columns.js';
import { copyRow, isCopyable } from './statements.js';

const { BACKSLASH, CLOSE_OBJECT, COMMA, LF, OPEN_ARRAY, OPEN_OBJECT, QUOTE, TAB } = ascii;
const [LETTER_N, LETTER_U] = Buffer.from('nu');

interface Member {
  /** What stands before its value in a record. */
  name: Snippet;
  /** Whether COPY takes a value as JSON spells it, unless it is empty or null. */
  isVerbatim: boolean;
  /** Gives the text for COPY of any other value. */
  textOf: (json: string) => string;
  forEmpty: Snippet;
  forNull: Snippet;
}

/**
 * Turns records into rows for COPY. A flat record that has the columns' fields in their order goes from bytes to bytes,
 * which is several times faster than making a string of each cell.
 */
export class CopyEncoder {
  length = 0;
  private bytes = Buffer.alloc(0);
  private view = viewOf(this.bytes);
  private readonly members: Member[];

  constructor(
    private readonly columns: TableColumn[],
    private readonly reader: CellReader,
  ) {
    this.members = columns.map((column, place) => {
      const textOf = (json: string) => copyRow([reader.cellAt(place, json)], [column]).slice(0, -1);
      return {
        name: new Snippet(`${place === 0 ? '{' : ','}${JSON.stringify(column.field)}:`),
        isVerbatim: column.kind !== 'json' && reader.keepsValuesAt(place),
        textOf,
        forEmpty: new Snippet(textOf('""')),
        forNull: new Snippet(textOf('null')),
      };
    });
  }

  /** `record` is a line of a JSON array. Returns whether COPY can take it. */
  add(record: Span): boolean {
    const { bytes, start } = record;
    const end = endOfItem(record);
    this.reserve(end - start);
    const before = this.length;
    if (this.addFlat(record, end)) return true;
    this.length = before;
    const row = copyRow(this.reader.cellsOf(bytes.toString('utf8', start, end)), this.columns);
    this.addText(row, 0);
    return isCopyable(row);
  }

  /** The rows that were added since the last call. */
  take(): Buffer {
    const rows = Buffer.from(this.bytes.subarray(0, this.length));
    this.length = 0;
    return rows;
  }

  /** A name is longer than what `forEmpty` or `forNull` adds, so the room that `add` reserved is enough. */
  private addFlat({ bytes: source, view: words, start }: Span, end: number): boolean {
    let { bytes, view, length: to } = this;
    let from = start;
    for (const member of this.members) {
      const { name } = member;
      if (from + name.length >= end || !startsWith(words, from, name)) return false;
      const [valueStart, cellStart] = [(from += name.length), to];
      const first = source[from];
      if (first === QUOTE) {
        for (from++; ;) {
          const word = words.getInt32(from, true);
          view.setInt32(to, word, true);
          const marks = bytesToEscape(word);
          const plain = marks === 0 ? 4 : firstMarked(marks);
          from += plain;
          to += plain;
          if (marks === 0) continue;
          if (source[from++] === QUOTE) break;
          if (source[from - 1] !== BACKSLASH || source[from] === LETTER_U || from >= end) return false;
          bytes[to + 1] = source[from++]!;
          to += 2;
        }
      } else {
        if (first === OPEN_OBJECT || first === OPEN_ARRAY) return false;
        while (from < end - 1 && source[from] !== COMMA) bytes[to++] = source[from++]!;
      }

      const fixed = first === LETTER_N ? member.forNull : to === cellStart ? member.forEmpty : undefined;
      if (fixed) {
        to = cellStart;
        for (let at = 0; at < fixed.length; at++) bytes[to++] = fixed.view.getUint8(at);
      } else if (!member.isVerbatim) {
        this.length = cellStart;
        this.addText(member.textOf(source.toString('utf8', valueStart, from)), end - from);
        ({ bytes, view, length: to } = this);
      }
      bytes[to++] = TAB;
    }
    bytes[to - 1] = LF;
    this.length = to;
    return from === end - 1 && source[from] === CLOSE_OBJECT;
  }

  private addText(text: string, bytesToFollow: number): void {
    this.reserve(3 * text.length + bytesToFollow);
    this.length += this.bytes.write(text, this.length);
  }

  private reserve(count: number): void {
    const needed = this.length + count + SLACK_BYTES;
    if (needed <= this.bytes.length) return;
    this.bytes = Buffer.concat([this.bytes], 2 * needed);
    this.view = viewOf(this.bytes);
  }
}

/** A name has at least four bytes, so its last word may overlap the one before. */
function startsWith(words: DataView, start: number, { view, length }: Snippet): boolean {
  const last = length - 4;
  for (let at = 0; at < last; at += 4) if (words.getInt32(start + at, true) !== view.getInt32(at, true)) return false;
  return words.getInt32(start + last, true) === view.getInt32(last, true);
}
