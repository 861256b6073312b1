import type { Bench } from '../bench.js';

const CITIES = ['Milano', 'Laval', 'São Paulo', 'Kraków', 'New York', 'Saint-Étienne'];
const TAGS = ['fresh', 'promo', 'bulk', 'organic', 'export'];
const WORDS = [
  ...'the parcel was left at reception and nobody signed for it on Monday so please call before noon'.split(' '),
  ...'"urgent" déjà Größe złoty 東京 🙂 a;b C:\\in ok,\n'.split(' '),
];

/** Makes messages that are told apart by their number, which is their first field. */
export type MessageMaker = (number: number) => string;

const pick = (bench: Bench, items: string[]) => items[bench.integer(0, items.length - 1)];

function makerOf(variety: number, fields: () => object): MessageMaker {
  const rests = Array.from({ length: variety }, () => JSON.stringify(fields()).slice(1));
  return (number) => `{"n":${number},${rests[number % variety]}`;
}

/** Nested, of about 190 bytes. */
export const orderMaker = (bench: Bench) =>
  makerOf(10_000, () => ({
    sku: bench.bytes(6).toString('hex'),
    at: new Date(bench.integer(1.7e12, 1.8e12)).toISOString(),
    price: bench.integer(1, 99_999) / 100,
    customer: { name: `Shop ${bench.bytes(4).toString('hex')}`, city: pick(bench, CITIES), id: bench.integer(1, 1e6) },
    tags: [pick(bench, TAGS), pick(bench, TAGS)],
    paid: bench.integer(0, 1) === 1,
  }));

/** 200 flat fields, of about 4 kB together. */
export const wideMaker = (bench: Bench) =>
  makerOf(200, () =>
    Object.fromEntries(
      [...bench.bytes(200)].map((byte, field) => [
        `measure_${field}`,
        [byte * 1.25, CITIES[byte % CITIES.length], byte > 127, null][field % 4],
      ]),
    ),
  );

/** About 2 kB of prose, with quotes, line ends and characters beyond ASCII. */
export const textMaker = (bench: Bench) =>
  makerOf(1_000, () => ({
    city: pick(bench, CITIES),
    text: [...bench.bytes(bench.integer(50, 650))].map((byte) => WORDS[byte % WORDS.length]).join(' '),
  }));

export function* batchesOf(message: MessageMaker, count: number, size: number): Generator<string> {
  for (let first = 0; first < count; first += size)
    yield `${Array.from({ length: Math.min(size, count - first) }, (_, place) => message(first + place)).join('\n')}\n`;
}
