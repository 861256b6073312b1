import { counted, quoted } from '../domain/text.js';
import { byteSet, CR, LF, SPACE } from './ascii.js';
import { matchControlLine, parseControlLine, type ControlLine, type Figure } from './control-line.js';
import { LIMITS, unreadable } from './limits.js';
import { RowError, type Column } from './records/column.js';
import type { Reading } from './records/reading.js';
import { DecimalSum } from './values/numbers.js';
import { Literal, NULL, type Value } from './values/value.js';

type Side = 'preamble' | 'trailer';

/** The running total of a field that `{sum:FIELD}` names. */
export class Total {
  /** The file's name for the field. */
  readonly from: string;
  readonly column: Column;
  sum = new DecimalSum();
  /** Values that are not numbers, and so are missing from the sum. */
  unread = 0;

  constructor(field: string, reading: Reading) {
    const declared = reading.columnNamed(field);
    this.from = declared?.from ?? field;
    const { decimal, scale } = declared?.settings ?? {};
    this.column = reading.newColumn(field, { type: 'number', decimal, scale });
  }

  add(given: Value | undefined, line: number): void {
    const value = this.column.convert(given, line);
    if (value instanceof RowError) this.unread++;
    else if (value instanceof Literal && value !== NULL) this.sum.add(value.text);
  }
}

/** A file's `preamble` and `trailer`. They are taken off its text, so that no reader or detection ever sees them. */
export class Frame {
  readonly totals: Total[] = [];
  private readonly patterns: Partial<Record<Side, ControlLine>> = {};
  private readonly stated: Record<Side, Figure[]> = { preamble: [], trailer: [] };
  /** A spreadsheet saves an empty row as its separators. */
  private readonly isBlank: Uint8Array;

  constructor(private readonly reading: Reading) {
    const { settings } = reading;
    this.isBlank = byteSet(` \t\r\n",;|${settings.separator ?? ''}`);
    for (const side of ['preamble', 'trailer'] as const) {
      const pattern = settings[side];
      if (!pattern) continue;
      this.patterns[side] = parseControlLine(pattern);
    }
    for (const field of new Set(Object.values(this.patterns).flatMap(({ sums }) => sums)))
      this.totals.push(new Total(field, reading));
  }

  /** Whether a trailer or a row count proves that a file without rows is complete. */
  get provesEnd(): boolean {
    return Boolean(this.patterns.trailer ?? this.patterns.preamble?.hasCount);
  }

  /** Whether a count or a sum is checked against the rows. */
  get statesFigures(): boolean {
    return Object.values(this.patterns).some(({ hasCount, sums }) => hasCount || sums.length > 0);
  }

  /** The text between the two, in whole lines. The preamble is left as a blank line, so lines keep their numbers. */
  *body(chunks: Iterable<Buffer>): Generator<Buffer, void> {
    let held = Buffer.alloc(0);
    let needsPreamble = Boolean(this.patterns.preamble);
    for (const chunk of chunks) {
      if (held.length > LIMITS.recordBytes)
        throw unreadable(`a line is longer than ${LIMITS.recordBytes / 1e6} MB, which is the limit.`);
      held = Buffer.concat([held, chunk]);
      if (needsPreamble && this.firstLine(held)[1] === held.length) continue;
      if (needsPreamble) this.take('preamble', held, this.firstLine(held));
      needsPreamble = false;
      const [start] = this.lastLine(held);
      yield held.subarray(0, start);
      held = held.subarray(start);
    }
    if (needsPreamble) this.take('preamble', held, this.firstLine(held));
    if (this.patterns.trailer) this.take('trailer', held, this.lastLine(held));
    yield held;
  }

  isBodyBlank(chunks: Iterable<Buffer>): boolean {
    for (const chunk of this.body(chunks)) if (chunk.some((byte) => !this.isBlank[byte])) return false;
    return true;
  }

  /** Call it before each reading of the file. */
  resetTotals(): void {
    for (const total of this.totals) [total.sum, total.unread] = [new DecimalSum(), 0];
  }

  /** How the stated figures differ from the rows, if they do. A stated total may be what shows its column's decimal mark. */
  mismatch(rows: number): string | undefined {
    for (const side of ['preamble', 'trailer'] as const) {
      for (const { field, text } of this.stated[side]) {
        const total = this.totals.find(({ column }) => column.name === field);
        const difference = total ? sumDifference(total, text) : countDifference(rows, text);
        if (difference)
          return `its ${side} ${difference}. Ask the partner to send the file again, or check \`${side}\`.`;
      }
    }
    return undefined;
  }

  private take(side: Side, bytes: Buffer, [start, end]: [number, number]): void {
    const line = bytes.toString('utf8', start, end).trim();
    const figures = line === '' ? undefined : matchControlLine(this.patterns[side]!, line);
    if (!figures) {
      const [place, advice] =
        side === 'trailer'
          ? ['last', 'The file may be cut short: ask the partner to send it again, or check']
          : ['first', 'Check'];
      const found = line === '' ? `it has no ${side}` : `its ${place} line, ${quoted(line)}, is not the ${side}`;
      throw unreadable(`${found} ${quoted(this.reading.settings[side] ?? '')}. ${advice} \`${side}\`.`);
    }
    this.stated[side] = figures;
    this.reading.detected[side] = quoted(line);
    bytes.fill(SPACE, start, end);
  }

  /** Where the first line starts and ends that is neither blank nor a spreadsheet's `sep=`. */
  private firstLine(bytes: Buffer): [number, number] {
    let at = /^"?sep=."?[\r\n]/i.exec(bytes.toString('latin1', 0, 10))?.[0].length ?? 0;
    while (at < bytes.length && this.isBlank[bytes[at]!]) at++;
    return lineAround(bytes, at);
  }

  private lastLine(bytes: Buffer): [number, number] {
    const at = bytes.findLastIndex((byte) => !this.isBlank[byte]);
    return at < 0 ? [0, 0] : lineAround(bytes, at);
  }
}

function lineAround(bytes: Buffer, at: number): [number, number] {
  if (at === bytes.length) return [at, at];
  let [start, end] = [at, at];
  while (start > 0 && bytes[start - 1] !== LF && bytes[start - 1] !== CR) start--;
  while (end < bytes.length && bytes[end] !== LF && bytes[end] !== CR) end++;
  return [start, end];
}

function countDifference(rows: number, text: string): string | undefined {
  const stated = Number(text.replace(/\D/g, ''));
  return stated === rows ? undefined : `counts ${counted(stated, 'row')}, but the file has ${counted(rows, 'row')}`;
}

function sumDifference({ column, sum, unread }: Total, text: string): string | undefined {
  const stated = column.convert(text, 0);
  const says = `gives ${text} as the total of ${quoted(column.name)}`;
  if (!(stated instanceof Literal)) return `${says}, which is not a number with that column's decimal mark`;
  if (stated.text === sum.text) return undefined;
  const without = unread > 0 ? `, without ${counted(unread, 'value')} that cannot be read as a number` : '';
  return `${says}, but the rows add up to ${sum.text}${without}`;
}
