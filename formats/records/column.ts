import { quoted } from '../../domain/text.js';
import { unreadable } from '../limits.js';
import type { ColumnSettings, ReadSettings } from '../read-settings.js';
import { dateOrderOf, isPlainIsoDate, readDate } from '../values/dates.js';
import { endOfShortest, mayGroupThousands, pointInPlain, readNumber } from '../values/numbers.js';
import { FALSE, Literal, NULL, textOf, TRUE, type Chars, type Value } from '../values/value.js';

/** A longer text may be a view of a whole chunk, and would keep that in memory. */
const LONGEST_KNOWN_DATE = 12;

const BOOLEANS = new Map([
  ...'true t yes y 1 on vrai oui wahr ja vero si sì sí verdadero sim'.split(' ').map((word) => [word, TRUE] as const),
  ...'false f no n 0 off faux non falsch nein nee falso não'.split(' ').map((word) => [word, FALSE] as const),
]);

/** Why a row is in error. */
export class RowError {
  constructor(readonly reason: string) {}
}

/**
 * One entry of `columns`. Where a value can be read in two ways (1.234, 01/02/2027), the column's other values must
 * show which is meant. It lives through every reading of a file, so what it has seen further down counts from the top.
 */
export class Column {
  readonly from: string;
  /** It is a constant or a fact about the file, and so is not looked for in the file. */
  readonly isSupplied: boolean = false;
  /** Whether ambiguous values were read the wrong way before a later value showed the right one. */
  needsReread = false;
  /** Whether the header or some record has its `from`. */
  isInFile = false;
  private readonly shown = [false, false];
  /** A cache: a long column usually repeats few dates. */
  private readonly knownDates = new Map<string, string>();
  readonly type: ColumnSettings['type'];
  private readonly decimal: ColumnSettings['decimal'];
  private doubt?: { text: string; line: number };
  private readonly readings: ((text: string) => string | undefined)[];

  constructor(
    readonly name: string,
    readonly settings: ColumnSettings,
    feed: ReadSettings,
  ) {
    this.from = settings.from ?? name;
    this.type = settings.type;
    const decimal = (this.decimal = settings.decimal ?? feed.decimal);
    const order = dateOrderOf(settings.date_format ?? feed.date_format ?? '');
    this.readings =
      settings.type === 'number'
        ? (decimal ? [decimal] : (['.', ','] as const)).map((mark) => (text) => readNumber(text, mark))
        : (order ? [order] : (['dmy', 'mdy'] as const)).map((each) => (text) => readDate(text, each, Boolean(order)));
  }

  /** Whether `convert` gives any text back as it is. */
  get keepsText(): boolean {
    return (this.type ?? 'text') === 'text' && !this.settings.required;
  }

  convert(given: Value | undefined, line: number): Value | RowError {
    const length = typeof given === 'string' ? this.plainLength(given) : 0;
    if (length === 0) return this.convertAny(given, line);
    return this.type === 'date' ? given! : new Literal((given as string).slice(0, length));
  }

  /**
   * Most values are spelled as their record will have them, but for zeros at the end, and can be read in only one way. For
   * those it gives how many characters the record takes. Otherwise it gives 0.
   */
  plainLength(text: Chars): number {
    if (this.type === 'date') return isPlainIsoDate(text) ? text.length : 0;
    const point = this.type === 'number' ? pointInPlain(text) : -1;
    if (point < 0) return 0;
    if (point < text.length && this.decimal !== '.') {
      if (this.decimal || mayGroupThousands(text, point)) return 0;
      this.shown[0] = true;
    }
    return endOfShortest(text, point);
  }

  /** A `Literal` is already marked as a number in the file, so its decimal mark is not ambiguous. */
  private convertAny(given: Value | undefined, line: number): Value | RowError {
    const { type, required } = this.settings;
    let value = type && Array.isArray(given) && given.length <= 1 ? given[0] : given;
    // An XML element with no content, whatever its attributes.
    if (type && value instanceof Map && [...value.keys()].every((name) => name.startsWith('@'))) value = '';
    const written = textOf(value);
    const text = written.trim();
    if (text === '' && required) return new RowError(`${quoted(this.name)} is required, and has no value`);
    if (!type) return value ?? NULL;
    if (Array.isArray(value) || (value instanceof Map && !value.has('#text')))
      return new RowError(`${quoted(this.name)} holds several values, where one ${type} is expected`);
    if (type === 'text') return value === undefined || value === NULL ? NULL : written;
    if (text === '') return NULL;
    if (type === 'boolean') return BOOLEANS.get(text.toLowerCase()) ?? this.notA('true or false', text);
    const read = type === 'number' && value instanceof Literal ? readNumber(text, '.') : this.read(text, line);
    if (read !== undefined) return type === 'number' ? new Literal(read) : read;
    return this.notA(type === 'number' ? 'a number' : 'a date', text);
  }

  /** Call it once the whole file has been read. */
  requireUnambiguous(): void {
    if (!this.doubt || this.shown[0] !== this.shown[1]) return;
    const { text, line } = this.doubt;
    const [one, other] = this.readings.map((read) => read(text));
    const setting =
      this.settings.type === 'number' ? '`decimal` to "." or ","' : '`date_format` to DD/MM/YYYY or MM/DD/YYYY';
    const others = this.shown[0] ? 'the column has both spellings' : 'no other value shows which';
    throw unreadable(
      `${quoted(text)} in ${quoted(this.name)} may be ${one} or ${other}, and ${others}. Set ${setting}.`,
      line,
    );
  }

  private read(text: string, line: number): string | undefined {
    const { readings, shown } = this;
    const isDate = this.settings.type === 'date' && text.length <= LONGEST_KNOWN_DATE;
    const known = isDate && this.knownDates.get(text);
    if (known) return known;
    const one = readings[0]?.(text);
    const other = readings[1] ? readings[1](text) : one;
    if (isDate && one !== undefined && one === other && this.knownDates.size < 10_000) this.knownDates.set(text, one);
    if (one === other) return one;
    if (one !== undefined && other !== undefined) {
      this.doubt ??= { text, line };
      return shown[1] ? other : one;
    }
    if (one === undefined && !shown[1] && this.doubt) this.needsReread = true;
    shown[one === undefined ? 1 : 0] = true;
    return one ?? other;
  }

  private notA(kind: string, text: string): RowError {
    const needsOrder = kind === 'a date' && this.readings.length > 1 && /^\d\d?\D+\w+\W+\d\d\b/.test(text);
    const advice = needsOrder ? '. For a year of two digits, set `date_format`' : '';
    return new RowError(`${quoted(this.name)} is ${quoted(text)}, which is not ${kind}${advice}`);
  }
}
