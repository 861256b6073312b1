import * as ascii from '../ascii.js';
import type { Span } from '../line-cursor.js';
import { ignoredUnder, type Ignored } from '../records/ignored.js';
import { parseRecord } from '../tree/json-parser.js';
import { skipString, skipValue, textOf } from '../values/json-bytes.js';
import { readNumber } from '../values/numbers.js';
import { Literal, nameIn, NULL, type Fields, type Value } from '../values/value.js';

const { QUOTE } = ascii;

/**
 * The top-level fields that differ, whatever their order or letter case, and in XML their shape. Two versions of a record
 * nearly always have the same names in the same order, and then only a value whose bytes differ is looked at.
 */
export function changedFields(before: Span, after: Span, ignored: Ignored, isXml: boolean): string[] {
  const [one, other] = [before.bytes, after.bytes];
  const changed: string[] = [];
  let [from, at] = [before.start + 1, after.start + 1];
  while (from < before.end - 1 && at < after.end - 1) {
    const nameBytes = skipString(other, at) - at;
    const end = skipValue(other, at + nameBytes + 1);
    // The comma or brace too, or 12 would pass for the start of 123.
    let same = 0;
    while (at + same <= end && one[from + same] === other[at + same]) same++;
    if (same < nameBytes) break;
    let earlierEnd = from + end - at;
    if (at + same <= end) {
      earlierEnd = skipValue(one, from + nameBytes + 1);
      const name = textOf(other, at, at + nameBytes);
      const within = ignoredUnder(ignored, name);
      // Our JSON has one encoding for each string, so strings whose bytes differ are different.
      const differs =
        other[at + nameBytes + 1] === QUOTE && one[from + nameBytes + 1] === QUOTE && at + same < end
          ? within !== true
          : !isSame(memberAt(one, from, earlierEnd), memberAt(other, at, end), ignored, isXml);
      if (differs) changed.push(name);
    }
    [from, at] = [earlierEnd + 1, end + 1];
  }
  if (from >= before.end - 1 && at >= after.end - 1) return changed;
  return differingNames(recordIn(before), recordIn(after), ignored, isXml);
}

const recordIn = ({ bytes, start, end }: Span): Fields => parseRecord(bytes.toString('utf8', start, end));
const memberAt = (bytes: Buffer, start: number, end: number): Fields =>
  parseRecord(`{${bytes.toString('utf8', start, end)}}`);

function differingNames(before: Fields, after: Fields, ignored: Ignored, isXml: boolean): string[] {
  const changed: string[] = [];
  const matched = new Set<string | undefined>();
  for (const [name, value] of after) {
    const earlier = nameIn(before, name);
    matched.add(earlier);
    if (!isSame(before.get(earlier ?? name), value, ignoredUnder(ignored, name), isXml)) changed.push(name);
  }
  for (const [name, value] of before)
    if (!matched.has(name) && !isSame(value, undefined, ignoredUnder(ignored, name), isXml)) changed.push(name);
  return changed;
}

function isSame(one: Value | undefined, other: Value | undefined, ignored: Ignored, isXml: boolean): boolean {
  if (one === other || ignored === true) return true;
  if (one instanceof Map && other instanceof Map) return differingNames(one, other, ignored, isXml).length === 0;
  if (Array.isArray(one) && Array.isArray(other))
    return one.length === other.length && one.every((item, position) => isSame(item, other[position], ignored, isXml));
  if (isXml && isOtherShape(one, other)) return isSame(one, inShapeOf(one, other), ignored, isXml);
  if (isXml && isOtherShape(other, one)) return isSame(inShapeOf(other, one), other, ignored, isXml);
  return one instanceof Literal && other instanceof Literal && shortest(one) === shortest(other);
}

/** An XML element is an array or an object in every record of a file, once it repeats or has attributes in one. */
function isOtherShape(shaped: Value | undefined, plain: Value | undefined): boolean {
  if (Array.isArray(shaped)) return typeof plain === 'string' || plain instanceof Map || plain === NULL;
  return shaped instanceof Map && typeof plain === 'string';
}

function inShapeOf(shaped: Value | undefined, plain: Value = NULL): Value {
  if (Array.isArray(shaped)) return [plain];
  return new Map(typeof plain === 'string' && plain.trim() === '' ? [] : [['#text', plain]]);
}

const shortest = ({ text }: Literal): string => readNumber(text, '.') ?? text;
