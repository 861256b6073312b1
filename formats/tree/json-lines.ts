import { failureOf, isFailure } from '../../domain/failures.js';
import { LIMITS, tooLong } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { textChunks, utf8Chunks } from '../text-chunks.js';
import { valueAt } from '../values/value.js';
import { JsonParser } from './json-parser.js';
import { ROOT } from './records-path.js';
import { treeRecords } from './tree-records.js';

/** Here a damaged line spoils only its own record. */
export function jsonLinesReader(path: string, reading: Reading): Reader {
  const { encoding, records } = reading.settings;
  const { frame } = reading;
  return (writer) => {
    const onRecord = treeRecords(reading, writer);
    const ending = { line: 0, hasLineEnd: true, isShort: false };
    const chunks = frame ? asText(frame.body(utf8Chunks(path, encoding))) : textChunks(path, encoding);
    const lines = eachLine(chunks, (text, line) => {
      const parser = new JsonParser(text);
      parser.line = line;
      try {
        if (parser.peek() === '') return;
        ending.line = line;
        ending.isShort = true;
        const whole = parser.value();
        ending.isShort = false;
        if (parser.peek() !== '') throw parser.unexpected('the end of the line');
        const inner = records && records !== ROOT ? (valueAt(whole, records) ?? text) : whole;
        for (const record of Array.isArray(inner) ? inner : [inner]) onRecord(record, line, parser.damage);
      } catch (error) {
        if (!isFailure(error, 'BadData')) throw error;
        onRecord(text.slice(0, 1000), line, failureOf(error).message.replace(/^line \d+: |\.$/g, ''));
      }
    });
    reading.ending = { ...ending, hasLineEnd: ending.line < lines };
  };
}

function* asText(wholeLines: Iterable<Buffer>): Generator<string, void> {
  for (const lines of wholeLines) yield lines.toString();
}

/** Gives the number of the last line, which has no line end and may be empty. `readline` is asynchronous, and has no limit on a line's length. */
function eachLine(chunks: Iterable<string>, onLine: (text: string, line: number) => void): number {
  let [rest, line] = ['', 1];
  for (const chunk of chunks) {
    const texts = chunk.split('\n');
    texts[0] = rest + texts[0];
    rest = texts.pop() ?? '';
    for (const text of texts) onLine(text, line++);
    if (rest.length > LIMITS.recordBytes) throw tooLong(line);
  }
  onLine(rest, line);
  return line;
}
