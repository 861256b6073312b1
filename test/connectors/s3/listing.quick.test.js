import assert from 'node:assert/strict';
import fc from 'fast-check';
import { listFolder } from '#dist/connectors/s3/listing.js';
import { listingOf } from './bucket.js';

const PAGE = 3;

/** A store that lists `keys` in the order given. `startOf` says where it starts after a key, or throws. */
function storeOf(keys, startOf) {
  const store = {
    pages: 0,
    read: (xml) => xml,
    async send({ query }) {
      const { 'continuation-token': token, 'start-after': after } = Object.fromEntries(new URLSearchParams(query));
      const start = Number(token ?? (after === undefined ? 0 : startOf(after)));
      store.pages++;
      return listingOf(keys.slice(start, start + PAGE), start + PAGE < keys.length && String(start + PAGE));
    },
  };
  return store;
}
const splitAt = (names) => names.flatMap((name) => Array(4_000).fill(name));
const listed = async (store, known) => (await listFolder(store, '', splitAt(known))).map(({ name }) => name).toSorted();

describe('a listing in ranges', () => {
  it('gives each key once, however the store sorts and starts, and whatever names were known', async () => {
    const name = fc.nat(60).map(String);
    const keys = fc.uniqueArray(name, { minLength: 1, maxLength: 30, size: 'max' });
    const known = fc.array(name, { minLength: 2, maxLength: 4 });
    const starts = fc.func(fc.option(fc.nat(32)));
    await fc.assert(
      fc.asyncProperty(keys, known, starts, async (stored, names, startOf) => {
        const store = storeOf(stored, (after) => startOf(after) ?? assert.fail('not supported'));
        assert.deepEqual(await listed(store, names), stored.toSorted());
      }),
      { seed: 15 },
    );
  });

  it('ends each range at the next, even if the known names are gone', async () => {
    const keys = Array.from({ length: 300 }, (_, index) => String(100 + index));
    const store = storeOf(keys, (after) => keys.findIndex((key) => key > after));
    assert.deepEqual(await listed(store, ['100x', '175x', '250x', '325x']), keys);
    assert.ok(store.pages > 100 && store.pages <= 106, `${store.pages} pages`);
  });
});
