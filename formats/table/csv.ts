import { isFailure } from '../../domain/failures.js';
import { unreadable } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { utf8Chunks } from '../text-chunks.js';
import { CsvScanner, type Dialect } from './csv-scanner.js';
import { findHeader, holds, sampleOf, type Header } from './find-header.js';
import type { RowSource } from './row.js';
import { tableReader } from './table-reader.js';

const SEPARATORS = [',', ';', '\t', '|'];
/** What separators are made of, and names seldom are. */
const SYMBOLS = /(?:[,;|\t~^@#!*¦§]|::|[^\P{Cc}\r\n])+/gu;

interface Candidate {
  dialect: Dialect;
  header: Header;
  /** Higher is better, and earlier entries count first. */
  scores: number[];
}

export function csvReader(path: string, reading: Reading): Reader {
  const { settings, detected, frame } = reading;
  const [start] = utf8Chunks(path, settings.encoding);
  const hinted = /^"?sep=([\t -~])"?[\r\n]/i.exec(start?.toString('latin1', 0, 10) ?? '')?.[1];
  const known = settings.separator ?? hinted;
  const rowsIn =
    (dialect: Dialect): RowSource =>
    (onRow) => {
      const whole = utf8Chunks(path, settings.encoding);
      const chunks = frame?.body(whole) ?? whole;
      const scanner = new CsvScanner(chunks, dialect);
      try {
        if (hinted) scanner.next();
        while (scanner.next() && onRow(scanner));
      } finally {
        chunks.return();
      }
    };

  const { dialect, header } = bestOf(known ? [known] : SEPARATORS, (separator) => {
    const dialect = {
      separator,
      quotes: settings.quotes ?? true,
      escapes: settings.escape !== undefined,
      guessesQuotes: settings.quotes === undefined && !settings.escape,
      padded: false,
      trim: settings.trim ?? false,
    };
    return assess(dialect, rowsIn(dialect), reading);
  });
  if (!known) refuseLongerSeparator(header, dialect.separator);
  detected.separator = JSON.stringify(dialect.separator);
  return tableReader(rowsIn(dialect), header, reading, { hasFixedWidth: true });
}

function assess(dialect: Dialect, rows: RowSource, reading: Reading): Candidate {
  const sample = sampleOf(rows, reading.settings.header_row);
  const header = findHeader(sample, reading);
  const { names } = header;
  const below = sample.filter(({ line }) => line >= header.line);
  const fitting = below.filter(({ cells, isSound }) => isSound && cells.length === names.length).length;
  const padded =
    header.line > 0 &&
    names.length > 1 &&
    names.slice(1).every((name) => name === '' || name.startsWith(' ')) &&
    names.some((name) => name.startsWith(' '));
  const scores = [
    holds(names, reading.wantedNames),
    names.length > 1,
    fitting,
    !header.doubt,
    header.line > 0,
    names.length,
  ];
  return { dialect: { ...dialect, padded }, header, scores: scores.map(Number) };
}

/** A separator such as `|@|` or `~` would give fields that are named after pieces of it, or one field for the whole row. */
function refuseLongerSeparator({ line, names, sample }: Header, separator: string): void {
  if (line === 0 || sample.length === 0) return;
  const header = names.join(separator);
  for (const other of new Set(header.match(SYMBOLS))) {
    const parts = header.split(other);
    const isLonger = names.length === 1 || (other.includes(separator) && other.replaceAll(separator, '') !== '');
    if (!isLonger || other === separator || parts.filter(Boolean).length < 2) continue;
    if (parts.some((part) => part.includes(separator))) continue;
    const fitting = sample.filter(({ cells }) => cells.join(separator).split(other).length === parts.length);
    if (fitting.length * 2 >= sample.length)
      throw unreadable(`its cells seem to be separated by ${JSON.stringify(other)}. Set \`separator\`.`, line);
  }
}

function bestOf(separators: string[], candidateFor: (separator: string) => Candidate): Candidate {
  const failures: unknown[] = [];
  const candidates = separators.flatMap((separator) => {
    try {
      return [candidateFor(separator)];
    } catch (error) {
      if (!isFailure(error, 'BadData')) throw error;
      failures.push(error);
      return [];
    }
  });
  const compare = (a: Candidate, b: Candidate) =>
    b.scores.map((merit, index) => merit - (a.scores[index] ?? 0)).find((difference) => difference !== 0) ?? 0;
  const [best, second] = candidates.sort(compare);
  // A separator that the file does not have always reads it, as one column.
  if (!best || (failures.length > 0 && best.header.names.length === 1)) throw failures[0];
  if (second && compare(best, second) === 0 && best.header.names.length > 1) {
    const [one, other] = [best, second].map(({ dialect }) => JSON.stringify(dialect.separator));
    throw unreadable(`both ${one} and ${other} split its rows evenly. Set \`separator\`.`);
  }
  return best;
}
