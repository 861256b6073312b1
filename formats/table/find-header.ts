import { isFailure } from '../../domain/failures.js';
import { foldName, quotedList } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import type { Reading } from '../records/reading.js';
import { isBlankRow, textsOf, type RowSource } from './row.js';

export interface SampleRow {
  line: number;
  cells: string[];
  /** The positions of the cells that are not blank. */
  filled: number[];
  isSound: boolean;
  followsBlank: boolean;
}

export interface Header {
  /** The data starts after it. 0 where there is no header. */
  line: number;
  /** As written. An empty name is a column without one. */
  names: string[];
  /** The first rows under it. */
  sample: SampleRow[];
  /** Why this row may not be the header, if the file does not make that clear. */
  doubt?: string;
  /** A row under the header that only says what the columns of numbers are in. */
  unitsLine?: number;
  /** Where rows may end in a blank, one with more cells than this has shifted, even if the extra ones are blank. */
  mostCells?: number;
}

const SAMPLE_ROWS = 200;
const SAMPLE_CHARACTERS = 2_000_000;

/** The first rows that are not blank. A fault further down ends the sample: reading the file proper reports it. */
export function sampleOf(rows: RowSource, fromLine = 1): SampleRow[] {
  const sample: SampleRow[] = [];
  let characters = 0;
  let nextLine = 0;
  try {
    rows((row) => {
      if (row.line < fromLine || isBlankRow(row)) return true;
      const cells = textsOf(row);
      const filled = cells.flatMap((cell, index) => (cell.trim() === '' ? [] : [index]));
      const text = cells.join('');
      sample.push({
        line: row.line,
        cells,
        filled,
        isSound: !row.problem && !row.uncalculated,
        followsBlank: row.line > nextLine,
      });
      nextLine = row.line + text.split('\n').length;
      characters += text.length + cells.length;
      return sample.length < SAMPLE_ROWS && characters < SAMPLE_CHARACTERS;
    });
  } catch (error) {
    if (sample.length === 0 || !isFailure(error, 'BadData')) throw error;
  }
  return sample;
}

/** Picks the row that names the columns: by `header_row`, by the names that the feed uses, or else by the table's shape. */
export function findHeader(sample: SampleRow[], { settings, wantedNames }: Reading): Header {
  const [first] = sample;
  if (!first) throw unreadable(settings.header_row ? `it ends before \`header_row\`.` : 'it is empty.');
  if (settings.header_row === 0) return { ...unnamed(sample), sample };
  if (settings.header_row && first.line !== settings.header_row)
    throw unreadable('`header_row` names this line, and it is blank.', settings.header_row);
  const named = settings.header_row
    ? first
    : wantedNames.length > 0 &&
      sample.filter((row) => holds(row.cells, wantedNames)).sort((a, b) => b.filled.length - a.filled.length)[0];
  const chosen = named ? { line: named.line, names: named.cells } : headerByShape(sample);
  const below = sample.filter(({ line }) => line > chosen.line);
  const header: Header = { ...chosen, sample: below };
  const usual = Math.max(header.names.length, mostCommon(below.map(({ cells }) => cells.length)));
  if (below.some(({ cells, filled }) => cells.length === usual && !filled.includes(usual - 1)))
    header.mostCells = usual;
  const [next, ...later] = below;
  return next && isUnits(next, later) ? { ...header, unitsLine: next.line } : header;
}

/** A row of units has no numbers, and has text only above columns that hold nothing but numbers. */
function isUnits(row: SampleRow, later: SampleRow[]): boolean {
  const isNumeric = (cell: number) => later.every(({ cells }) => numbersIn({ cells: [cells[cell] ?? ''] }) === 1);
  return (
    later.length > 1 && row.filled[0] !== later[0]?.filled[0] && numbersIn(row) === 0 && row.filled.every(isNumeric)
  );
}

export function holds(cells: string[], names: string[]): boolean {
  const present = new Set(cells.map(foldName));
  return names.every((name) => present.has(foldName(name)));
}

function headerByShape(sample: SampleRow[]): Omit<Header, 'sample'> {
  const usual = mostCommon(sample.filter((row) => !isComment(row)).map(({ cells }) => cells.length));
  const used = new Set(sample.flatMap(({ cells, filled }) => (cells.length === usual ? filled : [])));
  const width = Math.min(usual, used.size);
  const isNarrow = ({ cells, filled }: SampleRow) =>
    filled.length * 2 <= width || (isComment({ cells }) && filled.length < width);
  const position = Math.max(
    0,
    sample.findIndex((row, at) => !isNarrow(row) && !(row.filled.length < width && sample[at + 1]?.followsBlank)),
  );
  const [row, next, ...later] = sample.slice(position) as [SampleRow, ...SampleRow[]];
  const header = { line: row.line, names: row.cells };
  const either = (other: SampleRow, one: SampleRow) =>
    `the column names may be on line ${other.line} (${quotedList(other.cells)}) or on line ${one.line} (${quotedList(one.cells)})`;

  const above = sample[position - 1];
  if (above) {
    const isTitle =
      row.followsBlank || isComment(above) || (above.filled.length === 1 && above.filled[0] === Math.min(...used));
    const hasValues = numbersIn(row) > 0 && !row.followsBlank;
    return isTitle && !hasValues ? header : { ...header, doubt: either(above, row) };
  }
  if (numbersIn(row) === row.filled.length) return unnamed(sample);
  const isValue = (cell: string, at: number) =>
    !/^(19|20)\d\d(?!\d)/.test(cell) &&
    [row, next, ...later].every((each) => numbersIn({ cells: [each?.cells[at] ?? ''] }));
  if (row.cells.some(isValue))
    return {
      ...header,
      doubt: `line ${row.line} (${quotedList(row.cells)}) may be a record, and not the column names`,
    };
  const isWeak = row.filled.length < width || next?.followsBlank;
  const isNextBetter = next && next.filled.length >= width && numbersIn(next) === 0 && later.length > 0;
  return isWeak && isNextBetter && later.every((other) => numbersIn(other) > 0)
    ? { ...header, doubt: either(row, next) }
    : header;
}

function unnamed(sample: SampleRow[]): Omit<Header, 'sample'> {
  const width = mostCommon(sample.map(({ cells }) => cells.length));
  return { line: 0, names: Array.from({ length: width }, (_, index) => `column_${index + 1}`) };
}

const isComment = ({ cells }: Pick<SampleRow, 'cells'>): boolean => /^(#|\/\/|sep=)/.test(cells[0] ?? '');

/** How many cells look like a number, a date or a time. */
export const numbersIn = ({ cells }: Pick<SampleRow, 'cells'>): number =>
  cells.filter((cell) => /^[-+(]?\d[-\d.,:/ TZ)]*$/.test(cell.trim())).length;

/** In a tie, the largest number wins. */
export function mostCommon(numbers: number[]): number {
  const counts = new Map<number, number>();
  for (const number of numbers) counts.set(number, (counts.get(number) ?? 0) + 1);
  return [...counts].sort(([a, timesA], [b, timesB]) => timesB - timesA || b - a)[0]?.[0] ?? 1;
}
