import * as ascii from '../ascii.js';

const { BACKSLASH, QUOTE, SPACE } = ascii;

/** Finds the bytes that a JSON string must escape, four at a time: control characters, quotes and backslashes. */

export const ESCAPES = Array.from({ length: 0x80 }, (_, byte) =>
  Buffer.from(JSON.stringify(String.fromCharCode(byte)).slice(1, -1)),
);
export const LONGEST_ESCAPE = '\\u0000'.length;

const EACH = 0x01_01_01_01;

/** Sets the top bit of each such byte of a little-endian word. Only the first mark is certain. */
export function bytesToEscape(word: number): number {
  const [quotes, backslashes] = [word ^ (QUOTE * EACH), word ^ (BACKSLASH * EACH)];
  return ((word - SPACE * EACH) | (quotes - EACH) | (backslashes - EACH)) & ~word & (0x80 * EACH);
}

export const firstMarked = (marks: number): number => (31 - Math.clz32(marks & -marks)) >> 3;

/** There must be such a byte, with three more after it. */
export function nextToEscape(view: DataView, start: number): number {
  for (let at = start; ; at += 4) {
    const marks = bytesToEscape(view.getInt32(at, true));
    if (marks !== 0) return at + firstMarked(marks);
  }
}
