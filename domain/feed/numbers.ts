export type DecimalMark = '.' | ',';

const PLAIN = /^-?(?:0|[1-9]\d{0,30})(?:\.\d{1,30})?$/;
const SPELLINGS: Record<DecimalMark, RegExp> = {
  '.': /^(\d*|[1-9]\d{0,2}([, '’])(?:\d{2,3}\2)*\d{3})(?:\.(\d*))?(?:e([+-]?\d{1,3}))?$/i,
  ',': /^(\d*|[1-9]\d{0,2}([. '’])(?:\d{3}\2)*\d{3})(?:,(\d*))?(?:e([+-]?\d{1,3}))?$/i,
};
const SIGNED = /^(?:[-−–] ?(.+)|\((.+)\)|(.+)-|\+?(.+))$/;
const LONGEST = 400;

/**
 * The number that `text` spells with this decimal mark, as JSON in its shortest form with no exponent. It never passes
 * through a double, so every digit is kept.
 */
export function readNumber(text: string, mark: DecimalMark): string | undefined {
  if (text.length > LONGEST) return undefined;
  if (PLAIN.test(text)) {
    const point = text.indexOf('.');
    if (mark === '.' || point < 0) return withoutTrailingZeros(text);
    if (point !== text.length - 4) return undefined;
  }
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

function withoutTrailingZeros(plain: string): string {
  let end = plain.length;
  if (plain.includes('.')) while (plain[end - 1] === '0') end--;
  const shortest = plain.slice(0, plain[end - 1] === '.' ? end - 1 : end);
  return shortest === '-0' ? '0' : shortest;
}
