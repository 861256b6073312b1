import { itemOn } from '../records/json-array.js';
import { parseRecord } from '../tree/json-parser.js';
import { Literal, type Value } from '../values/value.js';

/** The rest of a field's name. Passing over such a hit spares parsing every entry for a word like `price`. */
const NOT_IN_A_NAME = '(?![^"\\\\,]*":)';
const CHANGED_NAMES = ',"changed":[';

const patternOf = (text: string): string => text.replace(/[$()*+.?[\\\]^{|}]/g, '\\$&');

/**
 * Gives a function that finds, in whole lines of a result file, the entries that have `text` in a value, in any letter
 * case. It parses only the entries whose bytes have the text.
 */
export function entrySearch(text: string, isUpdates: boolean): (lines: Buffer) => Generator<string, void> {
  const inValue = new RegExp(patternOf(text), 'i');
  // Our JSON has one encoding for each string.
  const inJson = new RegExp(patternOf(JSON.stringify(text).slice(1, -1)) + NOT_IN_A_NAME, 'gi');
  // Decoding as Latin-1 is only a copy.
  const encoding = Buffer.byteLength(text) === text.length ? 'latin1' : 'utf8';
  const has = (value: Value): boolean => {
    if (typeof value === 'string') return inValue.test(value);
    return value instanceof Literal ? inValue.test(value.text) : [...value.values()].some(has);
  };

  return function* (lines) {
    const json = lines.toString(encoding);
    for (let end = 0; ;) {
      inJson.lastIndex = end;
      const hit = inJson.exec(json)?.index;
      if (hit === undefined) return;
      const start = json.lastIndexOf('\n', hit) + 1;
      end = json.indexOf('\n', hit) + 1 || json.length;
      if (isUpdates && hit > json.lastIndexOf(CHANGED_NAMES, end)) continue;
      const entry = itemOn(Buffer.from(json.slice(start, end - 1), encoding).toString());
      if (!entry) continue;
      const fields = parseRecord(entry);
      if (isUpdates) fields.delete('changed');
      if (has(fields)) yield entry;
    }
  };
}
