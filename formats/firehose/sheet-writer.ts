import * as ascii from '../ascii.js';
import { plainNumber } from './decimals.js';
import { requireXmlCharacters } from './encoder.js';
import { pieceOf, type Piece } from './gzip-pieces.js';
import { DAY_SECONDS, Zone } from './moment.js';
import { RowWriter } from './row-writer.js';
import { Refusal } from './value-writer.js';
import { MOST_DECIMALS, STYLES } from './workbook-part.js';

const { byteSet, QUOTE, SPACE } = ascii;
const [POINT, LETTER_T, LETTER_F] = [0x2e, 0x74, 0x66];
const STARTS_NUMBER = byteSet('-0123456789');
const EXPONENT = byteSet('eE');
/** Text with none of these bytes needs no escape and no check. 0xef starts U+FFFE and U+FFFF. */
const NEEDS_CARE = byteSet('&<>_').fill(1, 0, SPACE).fill(1, 0xef, 0xf0);
const ESCAPES: Record<string, string> = { '&': '&amp;', '<': '&lt;', '>': '&gt;', '\r': '&#13;', _: '_x005F_' };
const LONGEST_TEXT = 32_767;
const EXACT_DIGITS = 15;
/** Excel counts days from 1900, and gets that year's February wrong. */
const [DAYS_TO_1970, FIRST_DAY, LAST_DAY] = [25_569, 61, 2_958_465];
/** From this day on, a double is too coarse for microseconds. */
const FIRST_COARSE_DAY = 65_536;
const DAY_DECIMALS = 13;
const NANOS_IN_LAST_DECIMAL = (DAY_SECONDS * 1e9) / 10 ** DAY_DECIMALS;
const COMPRESSION_LEVEL = 2;

const tag = (text: string): Buffer => Buffer.from(text);
const [ROW, ROW_END, EMPTY, VALUE_END] = [tag('<row>'), tag('</row>'), tag('<c/>'), tag('</v></c>')];
const [TRUE, FALSE] = [tag('<c t="b"><v>1</v></c>'), tag('<c t="b"><v>0</v></c>')];
const TEXT = tag(`<c s="${STYLES.text}" t="inlineStr"><is><t>`);
const SPACED_TEXT = tag(`<c s="${STYLES.text}" t="inlineStr"><is><t xml:space="preserve">`);
const TEXT_END = tag('</t></is></c>');
const VALUES = Array.from({ length: STYLES.whole + MOST_DECIMALS + 1 }, (_, style) => tag(`<c s="${style}"><v>`));

/**
 * Writes the rows of a workbook's sheet. Rows and cells carry no address, and texts are not shared, so a thread needs to
 * know nothing of the other rows. A number or a date that a cell would round is written as text.
 */
export class SheetWriter extends RowWriter {
  private readonly kinds = this.columns.map(({ type, date_format }) => (date_format ? 'text' : type?.kind));
  private readonly zone = Zone.named(this.layout.timezone);

  override pieces(): Piece[] {
    return [pieceOf(this.out.subarray(0, this.length), true, COMPRESSION_LEVEL)];
  }

  protected write(start: number): number {
    const end = this.findValues(start);
    this.bytes(ROW);
    for (let column = 0; column < this.columns.length; column++) {
      const at = this.valueIn(column);
      const cellStart = this.length;
      if (at === 0) this.bytes(EMPTY);
      else if (!this.typedCell(at)) {
        this.length = cellStart;
        this.textCell(at);
      }
    }
    this.bytes(ROW_END);
    return end;
  }

  /** Returns false if the value has to be text. */
  private typedCell(at: number): boolean {
    const first = this.json[at]!;
    const kind = this.kinds[this.column];
    if (kind === 'text' || kind === 'json') return false;
    if (first === LETTER_T || first === LETTER_F) {
      this.bytes(first === LETTER_T ? TRUE : FALSE);
      return true;
    }
    if (first !== QUOTE) return STARTS_NUMBER[first] === 1 && (this.shortNumber(at) || this.number(at));
    if (kind === 'date' || kind === 'timestamp' || kind === 'instant') return this.dateCell(at);
    return (kind === 'integer' || kind === 'decimal' || kind === 'float') && this.number(at);
  }

