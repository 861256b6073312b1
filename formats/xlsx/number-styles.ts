import { isoDate } from '../values/dates.js';
import { readNumber } from '../values/numbers.js';
import { Literal } from '../values/value.js';

/** What a cell's format says that its number is. A list stands for a code, such as a phone number, with leading zeros. */
export type NumberStyle = 'plain' | 'date' | 'dateTime' | 'time' | 'duration' | Padding[];

/** One section of a format. The first that applies to a number is used. */
interface Padding {
  applies: (number: number) => boolean;
  /** Zeros that are written out before the digits. */
  prefix: string;
  width: number;
}

const LITERALS = /"[^"]*"|[\\_*].|\[[^\]]*\]|General|AM\/PM/gi;

const DAY_MS = 86_400_000;
const within = (id: number, ...ranges: [number, number][]) => ranges.some(([first, last]) => id >= first && id <= last);

export function numberStyleOf(id: number, code: string | undefined): NumberStyle {
  if (code === undefined) {
    if (id === 22) return 'dateTime';
    if (id === 46) return 'duration';
    if (within(id, [18, 21], [32, 33], [45, 47])) return 'time';
    return within(id, [14, 17], [27, 36], [50, 58]) ? 'date' : 'plain';
  }
  if (/\[(h+|m+|s+)\]/i.test(code)) return 'duration';
  const tokens = code.slice(0, 255).replace(LITERALS, '');
  if (/[hs]/i.test(tokens)) return /[dy]/i.test(tokens) ? 'dateTime' : 'time';
  if (/[dmy]/i.test(tokens)) return 'date';
  const paddings =
    code
      .slice(0, 255)
      .match(/("[^"]*"|\\.|[^;])+/g)
      ?.map(paddingOf) ?? [];
  return paddings.some(({ prefix, width }) => prefix !== '' || width > 1) ? paddings : 'plain';
}

/** The spaces and dashes that a format puts between digits are left out. */
function paddingOf(section: string): Padding {
  const [, comparison = '<=>', bound = 0] = /\[([<=>]+)(\d+)\]/.exec(section) ?? [];
  const applies = (number: number) =>
    comparison.includes(number < Number(bound) ? '<' : number > Number(bound) ? '>' : '=');
  const tokens = section.replace(LITERALS, '');
  if (/[.,%/e]/i.test(tokens) || !/[0#]/.test(tokens)) return { applies, prefix: '', width: 0 };
  const prefix = /^(?:\[[^\]]*\])*(?:"\(?(0+)"|(?:\\\()?\\(0))/.exec(section);
  return { applies, prefix: prefix?.[1] ?? prefix?.[2] ?? '', width: tokens.replace(/^[^0]*|[^0#?]/g, '').length };
}

/** A numeric cell: dates and times in ISO 8601, and numbers with the 15 digits that a spreadsheet shows. */
export function numericCell(stored: string, style: NumberStyle, is1904: boolean): string | Literal {
  const padding =
    typeof style !== 'string' && /^\d+$/.test(stored) && style.find(({ applies }) => applies(Number(stored)));
  if (padding) return padding.prefix + stored.padStart(padding.width, '0');
  const days = typeof style === 'string' && style !== 'plain' ? Number(stored) : NaN;
  if (days >= 0 && days < 2_957_000) return moment(days, style, is1904);
  const shown = stored.length > 15 && !/^-?\d+$/.test(stored) ? Number(stored).toPrecision(15) : stored;
  const number = readNumber(shown, '.');
  return number === undefined ? stored : new Literal(number);
}

function moment(days: number, style: NumberStyle, is1904: boolean): string {
  const elapsedMs = Math.round(days * DAY_MS);
  // The 1900 system counts a 29 February that never was.
  const epochMs = is1904 ? Date.UTC(1904, 0, 1) : Date.UTC(1899, 11, days < 60 ? 31 : 30);
  const date = new Date(epochMs + elapsedMs);
  // Several times faster than `toISOString`.
  if (style === 'date' && elapsedMs % DAY_MS === 0)
    return isoDate(date.getUTCFullYear(), date.getUTCMonth() + 1, date.getUTCDate());
  const iso = date.toISOString().replace(/(\.000)?Z$/, '');
  if (style === 'duration') return `${String(Math.floor(elapsedMs / 3_600_000)).padStart(2, '0')}${iso.slice(13)}`;
  return style === 'time' && days < 1 ? iso.slice(11) : iso;
}
