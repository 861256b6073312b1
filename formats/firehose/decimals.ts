import { readNumber } from '../values/numbers.js';

/** Numbers as text, which keeps every digit. A plain number has no exponent, and no sign but a minus. */

export const MOST_DIGITS = 100;
const PLAIN = /^-?\d+(?:\.\d+)?$/;
const NUMBER = /^[+-]?\d+(?:\.\d+)?(?:e[+-]?\d+)?$/i;

/** Undefined if the text is no number, or has more than `MOST_DIGITS` characters when it is written out. */
export function plainNumber(text: string): string | undefined {
  const plain = PLAIN.test(text) ? text : NUMBER.test(text) ? readNumber(text, '.') : undefined;
  return plain !== undefined && plain.length <= MOST_DIGITS ? plain : undefined;
}

/** The whole number whose last `scale` digits are the decimals. Undefined if that would drop a digit other than 0. */
export function scaledDigits(plain: string, scale: number): string | undefined {
  const point = plain.indexOf('.');
  const fraction = point < 0 ? '' : plain.slice(point + 1);
  if (fraction.length > scale && /[1-9]/.test(fraction.slice(scale))) return undefined;
  const digits = (point < 0 ? plain : plain.slice(0, point)) + fraction.slice(0, scale).padEnd(scale, '0');
  return digits[0] === '0' || digits[0] === '-' ? digits.replace(/^(-?)0+(?=\d)/, '$1').replace(/^-0$/, '0') : digits;
}

export const zeroPadded = (number: string, width: number): string =>
  number[0] === '-' ? `-${number.slice(1).padStart(width - 1, '0')}` : number.padStart(width, '0');
