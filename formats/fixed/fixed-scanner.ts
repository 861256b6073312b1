import { counted, quoted } from '../../domain/text.js';
import * as ascii from '../ascii.js';
import { ByteWindow } from '../byte-window.js';
import { tooLong } from '../limits.js';
import { bytesToEscape, firstMarked, type ByteWriter } from '../records/byte-writer.js';
import type { CellError, Row } from '../table/row.js';
import type { Chars } from '../values/value.js';
import type { Span } from './layout.js';
import type { LinePattern } from './line-pattern.js';

const { CR, LF, MINUS, PLUS, SPACE } = ascii;
const TOP_BITS = 0x80_80_80_80 | 0;

export interface LineLayout {
  spans: Span[];
  trim: boolean;
  pattern: LinePattern | undefined;
  /** The length that most lines have, if there is one. */
  usualLength?: number;
}

/** Cuts lines of UTF-8 text into cells, without decoding them. The scanner is its own current row. */
export class FixedScanner extends ByteWindow implements Row {
  line = 0;
  readonly count: number;
  hasLineEnd = true;
  problem: CellError | undefined;
  /** Whether the line matches `records`. */
  isTaken = true;
  /** In characters. */
  length = 0;
  isShort = false;
  private nextLine = 1;
  private lineStart = 0;
  private lineEnd = 0;
  private needsEscape = false;
  private isAscii = true;
  /** For a line that is not ASCII, the byte at which each character starts. */
  private readonly offsets: Int32Array;
  private readonly starts: Int32Array;
  private readonly ends: Int32Array;
  private readonly width: number;
  private readonly hasOptional: boolean;
  /** The number columns after which comes a character of no column. */
  private readonly openNumbers: Span[];
  /** Where the window's last whole line ends. */
  private limit = 0;
  private matches: boolean[] | undefined;
  private firstLineOfMatches = 0;

  constructor(
    chunks: Iterator<Buffer, void>,
    private readonly layout: LineLayout,
  ) {
    super(chunks);
    this.count = layout.spans.length;
    this.width = Math.max(...layout.spans.map(({ end }) => end));
    this.hasOptional = layout.spans.some(({ isOptional }) => isOptional);
    const isInColumn = (character: number) =>
      layout.spans.some(({ start, end }) => start <= character && character < end);
    this.openNumbers = layout.spans.filter(({ isNumber, end }) => isNumber && !isInColumn(end));
    this.offsets = new Int32Array(this.width + 1);
    this.starts = new Int32Array(this.count);
    this.ends = new Int32Array(this.count);
  }

  /** Moves to the next line that is not blank, if there is one. */
  next(): boolean {
    do {
      while (this.position >= this.limit) {
        if (this.isLastChunk) return false;
        this.readLines();
      }
    } while (!this.scanLine());
    this.isTaken = this.matches?.[this.line - this.firstLineOfMatches] ?? this.hasPrefix();
    if (this.isTaken) this.cutCells();
    return true;
  }

  get wholeLine(): string {
    return this.decode(this.lineStart, this.lineEnd);
  }

  text(index: number): string {
    return this.size(index) > 0 ? this.decode(this.starts[index]!, this.ends[index]!) : '';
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
    return (initial <= SPACE || initial > 0x7f) && this.text(index).trim() === '';
  }

  writeCell(index: number, out: ByteWriter): void {
    if (this.needsEscape) out.copyEscaped(this.view, this.starts[index]!, this.ends[index]!, false);
    else out.copy(this.view, this.starts[index]!, this.ends[index]!);
  }

  protected tooLong(): Error {
    return tooLong(this.nextLine, ' Each record must be on its own line.');
  }

  private readLines(): void {
    this.readMore();
    const { bytes } = this;
    let limit = this.end;
    if (!this.isLastChunk) {
      // The line feed of a CRLF may be in the next chunk.
      if (bytes[limit - 1] === CR) limit--;
      while (limit > 0 && bytes[limit - 1] !== LF && bytes[limit - 1] !== CR) limit--;
    }
    this.limit = limit;
    this.firstLineOfMatches = this.nextLine;
    const { pattern } = this.layout;
    if (pattern && !pattern.prefix) this.matches = pattern.testLines(bytes.toString('utf8', 0, limit));
  }

