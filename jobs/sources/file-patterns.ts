import { posix } from 'node:path';
import { z } from 'zod';
import { globExpression, globMatcher } from '../../domain/globs.js';
import { DATE_SEPARATOR, DATE_TOKEN } from '../../formats/values/dates.js';

/** The parts of a date, from the largest to the smallest, and the digits of each. */
const PARTS = {
  YYYY: String.raw`(?:19|20)\d\d`,
  MM: '0[1-9]|1[0-2]',
  DD: String.raw`0[1-9]|[12]\d|3[01]`,
  HH: String.raw`[01]\d|2[0-3]`,
  mm: String.raw`[0-5]\d`,
  ss: String.raw`[0-5]\d`,
  SSS: String.raw`\d{3}`,
};
type Part = keyof typeof PARTS;
const PART_NAMES = Object.keys(PARTS) as Part[];
/** What precedes each part in ISO 8601. */
const ISO_SEPARATORS = ['', '-', '-', 'T', ':', ':', '.'];

const PLACEHOLDER = /\{date:([^{}]*)\}/g;
const FORMAT_ADVICE =
  'Write the date with YYYY or YY, MM and DD, and a time with HH, mm and ss, as in {date:YYYYMMDD_HHmmss}';

const TIME_OF_DAY = String.raw`[-_.t /]?(${PARTS.HH})(?:[-_.:h]?(${PARTS.mm})(?:[-_.:m]?(${PARTS.ss})(?:[-_.]?(\d{3,9}))?)?)?`;
const YEAR_FIRST = new RegExp(
  String.raw`(?<!\d)(${PARTS.YYYY})([-_./]?)(${PARTS.MM})(?:\2(${PARTS.DD})(?:${TIME_OF_DAY})?)?(?!\d)`,
  'gi',
);
const DAY_LENGTH = 'YYYY-MM-DD'.length;

export const patternSchema = z
  .string()
  .min(1)
  .superRefine((match, context) => {
    const message = faultOf(match);
    if (message) context.addIssue({ code: 'custom', message: `${message}. ${FORMAT_ADVICE}` });
  });

export const matchSchema = patternSchema
  .optional()
  .describe(
    'The files that match this glob pattern belong to the feed. `{date:YYYYMMDD}` in it matches a date, and orders ' +
      'the files by that date. Feeds with the same pattern share their files. Under `feeds`, it is required if the ' +
      'source downloads files. The default is all files.',
  );

const partOf = (token: string): Part | undefined =>
  token === 'YY' ? 'YYYY' : PART_NAMES.find((part) => part === token);

const formatsIn = (match: string): string[][] =>
  Array.from(match.matchAll(PLACEHOLDER), ([, format = '']) => format.match(DATE_TOKEN) ?? []);

