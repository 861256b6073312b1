import { quoted } from '../../domain/text.js';
import { readScaled } from '../values/numbers.js';
import { Literal, type Chars, type Value } from '../values/value.js';
import { Column, RowError } from './column.js';

/** The sign has a place of its own at either end of the column, so padding may stand between it and the digits. */
const SIGN_APART = /^([-+]) +(\S.*)$|^([\d.,][\d.,' ]*?) {0,40}([-+])$/;

/** A column of a fixed-width file, where numbers and dates have spellings of their own. */
export class FixedColumn extends Column {
  override plainLength(text: Chars): number {
    return this.settings.scale === undefined ? super.plainLength(text) : 0;
  }

  override convert(given: Value | undefined, line: number): Value | RowError {
    if (typeof given !== 'string') return super.convert(given, line);
    // A date's column is filled with zeros where there is no date.
    if (this.type === 'date')
      return super.convert(given.startsWith('00') && /^[-0./ ]+$/.test(given) ? '' : given, line);
    if (this.type !== 'number') return super.convert(given, line);

    const { scale } = this.settings;
    const plain = readScaled(given, scale ?? 0);
    if (plain !== undefined) return new Literal(plain);
    const text = given.trim();
    const signed = text.replace(SIGN_APART, '$1$4$2$3');
    if (scale === undefined || text === '') return super.convert(signed, line);
    const number = readScaled(signed, scale);
    if (number !== undefined) return new Literal(number);
    return new RowError(
      `${quoted(this.name)} is ${quoted(text)}, but a number with \`scale\` has only digits and a sign`,
    );
  }
}
