import * as ascii from '../ascii.js';
import { ByteWindow } from '../byte-window.js';
import { LIMITS, tooLong, tooManyColumns, unreadable } from '../limits.js';
import { nextToEscape, type ByteWriter } from '../records/byte-writer.js';
import type { Chars } from '../values/value.js';
import type { CellError, Row } from './row.js';

const { BACKSLASH, CR, LF, QUOTE, SPACE } = ascii;

export interface Dialect {
  separator: string;
  quotes: boolean;
  /** A backslash makes a quote, a backslash, a separator or a line end plain text. */
  escapes: boolean;
  /** The `quotes` setting is absent, so the scanner watches for signs that quotes are ordinary characters. */
  guessesQuotes: boolean;
  /** A space follows every separator, and is not part of the cell. */
  padded: boolean;
  trim: boolean;
}

/** What a byte is to the scanner, and what a cell needs on its way into JSON. */
const PLAIN = 0;
const NEEDS_ESCAPE = 1;
const HAS_DOUBLED_QUOTES = 2;
const ENDS_CELL = 4;
const HAS_BACKSLASHES = 8;
/** It may start a separator of several bytes, or an escape. */
const NEEDS_CHECK = 16;
const QUOTES_HINT = ' If its quotes are ordinary characters, set `quotes: false`';
export const ESCAPE_HINT = ' If a backslash escapes what follows it, set `escape: "\\\\"`';

/**
 * Finds the cells of delimited UTF-8 text without decoding it: most go into the JSON as the bytes they are. The scanner
 * is its own current row. Lines may end in LF, CRLF or CR, in any mixture.
 */
export class CsvScanner extends ByteWindow implements Row {
  line = 0;
  count = 0;
  hasLineEnd = true;
  problem: CellError | undefined;
  private readonly separator: Buffer;
  private nextLine = 1;
  private readonly starts = new Int32Array(LIMITS.columns);
  private readonly ends = new Int32Array(LIMITS.columns);
  private readonly needs = new Uint8Array(LIMITS.columns);
  private readonly kinds = new Uint8Array(256).fill(NEEDS_ESCAPE, 0, SPACE);
  private guessesQuotes: boolean;
  /** Thrown at the end of the file, unless another cell shows that quoting is intended. */
  private doubt: Error | undefined;
  /** Set by `scanQuoted`. */
  private lineBreaks = 0;

  constructor(
    chunks: Iterator<Buffer, void>,
    private readonly dialect: Dialect,
  ) {
    super(chunks);
    this.guessesQuotes = dialect.guessesQuotes;
    this.kinds[QUOTE] = this.kinds[BACKSLASH] = NEEDS_ESCAPE;
    if (dialect.escapes) this.kinds[BACKSLASH] = NEEDS_CHECK;
    this.kinds[LF] = this.kinds[CR] = ENDS_CELL;
    this.separator = Buffer.from(dialect.separator);
    this.kinds[this.separator[0]!] = this.separator.length > 1 ? NEEDS_CHECK : ENDS_CELL;
  }

  /** Moves to the next row, if there is one. */
  next(): boolean {
    while (this.position >= this.end || !this.scanRow()) {
      if (this.isLastChunk && this.doubt) throw this.doubt;
      if (this.isLastChunk) return false;
      this.readMore();
    }
    if (this.dialect.trim) this.trimCells();
    return true;
  }

  text(index: number): string {
    if (index >= this.count) return '';
    const text = this.decode(this.starts[index]!, this.ends[index]!);
    if (this.needs[index]! & HAS_BACKSLASHES) return this.unescaped(text, this.needs[index]!);
    return this.needs[index]! & HAS_DOUBLED_QUOTES ? text.replaceAll('""', '"') : text;
  }

  value(index: number): string {
    return this.text(index);
  }

  chars(index: number): Chars {
    return this.charsAt(this.starts[index]!, this.size(index));
  }

  size(index: number): number {
    return index < this.count ? this.ends[index]! - this.starts[index]! : 0;
  }