  private hasPrefix(): boolean {
    const prefix = this.layout.pattern?.prefix;
    for (let at = 0; prefix && at < prefix.length; at++)
      if (this.bytes[this.lineStart + at] !== prefix[at]) return false;
    return true;
  }

  /** False if the line is blank. */
  private scanLine(): boolean {
    const { bytes, view, position: start } = this;
    let at = start;
    let seen = 0;
    this.needsEscape = false;
    for (;;) {
      const word = view.getInt32(at, true);
      const marks = bytesToEscape(word);
      seen |= word;
      at += marks === 0 ? 4 : firstMarked(marks);
      if (marks === 0) continue;
      if (bytes[at] === LF || bytes[at] === CR) break;
      this.needsEscape = true;
      at++;
    }
    this.position = at + (bytes[at] === CR && bytes[at + 1] === LF ? 2 : 1);
    let first = start;
    while (first < at && bytes[first]! <= SPACE) first++;
    const line = this.nextLine++;
    if (first === at) return false;
    this.line = line;
    this.lineStart = start;
    this.lineEnd = at;
    this.hasLineEnd = at < this.end;
    this.isAscii = (seen & TOP_BITS) === 0;
    return true;
  }

  private cutCells(): void {
    const { bytes, starts, ends, offsets, lineStart, lineEnd, isAscii } = this;
    const { spans, trim, usualLength = this.width } = this.layout;
    const length = (this.length = isAscii ? lineEnd - lineStart : this.findCharacters());
    for (let cell = 0; cell < spans.length; cell++) {
      const span = spans[cell]!;
      let start = span.start >= length ? lineEnd : isAscii ? lineStart + span.start : offsets[span.start]!;
      let end = span.end >= length ? lineEnd : isAscii ? lineStart + span.end : offsets[span.end]!;
      if (trim) {
        while (start < end && bytes[end - 1]! <= SPACE) end--;
        while (start < end && bytes[start]! <= SPACE) start++;
      }
      starts[cell] = start;
      ends[cell] = end;
    }
    this.isShort = false;
    this.problem = length === usualLength && length >= this.width ? undefined : this.lengthProblem();
    for (const span of this.openNumbers) this.problem ??= this.straySign(span);
  }

  /** Without its sign, a debit would load as a credit. */
  private straySign({ name, end }: Span): CellError | undefined {
    const next = end < this.length && this.bytes[this.isAscii ? this.lineStart + end : this.offsets[end]!];
    if (next !== MINUS && next !== PLUS) return undefined;
    return {
      cause: `a sign follows ${quoted(name)}, at character ${end + 1}. If the line is right, include that character in a column`,
    };
  }

  /** Gives their number. */
  private findCharacters(): number {
    const { bytes, offsets, lineEnd } = this;
    let length = 0;
    for (let at = this.lineStart; at < lineEnd; at++) {
      if (bytes[at]! >> 6 === 0b10) continue;
      if (length < offsets.length) offsets[length] = at;
      length++;
    }
    return length;
  }

  /** A character too many or too few shifts every column after it, and nothing but the line's length shows that. */
  private lengthProblem(): CellError | undefined {
    const { length, width } = this;
    const { spans, usualLength } = this.layout;
    const cut = spans.find(({ start, wholeAt, isOptional }) => length < wholeAt && !(isOptional && length <= start));
    const isInBytes = length !== usualLength && this.lineEnd - this.lineStart === (usualLength ?? width);
    const isShorter = length < (usualLength ?? 0) && (isInBytes || !this.hasOptional);
    const isLonger = usualLength !== undefined && length > Math.max(usualLength, width);
    if (!cut && !isShorter && !isLonger) return undefined;

    this.isShort = !isLonger && !isInBytes;
    const expected = cut ? `${quoted(cut.name)} ends at character ${cut.end}` : `most lines have ${usualLength}`;
    const advice = isInBytes
      ? '. It seems to be padded in bytes. Ask the partner to pad in characters, or to use an encoding such as windows-1252'
      : cut && !cut.isOptional
        ? '. If the partner removes the spaces at the end of lines, give that column `required: false`'
        : '';
    return { cause: `the line has ${counted(length, 'character')}, and ${expected}${advice}` };
  }
}
