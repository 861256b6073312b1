import { controlLineFault, piecesOf } from '../control-line.js';
import { dateFormatFault, formatTime } from './date-format.js';
import { scaledDigits, zeroPadded } from './decimals.js';
import type { Column, Layout, RowFormat, Stamp, Totals } from './row-format.js';

/** Writes a `preamble` or a `trailer`. Its figures are those that a feed checks. It may also hold a date, a part and a `{seq}`. */

type ControlLines = Pick<RowFormat, 'preamble' | 'trailer'>;

const STAMP = /\{date:([^{}]*)\}|\{(part|seq)(?::([1-9]|1[0-5]))?\}/g;

export function controlTextFault(pattern: string): string | undefined {
  const formats = Array.from(pattern.matchAll(STAMP), ([, format]) => format);
  return (
    formats.map((format) => (format === undefined ? undefined : dateFormatFault(format))).find(Boolean) ??
    controlLineFault(pattern.replace(STAMP, '0'), '{count}, {sum:FIELD}, {date:FORMAT}, {seq} and {part}')
  );
}

export const figuresOf = ({ preamble = '', trailer = '' }: ControlLines) =>
  [preamble, trailer].flatMap(piecesOf).filter((piece) => typeof piece !== 'string');

export const summedNamesOf = (format: ControlLines): string[] => [
  ...new Set(figuresOf(format).flatMap(({ field }) => field ?? [])),
];

/** Whether a file's content holds its `{seq}`, which must then be known before the file is written. */
export const statesSeq = ({ preamble = '', trailer = '' }: ControlLines): boolean =>
  Array.from(`${preamble}\n${trailer}`.matchAll(STAMP)).some(([, , name]) => name === 'seq');

export const decimalsOfSum = ({ scale, type }: Partial<Column> = {}): number =>
  scale ?? Math.max(0, (type?.kind === 'decimal' && type.scale) || 0);

/** With the column's implied decimals, or else with the file's decimal mark and the decimals of the column's type. */
export function sumText(layout: Layout, name: string, sum: string): string {
  const column = layout.columns.find((one) => one.name === name);
  if (column?.scale !== undefined) return scaledDigits(sum, column.scale)!;
  const [whole, fraction = ''] = sum.split('.');
  const decimals = fraction.padEnd(decimalsOfSum(column), '0');
  return decimals ? `${whole}${layout.decimal ?? '.'}${decimals}` : sum;
}

function figureText(format: Layout, field: string | undefined, { rows, sums }: Totals): string {
  return field === undefined ? String(rows) : sumText(format, field, sums[summedNamesOf(format).indexOf(field)] ?? '0');
}

/** Whether each figure keeps to its width. */
export const canState = (format: Layout, totals: Totals): boolean =>
  figuresOf(format).every(({ field, width }) => !width || figureText(format, field, totals).length <= width);

export function controlText(format: Layout, pattern: string, totals: Totals, { part, seq, dateMs }: Stamp): string {
  const stamped = (_: string, dateFormat?: string, name?: string, width = '1') =>
    dateFormat
      ? formatTime(dateFormat, dateMs, format.timezone)
      : zeroPadded(String(name === 'seq' ? seq : part), Number(width));
  const texts = piecesOf(pattern).map((piece) => {
    if (typeof piece === 'string') return piece.replace(STAMP, stamped);
    const figure = zeroPadded(figureText(format, piece.field, totals), piece.width ?? 0);
    const splitsCell =
      format.extension === 'csv' && /^[.,]$/.test(format.separator) && figure.includes(format.separator);
    return splitsCell && !pattern.includes('"') ? `"${figure}"` : figure;
  });
  return texts.join('');
}
