import assert from 'node:assert/strict';
import { randomBytes, randomUUID } from 'node:crypto';
import { Journal } from '#dist/platform/store/journal.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { Stack } from '#dist/test/support/stack.js';
import { keepDeletedObjects } from '#dist/test/support/versioned-bucket.js';

const DAY_MS = 86_400_000;

/** The same bucket. Its first call of `method` on a key with `part` in it waits for `meanwhile`. */
function interrupted(store, method, part, meanwhile) {
  const view = Object.assign(store.with({}), { hasFired: false });
  view[method] = async (key, ...rest) => {
    if (key.includes(part) && !view.hasFired) {
      view.hasFired = true;
      await meanwhile();
    }
    return store[method](key, ...rest);
  };
  return view;
}

describe('the vault, with several writers', () => {
  const [oldKey, newKey] = [randomBytes(32), randomBytes(32)];
  let stack, store;
  const open = (keys = [oldKey], through = store) => new Vault(through, keys);
  const objects = async () => (await store.listAll('_quayside/vault/documents/')).map(({ key }) => key);

  before(async () => (stack = await Stack.start({ servers: ['minio'] })));
  beforeEach(async () => (store = await openStore({ ...stack.services.store.settings, bucket: randomUUID() })));
  after(() => stack.stop());

  it('loses no update, and keeps only the newest object', async () => {
    const add = (vault) => vault.update('counter', (stored) => ({ counter: { n: (stored?.n ?? 0) + 1 } }));
    await Promise.all([open(), open(), open()].flatMap((vault) => [1, 2, 3, 4].map(() => add(vault))));
    assert.deepEqual(await open().get('counter'), { n: 12 });
    assert.equal((await objects()).length, 1);
  });

  it('reads the new version if a document is replaced while it is being read', async () => {
    await open().put('one', { n: 1 });
    const view = interrupted(store, 'get', 'documents/one', () => open().put('one', { n: 2 }));
    assert.deepEqual(await open([oldKey], view).get('one'), { n: 2 });
    assert.ok(view.hasFired);
  });

  for (const { what, change, expected } of [
    {
      what: 'old credentials',
      change: (vault) => vault.put('one', { password: 'new' }),
      expected: { password: 'new' },
    },
    { what: 'a removed document', change: (vault) => vault.remove(['one']), expected: undefined },
  ]) {
    it(`does not bring back ${what} by a reseal`, async () => {
      await open().put('one', { password: 'old' });
      const view = interrupted(store, 'put', 'documents/one', () => change(open([oldKey, newKey])));
      await open([newKey, oldKey], view).reseal();
      assert.ok(view.hasFired);
      assert.deepEqual(await open([newKey]).get('one'), expected);
    });
  }

  it('leaves nothing under the old key when a write began before the reseal', async () => {
    await open().put('one', {});
    const view = interrupted(store, 'put', 'documents/late', () => open([newKey, oldKey]).reseal());
    await open([oldKey, newKey], view).put('late', { password: 'kept' });
    assert.ok(view.hasFired);
    assert.deepEqual(await open([newKey]).list(''), [{ password: 'kept' }, {}]);
  });

  it('seals with the key that all processes have, until the reseal', async () => {
    await open().requireKey();
    await open([newKey, oldKey]).put('one', { n: 1 });
    assert.deepEqual(await open().get('one'), { n: 1 });
  });

  it('lets one of two keys win a new bucket', async () => {
    const ends = await Promise.allSettled([open([oldKey]).requireKey(), open([newKey]).requireKey()]);
    assert.deepEqual(ends.map(({ status }) => status).sort(), ['fulfilled', 'rejected']);
  });

  it('takes no notice of objects that a restore brought back, and removes them', async () => {
    const undoDeletions = await keepDeletedObjects(store.settings);
    const vault = open();
    for (const name of ['kept', 'removed']) await vault.put(name, { password: 'old' });
    await vault.put('kept', { password: 'new' });
    await vault.remove(['removed']);
    assert.equal((await undoDeletions()).length, 2);
    assert.deepEqual(await open().list(''), [{ password: 'new' }]);
    assert.equal(await vault.removeLeftovers(), 0, 'a young object may be about to be named');
    assert.equal(await vault.removeLeftovers(Date.now() + 2 * DAY_MS), 2);
    assert.deepEqual([await open().list(''), (await objects()).length], [[{ password: 'new' }], 1]);
  });

  it("is not confused by a journal's old entries that a restore brought back, and removes them", async () => {
    const undoDeletions = await keepDeletedObjects(store.settings);
    const rules = { restore: (saved = []) => [...saved], save: (state) => state, apply: (state, n) => state.push(n) };
    const stat = async (key) => ({ modifiedMs: (await store.stat(key)).modifiedMs + DAY_MS });
    async function appendSixteen() {
      const journal = new Journal(Object.assign(store.with({}), { stat }), 'journal/', rules);
      for (let count = 0; count < 16; count++) await journal.append((numbers) => numbers.length);
      return journal.state;
    }
    await appendSixteen();
    assert.equal((await undoDeletions()).length, 15);
    assert.deepEqual(await appendSixteen(), [...Array(32).keys()]);
    const left = (await store.listAll('journal/entries/')).map(({ key }) => key);
    assert.deepEqual(left, ['journal/entries/000000000000.json']);
  });

  it('finds one of 10,000 documents in a few requests, and in one from then on', async () => {
    const names = Array.from({ length: 10_000 }, () => `firehoses/${randomUUID()}`);
    // Only the catalog's size matters here, so the other documents' objects are not stored.
    const put = async (key, body) => (key.includes('documents/firehoses/') ? undefined : store.put(key, body));
    const writer = open([oldKey], Object.assign(store.with({}), { put }));
    for (let start = 0; start < names.length; start += 1_000) {
      const lot = names.slice(start, start + 1_000);
      await writer.update(lot[0], () => Object.fromEntries(lot.map((name) => [name, { name }])));
    }
    await writer.put('sources/acme', { name: 'acme' });

    let requests = 0;
    const get = (key) => (requests++, store.get(key));
    const reader = open([oldKey], Object.assign(store.with({}), { get }));
    assert.deepEqual(await reader.get('sources/acme'), { name: 'acme' });
    assert.ok(requests <= 12, `${requests} requests`);
    requests = 0;
    await reader.get('sources/acme');
    assert.equal(requests, 1);
    assert.deepEqual(await reader.names('firehoses/'), names.sort());
  });
});
