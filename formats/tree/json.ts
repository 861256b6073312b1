import { LIMITS, tooDeep } from '../limits.js';
import type { Reader, Reading } from '../records/reading.js';
import { textChunks } from '../text-chunks.js';
import type { Value } from '../values/value.js';
import { JsonParser } from './json-parser.js';
import { noSuchRecords, onlyShallowest, pathMatcher, ROOT } from './records-path.js';
import { treeRecords } from './tree-records.js';

type OnRecord = (record: Value, line: number, damage?: string) => void;

export function jsonReader(path: string, reading: Reading): Reader {
  const withParser = <T>(work: (parser: JsonParser) => T): T => {
    const chunks = textChunks(path, reading.settings.encoding);
    try {
      return work(new JsonParser('', chunks));
    } finally {
      chunks.return();
    }
  };
  const isArray = withParser((parser) => parser.peek() === '[');
  const remembered = reading.recordsPath === ROOT ? undefined : reading.recordsPath;
  const records =
    reading.settings.records ??
    (isArray ? ROOT : (remembered ?? withParser((parser) => guessRecords(parser, reading))));
  reading.detected.records = reading.recordsPath = records;
  const isRecords = pathMatcher(records);

  return (writer) => {
    const onRecord = treeRecords(reading, writer);
    let isFound = false;
    withParser((parser) => {
      const visit = (names: string[]) => {
        if (!isRecords(names) || !'[{'.includes(parser.peek())) return false;
        isFound = true;
        if (parser.peek() === '[') eachItem(parser, () => takeRecord(parser, onRecord));
        else takeRecord(parser, onRecord);
        return true;
      };
      while (parser.peek() !== '') walk(parser, [], 0, visit);
    });
    if (!isFound) throw noSuchRecords(records, withParser(arraysOfObjects));
  };
}

function takeRecord(parser: JsonParser, onRecord: OnRecord): void {
  parser.peek();
  const { line } = parser;
  onRecord(parser.value(), line, parser.damage);
}

function eachItem(parser: JsonParser, takeItem: () => void, close = ']'): void {
  parser.take(close === ']' ? '[' : '{');
  if (parser.takeIf(close)) return;
  do takeItem();
  while (parser.takeIf(','));
  if (!parser.takeIf(close)) throw parser.unexpected(`"," or "${close}"`);
}

/** Passes over one value without holding it. `visit` may consume a value itself, and says whether it did. */
function walk(parser: JsonParser, names: string[], depth: number, visit: (names: string[]) => boolean): void {
  if (depth > LIMITS.nesting) throw tooDeep(parser.line);
  if (visit(names)) return;
  const takeMember = () => {
    if (parser.peek() !== '"') throw parser.unexpected('a name in double quotes');
    const name = parser.value() as string;
    parser.take(':');
    walk(parser, [...names, name], depth + 1, visit);
  };
  if (parser.peek() === '[') eachItem(parser, () => walk(parser, names, depth + 1, visit));
  else if (parser.peek() === '{') eachItem(parser, takeMember, '}');
  else parser.value();
}

/** The paths of the outermost arrays that hold objects, or else of the empty ones. */
function arraysOfObjects(parser: JsonParser, onPath?: (names: string[]) => void): string[][] {
  const [filled, empty]: [string[][], string[][]] = [[], []];
  walk(parser, [], 0, (names) => {
    onPath?.(names);
    if (parser.peek() !== '[') return false;
    let [items, objects] = [0, 0];
    eachItem(parser, () => void ([items, objects] = [items + 1, objects + Number(parser.value() instanceof Map)]));
    if (objects > 0) filled.push(names);
    else if (items === 0) empty.push(names);
    return true;
  });
  return filled.length > 0 ? filled : empty;
}

function guessRecords(parser: JsonParser, reading: Reading): string {
  let hasKey = false;
  const arrays = arraysOfObjects(parser, ([name, inner]) => (hasKey ||= !!name && !inner && reading.isKey(name)));
  const isOneOfSeveral = parser.peek() !== '';
  if (hasKey && !isOneOfSeveral) onlyShallowest([[ROOT], ...arrays.map((names) => [names.join('.')])]);
  return [ROOT, ...((isOneOfSeveral ? undefined : onlyShallowest(arrays)) ?? [])].join('.');
}