  initial(index: number): number {
    return this.size(index) > 0 ? this.bytes[this.starts[index]!]! : 0;
  }

  isBlank(index: number): boolean {
    const initial = this.initial(index);
    // 0x1a ends a file that was written for DOS, and stays where such files were joined.
    return (initial <= SPACE || initial > 0x7f) && ['', '\x1a'].includes(this.text(index).trim());
  }

  writeCell(index: number, out: ByteWriter): void {
    if (index >= this.count) return;
    const need = this.needs[index]!;
    if (need === PLAIN) out.copy(this.view, this.starts[index]!, this.ends[index]!);
    else if (need & HAS_BACKSLASHES) out.escaped(this.text(index));
    else out.copyEscaped(this.view, this.starts[index]!, this.ends[index]!, (need & HAS_DOUBLED_QUOTES) !== 0);
  }

  protected tooLong(): Error {
    return tooLong(this.nextLine, ' A quote may be left open.');
  }

  /** False if the row may go on in text that is still to be read. */
  private scanRow(): boolean {
    const { bytes, kinds, starts, ends, needs } = this;
    const { quotes, padded } = this.dialect;
    const step = this.separator.length;
    let at = this.position;
    let count = 0;
    this.lineBreaks = 0;
    this.problem = undefined;
    for (; ; at += step) {
      if (count === LIMITS.columns) throw tooManyColumns(this.nextLine);
      if (padded && count > 0 && bytes[at] === SPACE) at++;
      const afterQuoted = quotes && bytes[at]! <= QUOTE ? this.scanQuoted(at, count) : at;
      if (afterQuoted < 0) return false;
      if (afterQuoted > at) at = afterQuoted;
      else {
        let need = PLAIN;
        starts[count] = at;
        for (; ; at++) {
          let kind = kinds[bytes[at]!]!;
          while (kind === PLAIN) kind = kinds[bytes[++at]!]!;
          if (kind === ENDS_CELL) break;
          if (kind === NEEDS_CHECK && this.endsCell(at)) break;
          need |= NEEDS_ESCAPE;
          if (kind === NEEDS_CHECK && this.isEscape(at)) {
            need |= HAS_BACKSLASHES;
            at = this.endOfEscape(at);
            if (bytes[at] === LF || bytes[at] === CR) this.lineBreaks++;
          }
        }
        ends[count] = at;
        needs[count] = need;
      }
      count++;
      if (bytes[at] === LF || bytes[at] === CR) break;
    }
    if (at + 1 >= this.end && !this.isLastChunk) return false;
    if (this.lineBreaks > 0 && count > 1 && this.guessesQuotes) this.checkForStrayQuotes(at, count);
    this.position = at + (bytes[at] === CR && bytes[at + 1] === LF ? 2 : 1);
    this.count = count;
    this.hasLineEnd = at < this.end;
    this.line = this.nextLine;
    this.nextLine += 1 + this.lineBreaks;
    return true;
  }