function faultOf(match: string): string | undefined {
  if (/\{date(?![\w,])/i.test(match.replace(PLACEHOLDER, ''))) return 'expected {date:FORMAT}';
  const formats = formatsIn(match);
  for (const tokens of formats) {
    const shown = `{date:${tokens.join('')}}`;
    const unknown = tokens.find((token) => !partOf(token) && !DATE_SEPARATOR.test(token));
    const parts = tokens.flatMap((token) => partOf(token) ?? []);
    const repeated = parts.find((part, index) => parts.indexOf(part) < index);
    if (repeated) return `${shown} has ${repeated} twice`;
    if (unknown) return `"${unknown}" has no meaning in ${shown}`;
    if (parts.length === 0) return `${shown} has no part of a date`;
  }
  const given = new Set(formats.flat().map(partOf));
  const smallest = PART_NAMES.findLast((part) => given.has(part));
  const lacking = smallest && PART_NAMES.slice(0, PART_NAMES.indexOf(smallest)).find((part) => !given.has(part));
  return lacking && `the date has ${smallest} but no ${lacking}, so it cannot order files`;
}

/** Whether a path belongs to a feed with this `match`. */
export function fileMatcher(match = '*'): (path: string) => boolean {
  return formatsIn(match).length > 0 ? (path) => matchedDate(match, path) !== undefined : globMatcher([match]);
}

/** A name that the pattern matches, if it has only the usual wildcards. */
export const exampleName = (match = '*'): string =>
  match
    .replace(PLACEHOLDER, (_, format: string) =>
      format
        .replace(/YYYY/g, '2001')
        .replace(/SSS/g, '001')
        .replace(/YY|MM|DD|HH|mm|ss/g, '01'),
    )
    .replace(/\{([^,}]*)[^}]*\}|\[(.)[^\]]*\]/g, '$1$2')
    .replace(/\*\*\//g, '')
    .replace(/\*+|\?/g, 'x');

/** Sorting asks for each file's date many times, and there are only as many patterns as feeds. */
const expressions = new Map<string, RegExp[]>();

/** The date that `{date:FORMAT}` finds, in ISO 8601 down to the format's smallest part. */
export function matchedDate(match: string | undefined, name: string): string | undefined {
  if (!match?.includes('{date:')) return undefined;
  // Beside a `*`, digits that stand alone are more likely the date than digits inside a longer number.
  if (!expressions.has(match)) expressions.set(match, [expressionOf(match, true), expressionOf(match, false)]);
  const text = (match.includes('/') ? name : posix.basename(name)).normalize();
  for (const expression of expressions.get(match)!) {
    const found = Object.entries(expression.exec(text)?.groups ?? {});
    // A pattern may have a part twice, as in a folder and in the name. The first counts.
    const digitsOf = (part: Part) => found.find(([group, digits]) => digits && group.startsWith(`${part}_`))?.[1];
    const date = isoDate(PART_NAMES.map(digitsOf));
    if (date) return date;
  }
  return undefined;
}

function expressionOf(match: string, isAlone: boolean): RegExp {
  const formats = formatsIn(match);
  let [placeholders, groups] = [0, 0];
  // Letters and digits pass through the glob's translation unchanged.
  const glob = globExpression(match.replace(PLACEHOLDER, () => `quaysidedate${placeholders++}x`));
  const source = glob.source.replace(/quaysidedate(\d+)x/g, (_, index: string) => {
    const pieces = formats[Number(index)]!.map((token) => {
      const part = partOf(token);
      if (!part) return token === '.' ? String.raw`\.` : token;
      return `(?<${part}_${groups++}>${token === 'YY' ? String.raw`\d\d` : PARTS[part]})`;
    });
    return isAlone ? String.raw`(?<!\d)${pieces.join('')}(?!\d)` : pieces.join('');
  });
  return new RegExp(source, glob.flags);
}

/** Gives nothing for a day that the month lacks. A year of two digits is read as POSIX reads it. */
function isoDate([shortYear, ...rest]: (string | undefined)[]): string | undefined {
  if (!shortYear) return undefined;
  const year = shortYear.padStart(4, Number(shortYear) < 69 ? '20' : '19');
  const [month, day] = rest;
  if (day && new Date(Date.UTC(Number(year), Number(month) - 1, Number(day))).getUTCDate() !== Number(day))
    return undefined;
  return [year, ...rest].map((digits, index) => (digits ? ISO_SEPARATORS[index] + digits : '')).join('');
}

/** The dates that start with their year, with or without a day and a time, and where each starts in the text. */
export const yearFirstDates = (text: string): { date: string; index: number }[] =>
  [...text.matchAll(YEAR_FIRST)].flatMap((found) => {
    const [, year, _separator, ...rest] = found;
    const date = isoDate([year, ...rest]);
    return date ? { date, index: found.index } : [];
  });

/**
 * The date that `match` finds, or else a year-first date, in ISO 8601 as far as the name gives it: `2027-01`,
 * `2027-01-02` or `2027-01-02T06:30`. The file's own name counts before its folders, and a day before a month.
 */
export function dateInName(match: string | undefined, name: string): string | undefined {
  const matched = matchedDate(match, name);
  if (matched) return matched;
  const dates = [posix.basename(name), name].flatMap(yearFirstDates).map(({ date }) => date);
  return dates.find((date) => date.length >= DAY_LENGTH) ?? dates[0];
}

/** The value of `$file.date`, as YYYY-MM-DD. If `match` gives only a month or a year, it is the first day of that. */
export function fileDate(match: string | undefined, file: { name: string; modifiedMs?: number; at?: string }): string {
  const matched = matchedDate(match, file.name);
  const named = matched ? `${matched}-01-01` : (dateInName(undefined, file.name) ?? '');
  if (named.length >= DAY_LENGTH) return named.slice(0, DAY_LENGTH);
  // A file that is no version yet, as in a preview, would become one now.
  return new Date(file.modifiedMs || file.at || Date.now()).toISOString().slice(0, DAY_LENGTH);
}
