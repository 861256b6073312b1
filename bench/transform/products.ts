import { closeSync, openSync, writeSync } from 'node:fs';
import type { Bench } from '../bench.js';

export const FIELDS = ['sku', 'name', 'category', 'price', 'qty', 'updated', 'city'] as const;
export type Product = Record<(typeof FIELDS)[number], string>;

export interface Layout {
  start: string;
  row(product: Product, position: number): string;
  end: string;
}

export interface Versions {
  catalogue: Catalogue;
  first: string;
  second: string;
}

const CITIES = ['Milano', 'Lyon', 'Forlì, FC', 'Utrecht', 'Kraków', 'Porto', 'Leeds', 'Gent', 'Graz', 'Bilbao'];
const PRIME = 1_000_000_007;
const isReplaced = (position: number) => position % 200 === 7;

/** A catalogue in no order, in two versions. Of every 200 products, the second deletes one and adds one. */
export class Catalogue {
  private readonly salt: number;

  constructor(
    bench: Bench,
    readonly size: number,
    /** Whether the second version updates the product at this position. */
    private readonly isUpdated = (position: number) => position % 100 === 50,
  ) {
    this.salt = bench.integer(1, 1_000_000);
  }

  get changes(): Record<'created' | 'updated' | 'deleted', number> {
    let [replaced, updated] = [0, 0];
    for (let position = 0; position < this.size; position++)
      if (isReplaced(position)) replaced++;
      else if (this.isUpdated(position)) updated++;
    return { created: replaced, updated, deleted: replaced };
  }

  write(path: string, version: 1 | 2, layout: Layout): string {
    const file = openSync(path, 'w');
    let text = layout.start;
    for (let position = 0; position < this.size; position++) {
      text += layout.row(this.product(position, version), position);
      if (text.length > 100_000) [text] = ['', writeSync(file, text)];
    }
    writeSync(file, text + layout.end);
    closeSync(file);
    return path;
  }

  product(position: number, version: 1 | 2 = 1): Product {
    const serial = version === 2 && isReplaced(position) ? this.size + position : position;
    const id = ((serial + this.salt) * 48_271_123) % PRIME;
    const cents = (id % 99_989) + (version === 2 && this.isUpdated(position) ? 1 : 0);
    return {
      sku: `P${String(id).padStart(10, '0')}`,
      name: `Product ${id.toString(36)} no. ${id % 9973}`,
      category: `cat-${id % 53}`,
      price: (cents / 100).toFixed(2),
      qty: String(id % 997),
      updated: `2027-01-${10 + (id % 19)}`,
      city: CITIES[id % CITIES.length] ?? '',
    };
  }
}

export const CSV: Layout = {
  start: `${FIELDS.join(',')}\n`,
  row: ({ sku, name, category, price, qty, updated, city }) =>
    `${sku},${name},${category},${price},${qty},${updated},${city.includes(',') ? `"${city}"` : city}\n`,
  end: '',
};

export const JSON_ARRAY: Layout = {
  start: '[\n',
  row: (product, position) => `${position > 0 ? ',\n' : ''}${JSON.stringify(product)}`,
  end: '\n]\n',
};

export const XML: Layout = {
  start: '<?xml version="1.0" encoding="UTF-8"?>\n<products>\n',
  row: (product) =>
    `  <product>${FIELDS.map((field) => `<${field}>${product[field]}</${field}>`).join('')}</product>\n`,
  end: '</products>\n',
};
