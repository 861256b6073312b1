import { quoted } from '../../../domain/feed/names.js';
import { readNumber } from '../../../domain/feed/numbers.js';
import type { TableColumn } from './match-columns.js';

// Why a table cannot hold a record, where the server would not say so, or not in words that help.

/** `json` holds all the cells, and is the quicker to search. */
export function nulFlaw(json: string, cells: string[], columns: TableColumn[]): string | undefined {
  if (!json.includes('\\u0000')) return undefined;
  const column = columns[cells.findIndex((cell) => cell.replaceAll('\\\\', '').includes('\\u0000'))];
  return (
    column &&
    `Its value for the column ${column.name} holds a NUL character, which PostgreSQL cannot store. ` +
      'Ask the partner to remove it. If most values hold some, the file is UTF-16: set `encoding`'
  );
}

/** A value may be rounded to its column's scale. A key may not, as it would become another record's. */
export function keyFlawFinder(keys: TableColumn[]): (cells: string[]) => string | undefined {
  const rounding = keys.flatMap((column, part) => {
    const keeps = keeperFor(column.type);
    return keeps ? { column, part, keeps } : [];
  });
  return (cells) => {
    for (const { column, part, keeps } of rounding) {
      const text = cells[part]!.slice(1, -1);
      const number = readNumber(text.trim(), '.');
      if (number !== undefined && !keeps(number))
        return `Its key ${quoted(text)} would be rounded in the column ${column.name}, which is ${column.type}. Give the column a type that holds every digit`;
    }
    return undefined;
  };
}

/** Whether a column of this type keeps every digit of a number in its shortest form. None for a type that always does. */
function keeperFor(type: string): ((number: string) => boolean) | undefined {
  const scale = /^numeric\(\d+,(\d+)\)$/.exec(type)?.[1];
  if (scale) return (number) => (number.split('.')[1]?.length ?? 0) <= Number(scale);
  const round = type === 'real' ? Math.fround : type === 'double precision' ? Number : undefined;
  return (
    round &&
    ((number) => {
      const digits = number.replace(/\D/g, '').replace(/^0+|0+$/g, '').length;
      return digits <= 17 && readNumber(round(Number(number)).toPrecision(digits || 1), '.') === number;
    })
  );
}