  /** Gives where the cell ends; `start` if it is not a quoted one; or -1 if more text is needed. */
  private scanQuoted(start: number, cell: number): number {
    const { bytes, view, end } = this;
    let at = this.afterSpaces(start);
    if (bytes[at] !== QUOTE) return start;
    let need = PLAIN;
    let lineBreaks = 0;
    this.starts[cell] = ++at;
    for (; ; at++) {
      at = nextToEscape(view, at);
      if (at >= end && !this.isLastChunk) return -1;
      if (at >= end) {
        const hint = this.hasEscapedQuote(start, end) ? ESCAPE_HINT : QUOTES_HINT;
        throw unreadable(`a quote is never closed, so the file may be cut short.${hint}.`, this.nextLine);
      }
      const byte = bytes[at]!;
      if (byte === QUOTE && bytes[at + 1] !== QUOTE) break;
      if (byte === QUOTE) {
        need |= HAS_DOUBLED_QUOTES;
        at++;
      } else if (byte === BACKSLASH && this.isEscape(at)) {
        need |= HAS_BACKSLASHES;
        if (bytes[at + 1] === QUOTE || bytes[at + 1] === BACKSLASH) at++;
      } else need |= NEEDS_ESCAPE;
      if (byte === LF || (byte === CR && bytes[at + 1] !== LF)) lineBreaks++;
    }
    const after = this.afterSpaces(at + 1);
    if (this.kinds[bytes[after]!] !== ENDS_CELL && !this.endsCell(after)) {
      if (after + this.separator.length > end && !this.isLastChunk) return -1;
      const cause = this.hasEscapedQuote(start, after)
        ? `has a backslash before a quote.${ESCAPE_HINT}`
        : `has text after its closing quote.${QUOTES_HINT}`;
      // Read as plain text instead, the stray quote spoils this row alone and swallows no other.
      this.problem ??= { cell, cause };
      return start;
    }
    this.ends[cell] = at;
    this.needs[cell] = need;
    this.lineBreaks += lineBreaks;
    return after;
  }

  /** Two stray quotes make one cell of the rows between them. In prose, a space follows a separator. */
  private checkForStrayQuotes(end: number, count: number): void {
    const { bytes, separator } = this;
    let [lines, quotes, cells] = [0, 0, 1];
    for (let at = this.position; at <= end; at++) {
      const byte = bytes[at]!;
      if (byte === QUOTE) quotes++;
      if (!this.endsCell(at)) continue;
      if (byte !== LF && byte !== CR) {
        at += separator.length - 1;
        cells += Number(bytes[at + 1] !== SPACE);
      } else if (bytes[at - 1] === LF || bytes[at - 1] === CR) continue;
      else if (cells === count) [lines, cells] = [lines + 1, 1];
      else {
        [this.guessesQuotes, this.doubt] = [false, undefined];
        return;
      }
    }
    if (quotes === 2)
      this.doubt ??= unreadable(
        `a quoted cell spans ${lines} lines that each look like a row. Set \`quotes\` to true or false.`,
        this.nextLine,
      );
  }

  private endsCell(at: number): boolean {
    const { bytes, separator } = this;
    const kind = this.kinds[bytes[at]!];
    if (kind !== NEEDS_CHECK) return kind === ENDS_CELL;
    for (let offset = 0; offset < separator.length; offset++)
      if (bytes[at + offset] !== separator[offset]) return false;
    return true;
  }

  private isEscape(at: number): boolean {
    return this.dialect.escapes && this.bytes[at] === BACKSLASH && at + 1 < this.end;
  }

  /** The last byte that the backslash at `at` makes plain. */
  private endOfEscape(at: number): number {
    return this.bytes[at + 1] === CR && this.bytes[at + 2] === LF && at + 2 < this.end ? at + 2 : at + 1;
  }

  /** Any other backslash stays, as in a Windows path. */
  private unescaped(text: string, need: number): string {
    return text.replace(/\\([^])|""/g, (whole, next: string | undefined) => {
      if (next === undefined) return need & HAS_DOUBLED_QUOTES ? '"' : whole;
      return `"\\\r\n${this.dialect.separator}`.includes(next) ? next : whole;
    });
  }

  private hasEscapedQuote(start: number, end: number): boolean {
    return !this.dialect.escapes && this.bytes.subarray(start, end).includes('\\"');
  }

  private afterSpaces(start: number): number {
    let at = start;
    while (this.bytes[at] === SPACE && this.kinds[SPACE] === PLAIN) at++;
    return at;
  }

  private trimCells(): void {
    const { bytes, starts, ends } = this;
    for (let cell = 0; cell < this.count; cell++) {
      while (starts[cell]! < ends[cell]! && bytes[starts[cell]!]! <= SPACE) starts[cell]!++;
      while (starts[cell]! < ends[cell]! && bytes[ends[cell]! - 1]! <= SPACE) ends[cell]!--;
    }
  }
}
