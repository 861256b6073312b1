import type { Chars } from './value.js';

type DecimalMark = '.' | ',';

const SPELLINGS: Record<DecimalMark, RegExp> = {
  '.': /^(\d*|[1-9]\d{0,2}([, '’])(?:\d{2,3}\2)*\d{3})(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i,
  ',': /^(\d*|[1-9]\d{0,2}([. '’])(?:\d{3}\2)*\d{3})(?:,(\d*))?(?:e([+-]?\d{1,3}))?$/i,
};
const SIGNED = /^(?:[-−–] ?(.+)|\((.+)\)|(.+)-|\+?(.+))$/;
const LONGEST = 400;
const PLUS = 0x2b;
const MINUS = 0x2d;
const POINT = 0x2e;
const ZERO = 0x30;

/**
 * The number that `text` spells with this decimal mark, as JSON in its shortest form with no exponent. It never passes
 * through a double, so every digit is kept.
 */
export function readNumber(text: string, mark: DecimalMark): string | undefined {
  if (text.length > LONGEST) return undefined;
  const point = pointInPlain(text);
  if (point >= 0 && (mark === '.' || point === text.length)) return shortestPlain(text, point);
  if (point >= 0 && !mayGroupThousands(text, point)) return undefined;
  return readSpelled(text, mark);
}

/** For a number such as `-12.50` or `7`, where its point is, or its length if it has none. Otherwise -1. */
export function pointInPlain(text: Chars): number {
  const first = text.charCodeAt(0) === MINUS ? 1 : 0;
  const point = endOfDigits(text, first);
  if (point === first || text.length > LONGEST || (text.charCodeAt(first) === ZERO && point > first + 1)) return -1;
  if (point === text.length) return point;
  const hasFraction = text.charCodeAt(point) === POINT && point + 1 < text.length;
  return hasFraction && endOfDigits(text, point + 1) === text.length ? point : -1;
}

export const mayGroupThousands = (plain: Chars, point: number): boolean => point === plain.length - 4;

/** Where its shortest form ends. That of `-0` is no start of it, and gives 0. */
export function endOfShortest(plain: Chars, point: number): number {
  let end = plain.length;
  while (end > point && plain.charCodeAt(end - 1) === ZERO) end--;
  if (end === point + 1) end = point;
  return end === 2 && plain.charCodeAt(0) === MINUS && plain.charCodeAt(1) === ZERO ? 0 : end;
}

const shortestPlain = (plain: string, point: number): string => plain.slice(0, endOfShortest(plain, point)) || '0';

/** The number for digits whose last `scale` are decimals, such as `-0001250`. */
export function readScaled(text: string, scale: number): string | undefined {
  const sign = text.charCodeAt(0);
  let first = sign === MINUS || sign === PLUS ? 1 : 0;
  if (first === text.length || text.length > LONGEST || endOfDigits(text, first) < text.length) return undefined;
  while (text.charCodeAt(first) === ZERO) first++;
  if (first === text.length) return '0';
  const point = text.length - scale;
  let end = text.length;
  while (end > point && text.charCodeAt(end - 1) === ZERO) end--;
  const whole = (sign === MINUS ? '-' : '') + (point > first ? text.slice(first, point) : '0');
  if (end <= point) return whole;
  return `${whole}.${point >= first ? text.slice(point, end) : '0'.repeat(first - point) + text.slice(first, end)}`;
}

/** Adds numbers as `readNumber` gives them, with every digit. */
export class DecimalSum {
  /** The most decimals that a number had. */
  scale = 0;
  private units = 0n;
  /** Units that wait to be added, because that takes long with a bigint. */
  private pending = 0;

  /** Adds a number of at most 15 digits, given times ten to the `scale`. */
  addUnits(units: number): void {
    if (Math.abs((this.pending += units)) > 2 ** 52) this.settle();
  }

  add(number: string): void {
    this.settle();
    const point = number.indexOf('.');
    const scale = point < 0 ? 0 : number.length - point - 1;
    if (scale > this.scale) [this.units, this.scale] = [this.units * 10n ** BigInt(scale - this.scale), scale];
    this.units += BigInt(number.replace('.', '') + '0'.repeat(this.scale - scale));
  }

  /** In its shortest form. */
  get text(): string {
    const plain = this.withAllDecimals;
    return shortestPlain(plain, this.scale === 0 ? plain.length : plain.indexOf('.'));
  }

  /** With as many decimals as any of the numbers had. */
  get withAllDecimals(): string {
    this.settle();
    const digits = String(this.units < 0n ? -this.units : this.units).padStart(this.scale + 1, '0');
    const point = digits.length - this.scale;
    return `${this.units < 0n ? '-' : ''}${digits.slice(0, point)}${this.scale > 0 ? '.' : ''}${digits.slice(point)}`;
  }

  private settle(): void {
    if (this.pending !== 0) [this.units, this.pending] = [this.units + BigInt(this.pending), 0];
  }
}

export function endOfDigits(text: Chars, start: number): number {
  let at = start;
  while (at < text.length && (text.charCodeAt(at) - ZERO) >>> 0 < 10) at++;
  return at;
}

function readSpelled(text: string, mark: DecimalMark): string | undefined {
  const [, minus, bracketed, trailing, positive] =
    SIGNED.exec(/[^ -~]/.test(text) ? text.normalize('NFKC') : text) ?? [];
  const spelled = SPELLINGS[mark].exec(minus ?? bracketed ?? trailing ?? positive ?? '');
  if (!spelled) return undefined;
  const [, grouped = '', groupMark, fraction = '', exponent = '0'] = spelled;
  const whole = groupMark ? grouped.replaceAll(groupMark, '') : grouped;
  if (whole === '' && fraction === '') return undefined;
  const point = whole.length + Number(exponent);
  const digits = '0'.repeat(Math.max(0, -point)) + (whole + fraction).padEnd(point, '0');
  const before = digits.slice(0, Math.max(0, point)).replace(/^0+/, '') || '0';
  const after = digits.slice(Math.max(0, point)).replace(/0+$/, '');
  const magnitude = after ? `${before}.${after}` : before;
  return positive === undefined && magnitude !== '0' ? `-${magnitude}` : magnitude;
}
