import { controlLineFault, piecesOf } from '../control-line.js';
import { dateFormatFault, formatTime } from './date-format.js';
import { scaledDigits, zeroPadded } from './decimals.js';
import type { RowFormat, Stamp, Totals } from './row-format.js';

/** Writes a `preamble` or a `trailer`. Its figures are those that a feed checks. It may also hold a date and a part. */

type ControlLines = Pick<RowFormat, 'preamble' | 'trailer'>;

const STAMP = /\{date:([^{}]*)\}|\{part(?::([1-9]))?\}/g;

export function controlTextFault(pattern: string): string | undefined {
  const formats = Array.from(pattern.matchAll(STAMP), ([, format]) => format);
  return (
    formats.map((format) => (format === undefined ? undefined : dateFormatFault(format))).find(Boolean) ??
    controlLineFault(pattern.replace(STAMP, '0'), '{count}, {sum:FIELD}, {date:FORMAT} and {part}')
  );
}

export const figuresOf = ({ preamble = '', trailer = '' }: ControlLines) =>
  [preamble, trailer].flatMap(piecesOf).filter((piece) => typeof piece !== 'string');

export const summedNamesOf = (format: ControlLines): string[] => [
  ...new Set(figuresOf(format).flatMap(({ field }) => field ?? [])),
];

/** With the column's implied decimals, or else the file's decimal mark. */
export function sumText(format: RowFormat, name: string, sum: string): string {
  const scale = format.schema?.find((entry) => entry.name === name)?.scale;
  return scale === undefined ? sum.replace('.', format.decimal ?? '.') : scaledDigits(sum, scale)!;
}

function figureText(format: RowFormat, field: string | undefined, { rows, sums }: Totals): string {
  return field === undefined ? String(rows) : sumText(format, field, sums[summedNamesOf(format).indexOf(field)] ?? '0');
}

/** Whether each figure keeps to its width. */
export const canState = (format: RowFormat, totals: Totals): boolean =>
  figuresOf(format).every(({ field, width }) => !width || figureText(format, field, totals).length <= width);

export function controlText(format: RowFormat, pattern: string, totals: Totals, { part, dateMs }: Stamp): string {
  const stamped = (_: string, dateFormat?: string, width = '1') =>
    dateFormat ? formatTime(dateFormat, dateMs, format.timezone) : zeroPadded(String(part), Number(width));
  const texts = piecesOf(pattern).map((piece) => {
    if (typeof piece === 'string') return piece.replace(STAMP, stamped);
    const figure = zeroPadded(figureText(format, piece.field, totals), piece.width ?? 0);
    const splitsCell =
      format.extension === 'csv' && /^[.,]$/.test(format.separator) && figure.includes(format.separator);
    return splitsCell && !pattern.includes('"') ? `"${figure}"` : figure;
  });
  return texts.join('');
}
