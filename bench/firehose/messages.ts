import type { Bench } from '../bench.js';

const CITIES = ['Milano', 'Laval', 'São Paulo', 'Kraków', 'New York', 'Saint-Étienne'];
const TAGS = ['fresh', 'promo', 'bulk', 'organic', 'export'];
const VARIETY = 10_000;

/** Makes nested orders of about 190 bytes. Each is told by its number, which is its first field. */
export function orderMaker(bench: Bench): (number: number) => string {
  const pick = (items: string[]) => items[bench.integer(0, items.length - 1)];
  const rests = Array.from({ length: VARIETY }, () =>
    JSON.stringify({
      sku: bench.bytes(6).toString('hex'),
      at: new Date(bench.integer(1.7e12, 1.8e12)).toISOString(),
      price: bench.integer(1, 99_999) / 100,
      customer: { name: `Shop ${bench.bytes(4).toString('hex')}`, city: pick(CITIES), id: bench.integer(1, 1e6) },
      tags: [pick(TAGS), pick(TAGS)],
      paid: bench.integer(0, 1) === 1,
    }).slice(1),
  );
  return (number) => `{"n":${number},${rests[number % VARIETY]}`;
}

export function* batchesOf(order: (number: number) => string, count: number, size: number): Generator<string> {
  for (let first = 0; first < count; first += size)
    yield `${Array.from({ length: Math.min(size, count - first) }, (_, place) => order(first + place)).join('\n')}\n`;
}
