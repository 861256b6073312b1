import { foldName, quoted } from '../../domain/text.js';
import { parseControlLine } from '../control-line.js';
import type { ReadSettings } from '../read-settings.js';
import { isSupplied } from '../records/supplied-column.js';

/** A column's characters, from 0. `end` is the one after its last. */
export interface Span {
  name: string;
  start: number;
  end: number;
  /** A line must be this long for the column's value to be whole, unless it ends before an optional column starts. */
  wholeAt: number;
  isOptional: boolean;
  isNumber: boolean;
}

const OTHER_FORMATS = ['separator', 'quotes', 'escape', 'sheet', 'lists'] as const;
const LONGEST_LINE = 1_000_000;

/** The first and the last character of `3-13` or `7`, if that is a range. */
export function rangeOf(at: string | number): [first: number, last: number] | undefined {
  const [, from, to = from] = /^(\d+)(?: ?- ?(\d+))?$/.exec(String(at)) ?? [];
  const [first, last] = [Number(from), Number(to)];
  return first >= 1 && last >= first && last <= LONGEST_LINE ? [first, last] : undefined;
}

export function spansOf({ columns = {} }: ReadSettings): Span[] {
  return Object.entries(columns).flatMap(([name, { at, type = 'text', required }]) => {
    const [first, end] = rangeOf(at ?? '') ?? [];
    if (first === undefined || end === undefined) return [];
    const isOptional = required === false;
    // Text may have lost only its padding. A number or a date that ends early may have lost a digit or its sign.
    return {
      name,
      start: first - 1,
      end,
      isOptional,
      isNumber: type === 'number',
      wholeAt: isOptional && type === 'text' ? 0 : end,
    };
  });
}

export function checkFixedSettings(settings: ReadSettings, refuse: (path: string[], message: string) => void): void {
  const { format, records, key = [] } = settings;
  const columns = Object.entries(settings.columns ?? {});
  for (const [name, column] of columns) {
    const { at, scale, from, type } = column;
    const refuseOwn = (setting: string, message: string) => refuse(['columns', name, setting], message);
    if (at === undefined && format === 'fixed' && !isSupplied(column))
      refuseOwn('at', "is missing. Give the column's characters, such as 3-13");
    else if (at === undefined && scale !== undefined) refuseOwn('scale', 'needs `at` and `format: fixed`');
    else if (at === undefined) continue;
    else if (format !== 'fixed') refuseOwn('at', 'needs `format: fixed`');
    else if (from !== undefined || isSupplied(column)) refuseOwn('at', 'cannot be used with `from` or `value`');
    else if (scale !== undefined && type !== 'number') refuseOwn('scale', 'needs `type: number`');
  }
  if (format !== 'fixed') return;

  if (columns.every(([, column]) => isSupplied(column))) refuse(['format'], 'fixed needs `columns` with `at`');
  for (const setting of OTHER_FORMATS)
    if (settings[setting] !== undefined) refuse([setting], 'cannot be used with `format: fixed`');
  const names = new Set(columns.map(([name]) => foldName(name)));
  const named = {
    key,
    preamble: parseControlLine(settings.preamble ?? '').sums,
    trailer: parseControlLine(settings.trailer ?? '').sums,
  };
  for (const [setting, fields] of Object.entries(named))
    for (const field of fields)
      if (!names.has(foldName(field))) refuse([setting], `${quoted(field)} is not in \`columns\``);
  try {
    RegExp(records ?? '', 'u');
  } catch (error) {
    refuse(['records'], `expected a regular expression, such as ^04 (${(error as Error).message})`);
  }
}
