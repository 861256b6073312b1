import assert from 'node:assert/strict';
import { fileEntries } from '#dist/jobs/firehose/file-index.js';
import { receiptsPrefix, sortable } from '#dist/jobs/firehose/keys.js';
import { ledgerOf } from '#dist/jobs/firehose/ledger-journal.js';
import { seededRandom } from '#dist/test/support/chaos.js';

const settled = (number) => ({
  number,
  name: { base: `${number}`, tag: '', extension: '.txt' },
  content: {},
  fate: 'delivered',
  settledMs: 1,
});

describe("the index of a firehose's files", () => {
  it('gives each file of a span once and in order, however the receipts overlap and repeat', async () => {
    for (let seed = 1; seed <= 100; seed++) {
      const random = seededRandom(seed);
      const below = (limit) => Math.floor(random() * limit);
      const numbers = Array.from({ length: 60 }, (_, index) => 60 - index);
      const [recent, ...lots] = Array.from({ length: 8 }, () => []);
      for (const number of numbers) {
        [recent, ...lots][random() < 0.8 ? 7 - Math.floor(number / 8) : below(8)].push(number);
        if (random() < 0.1) lots[below(7)].push(number);
      }
      const id = `seed-${seed}`;
      const receipts = new Map(
        lots
          .filter((lot) => lot.length > 0)
          .map((lot, index) => {
            const range = random() < 0.7 ? `.${Math.min(...lot)}.${Math.max(...lot)}` : '';
            return [`${receiptsPrefix(id)}${sortable(1)}-1-${index}${range}`, [...new Set(lot)].map(settled)];
          }),
      );
      const store = {
        listAll: async () => [...receipts.keys()].map((key) => ({ key })),
        getJson: async (key) => receipts.get(key),
      };
      ledgerOf(store, id).refresh = async () => ({ outbox: new Map(), held: new Map(), recent: recent.map(settled) });

      const span = { after: below(30), before: 30 + below(40) };
      const found = [];
      for await (const entries of fileEntries(store, id, span)) found.push(...entries.map(({ number }) => number));
      assert.deepEqual(
        found,
        numbers.filter((number) => number > span.after && number < span.before),
        `seed ${seed}`,
      );
    }
  });
});