  /** The quick way, for a number with few digits and no exponent. */
  private shortNumber(at: number): boolean {
    const { json } = this;
    let [end, point] = [at, -1];
    for (; STARTS_NUMBER[json[end]!] === 1 || json[end] === POINT; end++) if (json[end] === POINT) point = end;
    if (end - at > EXACT_DIGITS || EXPONENT[json[end]!] === 1) return false;
    this.bytes(VALUES[this.styleOf(point < 0 ? 0 : end - point - 1)]!);
    this.bytes(json, at, end);
    this.bytes(VALUE_END);
    return true;
  }

  private number(at: number): boolean {
    const text = this.textAt(at);
    if (this.kinds[this.column] === 'float' && this.json[at] !== QUOTE && isNormalDouble(text))
      return this.value(text, STYLES.general);
    const plain = plainNumber(text);
    if (plain === undefined) return false;
    const [whole = '', fraction = ''] = plain.split('.');
    const digits = (whole + fraction.replace(/0+$/, '')).replace(/^[-0]+/, '');
    return digits.length <= EXACT_DIGITS && this.value(plain, this.styleOf(fraction.length));
  }

  /** The general style would show 12.50 as 12.5, and a barcode with an exponent. */
  private styleOf(decimals: number): number {
    return this.kinds[this.column] === 'float' || decimals > MOST_DECIMALS ? STYLES.general : STYLES.whole + decimals;
  }

  private dateCell(at: number): boolean {
    const { moment, zone } = this;
    if (!this.readMoment(at) || !moment.hasDate) return false;
    if (moment.offset !== undefined) {
      moment.moveTo(zone);
      // A cell has no offset, so it could not tell which of the two it is.
      if (zone.showsTwice(moment.epochSeconds)) return false;
    }
    const day = moment.days + DAYS_TO_1970;
    if (day < FIRST_DAY || day > LAST_DAY || moment.nanos % (day < FIRST_COARSE_DAY ? 1e3 : 1e6) !== 0) return false;
    // Readers round to the millisecond, which would make this the next day.
    if (moment.seconds === DAY_SECONDS - 1 && moment.nanos > 999e6) return false;
    this.bytes(VALUES[moment.hasTime ? STYLES.timestamp : STYLES.date]!);
    this.digits(day);
    if (moment.hasTime) {
      this.out[this.length++] = POINT;
      this.digits(Math.round((moment.seconds * 1e9 + moment.nanos) / NANOS_IN_LAST_DECIMAL), DAY_DECIMALS);
    }
    this.bytes(VALUE_END);
    return true;
  }

  private value(number: string, style: number): true {
    this.bytes(VALUES[style]!);
    this.latin1(number);
    this.bytes(VALUE_END);
    return true;
  }

  private textCell(at: number): void {
    const { out, length: cellStart } = this;
    this.bytes(TEXT);
    const start = this.length;
    this.asText(at);
    const end = this.length;
    let index = start;
    while (index < end && NEEDS_CARE[out[index]!] === 0) index++;
    if (
      index < end ||
      end - start > LONGEST_TEXT ||
      (end > start && (out[start] === SPACE || out[end - 1] === SPACE))
    ) {
      const text = escaped(out.toString('utf8', start, end));
      this.length = cellStart;
      this.bytes(SPACED_TEXT);
      this.length += out.write(text, this.length);
    }
    this.bytes(TEXT_END);
  }
}

function isNormalDouble(text: string): boolean {
  const size = Math.abs(Number(text));
  return size > 1e-307 && size < 1e308;
}

/** Readers take `_x0041_` for the letter A, so its first character is escaped in the same way. */
function escaped(text: string): string {
  if (text.length > LONGEST_TEXT)
    throw new Refusal(`has ${text.length} characters, but a workbook's cell holds ${LONGEST_TEXT}`);
  requireXmlCharacters(text);
  return text.replace(/[&<>\r]|_(?=x[\da-f]{1,4}_)/gi, (character) => ESCAPES[character]!);
}
