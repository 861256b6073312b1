import { quoted } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import type { Ending, Reader, Reading } from '../records/reading.js';
import { mostCommon, sampleOf } from '../table/find-header.js';
import type { RowSource } from '../table/row.js';
import { tableReader } from '../table/table-reader.js';
import { isMislabelledUtf8, utf8Chunks } from '../text-chunks.js';
import { FixedScanner, type LineLayout } from './fixed-scanner.js';
import { spansOf } from './layout.js';
import { LinePattern } from './line-pattern.js';

/** No partner's record is this long, unless the columns say so. */
const LONGEST_LONE_LINE = 4_000;
const LEAST_FOR_A_NEW_LENGTH = 5;

export function fixedReader(path: string, reading: Reading): Reader {
  const { settings, frame } = reading;
  const { records, header_row: headerLine = 0 } = settings;
  if (isMislabelledUtf8(path, settings.encoding))
    throw unreadable(
      `it is UTF-8, but \`encoding\` is ${settings.encoding}. Each accent would shift the columns after it. Remove \`encoding\`.`,
    );
  const layout: LineLayout = {
    spans: spansOf(settings),
    trim: settings.trim ?? true,
    pattern: records === undefined ? undefined : new LinePattern(records),
  };
  const firstLines: string[] = [];
  let ending: Ending | undefined;

  const rows: RowSource<FixedScanner> = (onRow) => {
    const whole = utf8Chunks(path, settings.encoding);
    const chunks = frame?.body(whole) ?? whole;
    const scanner = new FixedScanner(chunks, layout);
    try {
      let isShort = false;
      while (scanner.next()) {
        const isRow = scanner.isTaken && scanner.line > headerLine;
        if (isRow && !onRow(scanner)) return;
        // A line that was cut early no longer matches `records`.
        isShort = isRow ? scanner.isShort : !scanner.hasLineEnd && isStartOfAny(firstLines, scanner.wholeLine);
      }
      ending = { line: scanner.line, hasLineEnd: scanner.hasLineEnd, isShort };
    } finally {
      chunks.return();
    }
  };

  const sample = sampleOf((onRow) => rows((row) => (firstLines.push(row.wholeLine), onRow(row))));
  if (firstLines.length === 0 && records !== undefined && !frame?.statesFigures)
    throw unreadable(
      `no line matches ${quoted(records)}. Check \`records\`. To accept a file with no records, give \`trailer\` a {count}.`,
    );
  const width = Math.max(...layout.spans.map(({ end }) => end));
  if (ending?.line === 1) refuseJoinedRecords(firstLines[0] ?? '', ending, width);
  const earlier = reading.lineLength?.width === width ? reading.lineLength.usual : undefined;
  const usual = (layout.usualLength = usualLengthOf(firstLines, earlier));
  if (usual !== undefined && usual >= width && !layout.spans.some(({ isOptional }) => isOptional))
    reading.lineLength = { width, usual };
  else reading.lineLength = undefined;

  const header = { line: headerLine, names: layout.spans.map(({ name }) => name), sample };
  const readTable = tableReader(rows, header, reading, { hasFixedWidth: true });
  return async (writer) => {
    await readTable(writer);
    // The table knows a row of totals, which may be short.
    reading.ending = ending && { ...ending, isShort: ending.isShort && !reading.endsInFooter };
  };
}

const isStartOfAny = (lines: string[], start: string): boolean => lines.some((line) => line.startsWith(start));

/** `earlier` is the usual length in the feed's last file. Only several lines, and none of that length, show a new layout. */
function usualLengthOf(lines: string[], earlier: number | undefined): number | undefined {
  const lengths = lines.map((line) => Array.from(line).length);
  if (earlier !== undefined && (lengths.length < LEAST_FOR_A_NEW_LENGTH || lengths.includes(earlier))) return earlier;
  const sizes = new Set(lines.map((line) => Buffer.byteLength(line)));
  // Such a file is padded in bytes, and only its lines with no accent are right.
  if (sizes.size === 1 && new Set(lengths).size > 1) return [...sizes][0];
  const usual = mostCommon(lengths);
  return lengths.filter((length) => length === usual).length * 2 > lengths.length ? usual : undefined;
}

/** Mainframes write records with nothing between them. Only the first would be read. */
function refuseJoinedRecords({ length }: string, { hasLineEnd }: Ending, width: number): void {
  if (length < 2 * width || (hasLineEnd && length <= LONGEST_LONE_LINE)) return;
  throw unreadable(
    `it is one line of ${length} characters, and the columns end at ${width}. Ask the partner to end each record with ` +
      'a line end. If the line is one record, add a column for its last character.',
  );
}
