import { MINUS } from '../ascii.js';
import { endOfDigits } from './numbers.js';
import type { Chars } from './value.js';

type DateOrder = 'dmy' | 'mdy' | 'ymd';

const TIME = /(?:T|,? +)(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?([AP]M)? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)?$/i;
const WITH_OFFSET = /^(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)(\.\d+)?([+-]\d\d:\d\d)$/;
const YEAR_FIRST = /^(\d{4})[-/.](\d\d?)[-/.](\d\d?)$/;
const THREE_PARTS = /^(\d\d?)[-/.] ?(\d\d?)[-/.] ?(\d{4}|\d\d)$/;
const DAY_THEN_NAME = /^(?:\p{L}+, )?(\d\d?)(?:st|nd|rd|th|er|\.)?[-/ ]?(\p{L}+)\.?,?[-/ ]?(\d{4}|\d\d)$/u;
const NAME_THEN_DAY = /^(?:\p{L}+, )?(\p{L}+)\.? (\d\d?)(?:st|nd|rd|th)?,? (\d{4})$/u;
const MONTH_LANGUAGES = ['en-US', 'en-GB', 'fr', 'de', 'it', 'es', 'pt', 'nl'];
const LONGEST = 80;
const ZERO = 0x30;

/** A format such as `YYYYMMDD_HHmm` consists of these. Those that are no part of a date must be separators. */
export const DATE_TOKEN = /YYYY|YY|MM|DD|HH|mm|ss|SSS|./gsu;
export const DATE_SEPARATOR = /^[-_.:/ ,=TZh]$/;

type Parts = [year: string | undefined, month: string | number | undefined, day: string | undefined];

let monthNumbers: Map<string, number> | undefined;

/** The order that a pattern such as `DD/MM/YYYY` or `%m/%d/%y` gives. */
export function dateOrderOf(pattern: string): DateOrder | undefined {
  const order = [...new Set(pattern.toLowerCase().match(/[dmy]/g))].join('');
  return order === 'dmy' || order === 'mdy' || order === 'ymd' ? order : undefined;
}

/**
 * The date that `text` spells, in ISO 8601, with its time if it has one. With an offset it is in UTC, unless that is
 * another day. A spelling that needs no order is read whatever `order` is. A two-digit year is read only if the order
 * is `certain`.
 */
export function readDate(text: string, order: DateOrder, certain: boolean): string | undefined {
  if (text.length > LONGEST) return undefined;
  const time = text.includes(':') ? TIME.exec(text) : null;
  const [yearText = '', monthText, dayText] = partsOf(time ? text.slice(0, time.index) : text, order, certain) ?? [];
  if (yearText.length === 2 && !certain) return undefined;
  const year = Number(yearText) + (yearText.length > 2 ? 0 : Number(yearText) < 69 ? 2000 : 1900);
  const [month, day] = [Number(monthText), Number(dayText)];
  if (!isDay(year, month, day)) return undefined;
  const date = isoDate(year, month, day);
  return time ? withTime(date, time) : date;
}

/** A quick test for the dates without a time that `readDate` would give back as they are. */
export function isPlainIsoDate(text: Chars): boolean {
  if (text.length !== 10 || text.charCodeAt(4) !== MINUS || text.charCodeAt(7) !== MINUS) return false;
  if (endOfDigits(text, 0) !== 4 || endOfDigits(text, 5) !== 7 || endOfDigits(text, 8) !== 10) return false;
  return isDay(100 * twoDigitsAt(text, 0) + twoDigitsAt(text, 2), twoDigitsAt(text, 5), twoDigitsAt(text, 8));
}

const twoDigitsAt = (text: Chars, at: number): number =>
  10 * (text.charCodeAt(at) - ZERO) + text.charCodeAt(at + 1) - ZERO;

const isDay = (year: number, month: number, day: number): boolean =>
  year >= 1 && month >= 1 && month <= 12 && day >= 1 && (day <= 28 || day <= daysIn(year, month));

function partsOf(text: string, order: DateOrder, certain: boolean): Parts | undefined {
  let found = YEAR_FIRST.exec(text);
  if (found) return [found[1], found[2], found[3]];
  found =
    THREE_PARTS.exec(text) ??
    (certain ? (order === 'ymd' ? /^(\d\d)(\d\d)(\d\d)$/ : /^(\d\d)(\d\d)(\d{4}|\d\d)$/).exec(text) : null);
  if (found) return [found[order.indexOf('y') + 1], found[order.indexOf('m') + 1], found[order.indexOf('d') + 1]];
  found = /^((?:19|20)\d\d)(\d\d)(\d\d)$/.exec(text);
  if (found) return [found[1], found[2], found[3]];
  found = DAY_THEN_NAME.exec(text);
  if (found && order === 'ymd' && found[3]!.length === 2) return [found[1], monthNumber(found[2]), found[3]];
  if (found) return [found[3], monthNumber(found[2]), found[1]];
  found = NAME_THEN_DAY.exec(text);
  return found ? [found[3], monthNumber(found[1]), found[2]] : undefined;
}

function withTime(date: string, [, hours, minutes, seconds = '00', fraction = '', half, zone]: RegExpExecArray) {
  if (Number(hours) > (half ? 12 : 23) || Number(minutes) > 59 || Number(seconds) > 59) return undefined;
  const hour = half ? (Number(hours) % 12) + (half.toUpperCase() === 'PM' ? 12 : 0) : Number(hours);
  const local = `${date}T${two(hour)}:${minutes}:${seconds}`;
  const rest = `.${fraction}`.replace(/\.?0*$/, '');
  if (!zone) return local + rest;
  const offset = /^[+-]/.test(zone) ? `${zone.slice(0, 3)}:${zone.length > 3 ? zone.slice(-2) : '00'}` : 'Z';
  const instant = new Date(local + offset);
  if (Number.isNaN(instant.getTime())) return undefined;
  const utc = instant.toISOString().slice(0, -5);
  return utc.startsWith(date) ? `${utc}${rest}Z` : local + rest + offset;
}

/** The one spelling of an instant that `readDate` gave with its offset. Any other text stays as it is. */
export function inUtc(text: string): string {
  const [, local, rest = '', offset] = (text.at(-3) === ':' && WITH_OFFSET.exec(text)) || [];
  const ms = offset ? Date.parse(local + offset) : NaN;
  return Number.isNaN(ms) ? text : `${new Date(ms).toISOString().slice(0, -5)}${rest}Z`;
}

export const isoDate = (year: number, month: number, day: number): string =>
  `${String(year).padStart(4, '0')}-${two(month)}-${two(day)}`;

const two = (number: number): string => (number < 10 ? `0${number}` : String(number));

export function daysIn(year: number, month: number): number {
  if (month !== 2) return [4, 6, 9, 11].includes(month) ? 30 : 31;
  return year % 4 === 0 && (year % 100 !== 0 || year % 400 === 0) ? 29 : 28;
}

function monthNumber(name = ''): number | undefined {
  monthNumbers ??= new Map(
    MONTH_LANGUAGES.flatMap((language) =>
      (['long', 'short'] as const).flatMap((month) => {
        const names = new Intl.DateTimeFormat(language, { month, timeZone: 'UTC' });
        const nameOf = (index: number) => names.format(Date.UTC(2000, index)).toLowerCase().replace('.', '');
        return Array.from({ length: 12 }, (_, index): [string, number] => [nameOf(index), index + 1]);
      }),
    ),
  );
  return monthNumbers.get(name.toLowerCase());
}
