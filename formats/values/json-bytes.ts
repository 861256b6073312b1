import * as ascii from '../ascii.js';

/** Walks JSON that is known to be valid, as bytes: parsing it would lose numbers' digits and the order of keys. */

const { BACKSLASH, byteSet, CLOSE_ARRAY, CLOSE_OBJECT, OPEN_ARRAY, OPEN_OBJECT, QUOTE } = ascii;
export const START_OF_NULL = 0x6e;

const FILLER = byteSet(' \t\r\n,:');
export const ENDS_SCALAR = byteSet(' \t\r\n,]}');

/** Passes white space, commas and colons: in valid JSON they say nothing that the tokens do not. */
export function skipFiller(json: Buffer, at: number): number {
  while (FILLER[json[at]!] === 1) at++;
  return at;
}

/** From the opening quote to just after the closing one. */
export function skipString(json: Buffer, at: number): number {
  for (at++; at < json.length; at++) {
    const byte = json[at];
    if (byte === QUOTE) break;
    if (byte === BACKSLASH) at++;
  }
  return at + 1;
}

export function skipValue(json: Buffer, at: number): number {
  const first = json[at];
  if (first === QUOTE) return skipString(json, at);
  if (first !== OPEN_OBJECT && first !== OPEN_ARRAY) {
    while (ENDS_SCALAR[json[at]!] === 0) at++;
    return at;
  }
  let depth = 0;
  do {
    const byte = json[at];
    at = byte === QUOTE ? skipString(json, at) : at + 1;
    if (byte === OPEN_OBJECT || byte === OPEN_ARRAY) depth++;
    else if (byte === CLOSE_OBJECT || byte === CLOSE_ARRAY) depth--;
  } while (depth > 0 && at < json.length);
  return at;
}

/**
 * Where the next message starts, or the length if there is none. Bodies are kept as they came, so what lies between
 * messages may be line ends, or the brackets and commas of an array.
 */
export function nextMessage(json: Buffer, at: number): number {
  while (at < json.length && json[at] !== OPEN_OBJECT) at++;
  return at;
}

export function* messagesIn(json: Buffer): Generator<Buffer> {
  for (let start = nextMessage(json, 0), end; start < json.length; start = nextMessage(json, end)) {
    end = skipValue(json, start);
    yield json.subarray(start, end);
  }
}

/** The text of the string token from `start` to `end`. */
export const textOf = (json: Buffer, start: number, end: number): string =>
  JSON.parse(json.toString('utf8', start, end)) as string;

/** Where the value of `name` starts in the object at `at`, or the item of that index in an array. It is 0 if there is none. */
export function findMember(json: Buffer, at: number, name: Buffer): number {
  const isArray = json[at] === OPEN_ARRAY;
  if (!isArray && json[at] !== OPEN_OBJECT) return 0;
  let found = 0;
  at = skipFiller(json, at + 1);
  for (let index = 0; at < json.length && json[at] !== CLOSE_OBJECT && json[at] !== CLOSE_ARRAY; index++) {
    const start = at;
    if (!isArray) at = skipFiller(json, skipString(json, at));
    if (isArray ? String(index) === name.toString() : spells(json, start, name)) found = at;
    at = skipFiller(json, skipValue(json, at));
  }
  return found;
}

/** Whether the string token at `start` says `text`. It is decoded only if it has an escape. */
function spells(json: Buffer, start: number, text: Buffer): boolean {
  for (let index = 0; ; index++) {
    const byte = json[start + 1 + index];
    if (byte === BACKSLASH) return textOf(json, start, skipString(json, start)) === text.toString();
    if (byte === QUOTE) return index === text.length;
    if (byte !== text[index]) return false;
  }
}

/** The first-level names of one message, each once, in its order. */
export function fieldsOf(message: Buffer): string[] {
  const names = new Set<string>();
  for (let at = skipFiller(message, 1); message[at] === QUOTE;) {
    const end = skipString(message, at);
    names.add(textOf(message, at, end));
    at = skipFiller(message, skipValue(message, skipFiller(message, end)));
  }
  return [...names];
}
