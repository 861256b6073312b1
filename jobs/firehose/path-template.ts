import { dateFormatFault, formatTime } from '../../formats/firehose/date-format.js';

/** `{date:FORMAT}`, `{seq:6}` and `{part}` in `file.path`. */

export interface PathValues {
  dateMs: number;
  /** From 1. */
  part?: number;
  seq?: number;
}

const DATE = /\{date:([^{}]*)\}/g;
const PLACEHOLDER = /\{date:([^{}]*)\}|\{(seq|part)(?::([1-9]|1[0-5]))?\}/g;

export const hasBraces = (path: string): boolean => /[{}]/.test(path);
export const hasNumber = (template: string, name: 'seq' | 'part'): boolean => template.includes(`{${name}`);

export function faultOfBraces(template: string): string | undefined {
  const [unknown] = /\{+[^{}/]*\}*|\}/.exec(template.replace(PLACEHOLDER, '…')) ?? [];
  if (unknown)
    return `${unknown} has no meaning. Braces can hold {date:YYYYMMDD}, {seq}, {part}, or a width of 1 to 15 digits as in {seq:6}`;
  const wrong = [...template.matchAll(DATE)].find(([, format]) => dateFormatFault(format!));
  return wrong && `${wrong[0]}: ${dateFormatFault(wrong[1]!)}`;
}

/** A number that outgrows its width gets more digits, because to wrap around would repeat it. */
export function fillPath(template: string, timezone: string, { dateMs, part = 1, seq = 0 }: PathValues): string {
  return template.replace(PLACEHOLDER, (_, format?: string, name?: string, width = '0') =>
    format === undefined
      ? String(name === 'seq' ? seq : part).padStart(Number(width), '0')
      : formatTime(format, dateMs, timezone),
  );
}

/** A template that was cut after a slash may end inside a date, as in `{date:YYYY/`. */
export const withBracesClosed = (start: string): string => start.replace(/\{[^}]*$/, '$&}');
