import {
  BACKSLASH,
  byteSet,
  CLOSE_ARRAY,
  CLOSE_OBJECT,
  COLON,
  COMMA,
  OPEN_ARRAY,
  OPEN_OBJECT,
  QUOTE,
} from '../ascii.js';
import { MAX_NESTING } from './limits.js';

/** Checks bytes against RFC 8259. Each function takes where something starts, and returns where it ends. */

const WHITE = byteSet(' \t\r\n');
const DIGIT = byteSet('0123456789');
const HEX = byteSet('0123456789abcdefABCDEF');
const ESCAPABLE = byteSet('"\\/bfnrt');
const PLAIN = new Uint8Array(256)
  .fill(1, 0x20)
  .fill(0, QUOTE, QUOTE + 1)
  .fill(0, BACKSLASH, BACKSLASH + 1);
const [TRUE, FALSE, NULL] = [Buffer.from('true'), Buffer.from('false'), Buffer.from('null')];
const [PLUS, MINUS, POINT, ZERO, SMALL_E, SMALL_U] = [0x2b, 0x2d, 0x2e, 0x30, 0x65, 0x75];
const TO_SMALL = 0x20;

export class JsonSyntaxError extends Error {
  constructor(
    readonly at: number,
    message: string,
  ) {
    super(message);
  }
}

export function expected(what: string, at: number): never {
  throw new JsonSyntaxError(at, `expected ${what}`);
}

export function skipWhitespace(json: Buffer, at: number): number {
  while (at < json.length && WHITE[json[at]!] === 1) at++;
  return at;
}

export function checkString(json: Buffer, at: number): number {
  for (at++; ;) {
    while (PLAIN[json[at]!] === 1) at++;
    const byte = json[at];
    if (byte === QUOTE) return at + 1;
    if (byte !== BACKSLASH) expected('a closing quote (line ends and tabs in text must be escaped)', at);
    at = checkEscape(json, at + 1);
  }
}

function checkEscape(json: Buffer, at: number): number {
  if (ESCAPABLE[json[at]!] === 1) return at + 1;
  if (json[at] !== SMALL_U) expected('an escape such as \\n or \\\\', at);
  for (let digit = 1; digit <= 4; digit++) if (HEX[json[at + digit]!] !== 1) expected('four hex digits', at + digit);
  return at + 5;
}

/** From just after a name to the start of its value. */
export function checkColon(json: Buffer, at: number): number {
  if (json[at] !== COLON && json[(at = skipWhitespace(json, at))] !== COLON) expected('a colon', at);
  return skipWhitespace(json, at + 1);
}

/** `depth` counts the objects and arrays around the value. */
export function checkValue(json: Buffer, at: number, depth: number): number {
  const first = json[at];
  if (first === QUOTE) return checkString(json, at);
  if (first === OPEN_OBJECT) return checkItems(json, at, depth + 1, CLOSE_OBJECT);
  if (first === OPEN_ARRAY) return checkItems(json, at, depth + 1, CLOSE_ARRAY);
  if (first === MINUS || DIGIT[first!] === 1) return checkNumber(json, at);
  const word = first === TRUE[0] ? TRUE : first === FALSE[0] ? FALSE : NULL;
  for (let index = 0; index < word.length; index++) if (json[at + index] !== word[index]) expected('a value', at);
  return at + word.length;
}

function checkItems(json: Buffer, at: number, depth: number, close: number): number {
  if (depth > MAX_NESTING) throw new JsonSyntaxError(at, `nesting goes deeper than ${MAX_NESTING} levels`);
  at = skipWhitespace(json, at + 1);
  if (json[at] === close) return at + 1;
  for (;;) {
    if (close === CLOSE_OBJECT) {
      if (json[at] !== QUOTE) expected('a name in double quotes', at);
      at = checkColon(json, checkString(json, at));
    }
    at = skipWhitespace(json, checkValue(json, at, depth));
    if (json[at] === close) return at + 1;
    if (json[at] !== COMMA) expected(`a comma or ${String.fromCharCode(close)}`, at);
    at = skipWhitespace(json, at + 1);
  }
}

function checkNumber(json: Buffer, at: number): number {
  if (json[at] === MINUS) at++;
  at = json[at] === ZERO ? at + 1 : checkDigits(json, at);
  if (json[at] === POINT) at = checkDigits(json, at + 1);
  if ((json[at]! | TO_SMALL) !== SMALL_E) return at;
  return checkDigits(json, json[at + 1] === PLUS || json[at + 1] === MINUS ? at + 2 : at + 1);
}

function checkDigits(json: Buffer, at: number): number {
  if (DIGIT[json[at]!] !== 1) expected('a digit', at);
  while (DIGIT[json[at]!] === 1) at++;
  return at;
}
