import { mkdirSync, utimesSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import type { Postgres } from './postgres.js';

/** A source's `feed` for these files, without its `load`. */
export const SALES_FEED = {
  match: 'SALES_{date:YYYYMMDD}.csv',
  append: true,
  columns: { amount: { type: 'number', decimal: '.' } },
};

export interface SalesFile {
  name: string;
  rows: number;
  cents: number;
}

/** Writes one day's sales, in which many rows are equal. The file looks old enough to be taken at once. */
export function writeSales(folder: string, day: number, rows: number, random: () => number): SalesFile {
  const date = new Date(Date.UTC(2025, 0, day));
  const name = `SALES_${date.toISOString().slice(0, 10).replaceAll('-', '')}.csv`;
  const prices = Array.from({ length: 40 }, () => 50 + Math.floor(random() * 5_000));
  const cents = Array.from({ length: rows }, (_, row) => prices[(row * row + day) % prices.length]!);
  const lines = cents.map(
    (price, row) => `shop-${row % 7},P${price},Product no. ${price},${(price / 100).toFixed(2)}\n`,
  );
  mkdirSync(folder, { recursive: true });
  writeFileSync(join(folder, name), `shop,sku,name,amount\n${lines.join('')}`);
  const time = new Date(Date.now() - 3_600_000 - random() * 3_600_000);
  utimesSync(join(folder, name), time, time);
  return { name, rows, cents: cents.reduce((sum, price) => sum + price, 0) };
}

/** What the table `sales` holds of each file, by name. */
export const salesIn = (postgres: Postgres): Promise<SalesFile[]> =>
  postgres.query(
    'SELECT _file AS name, count(*)::int AS rows, sum(amount * 100)::int AS cents FROM sales GROUP BY 1 ORDER BY 1',
  );
