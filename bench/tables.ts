import type { Bench } from './bench.js';

/** A table that DuckDB makes up. Its `id` counts the rows. */
export interface MadeTable {
  what: string;
  /** With Delta's names for their types. */
  columns: Record<string, string>;
  select(from: number, to: number): string;
}

/** Each column is its type, and SQL over `h`, a number that follows from the seed and the row. */
function madeTable(bench: Bench, what: string, columns: Record<string, [type: string, sql: string]>): MadeTable {
  const salt = bench.integer(0, 2 ** 30);
  const entries = Object.entries({ id: ['long', 'i'], ...columns });
  return {
    what,
    columns: Object.fromEntries(entries.map(([name, [type = '']]) => [name, type])),
    select: (from, to) => `SELECT ${entries.map(([name, [, sql]]) => `${sql} AS ${name}`).join(', ')}
      FROM (SELECT range AS i, (hash(range + ${salt}) >> 1)::BIGINT AS h FROM range(${from}, ${to}))`,
  };
}

export const orders = (bench: Bench): MadeTable =>
  madeTable(bench, 'rows', {
    customer: ['string', "'Customer ' || (h % 1000003)"],
    country: ['string', "['IT', 'FR', 'DE', 'ES'][1 + h % 4]"],
    quantity: ['integer', '(h % 97)::INTEGER'],
    price: ['decimal(12,2)', '(h % 99991 / 100)::DECIMAL(12,2)'],
    weight: ['double', 'h % 9973 / 8'],
    paid: ['boolean', 'h % 3 = 0'],
    ordered_at: ['timestamp', 'make_timestamp(1798761600000000 + h % 86400000000)::TIMESTAMPTZ'],
  });

export function wideRows(bench: Bench): MadeTable {
  const kinds: ((cell: string) => [string, string])[] = [
    (cell) => ['long', `${cell} % 100000`],
    (cell) => ['double', `if(${cell} % 4 > 0, ${cell} % 9973 / 8, NULL)`],
    (cell) => ['string', `'v' || ${cell} % 5000`],
  ];
  const columns = Array.from({ length: 299 }, (_, at) => [`m_${at}`, kinds[at % 3]!(`(h // ${at + 1})`)] as const);
  return madeTable(bench, 'rows of 300 columns', Object.fromEntries(columns));
}

export function longTexts(bench: Bench): MadeTable {
  const words = `['the', 'delivery', 'within', 'crème', 'Größe', '価格', '"new"', 'box;', 'pallet,', 'and', 'a\\b', 'end.' || chr(10)]`;
  const prose = `array_to_string(list_transform(range(20 + h % 700), lambda w: ${words}[1 + (hash(w, h) % 12)::INTEGER]), ' ')`;
  return madeTable(bench, 'long texts', { body: ['string', prose] });
}
