import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { readFile, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { FORMAT_KEY } from '#dist/domain/layout.js';
import { bulkWriter } from '#dist/platform/store/bulk-writer.js';
import { Journal } from '#dist/platform/store/journal.js';
import { openStore } from '#dist/platform/store/open-store.js';
import { Vault } from '#dist/platform/vault/vault.js';
import { Stack } from '#dist/test/support/stack.js';

const rules = {
  restore: (saved) => saved ?? { numbers: [] },
  save: (state) => state,
  apply: (state, entry) => state.numbers.push(entry),
};

describe('the store', () => {
  let stack, store;
  before(async () => {
    stack = await Stack.start({ servers: ['minio'] });
    ({ store } = stack.services);
  });
  after(() => stack.stop());

  it('keeps awkward keys and metadata through a put, a copy and a listing', async () => {
    const key = "odd/a+b ?#%é&='(1)*.txt";
    await store.put(key, 'text', { name: 'Città + %.txt' });
    assert.equal(await store.copy(key, `${key}.copy`), true);
    assert.deepEqual(await stack.keys('odd/'), [key, `${key}.copy`]);
    assert.deepEqual((await store.stat(`${key}.copy`)).metadata, { name: 'Città + %.txt' });
    await store.remove([key, `${key}.copy`, 'odd/never-there']);
    assert.equal(await store.get(key), undefined);
    assert.equal(await store.stat(key), undefined);
    assert.deepEqual(await store.folders('odd/'), []);
  });

  for (const kind of ['unpacks archives', 'keeps them as they are']) {
    it(`writes a crowd of small objects to a store that ${kind}`, async () => {
      const unpacks = kind === 'unpacks archives';
      const view = Object.assign(store.with({}), { settings: { ...store.settings, endpoint: kind } });
      let puts = 0;
      view.put = (key, body, { 'snowball-auto-extract': unpack, ...metadata }) => (
        puts++,
        store.put(key, body, unpack && unpacks ? { 'snowball-auto-extract': unpack } : metadata)
      );
      const objects = Array.from({ length: 40 }, (_, index) => ({
        key: `${kind}/${String(index).padStart(2, '0')} é+%41=${'long'.repeat(index)}`,
        body: randomBytes(index * 100),
        metadata: { name: `Città\n${index}` },
      }));
      await Promise.all(objects.map(bulkWriter(view)));
      assert.equal(puts, unpacks ? 2 : 41);
      assert.deepEqual(
        [await stack.keys(kind), await stack.keys('_quayside/probes/')],
        [objects.map(({ key }) => key), []],
      );
      for (const { key, body, metadata } of objects) {
        const stored = await store.stat(key);
        assert.deepEqual([await store.get(key), stored.metadata], [body, metadata]);
        assert.ok(Math.abs(stored.modifiedMs - Date.now()) < 3_600_000);
      }
    });
  }

  it('lets one of many creators win, and knows its own retry', async () => {
    const won = await Promise.all(Array.from({ length: 20 }, (_, writer) => store.create('race', `writer ${writer}`)));
    assert.equal(won.filter(Boolean).length, 1);
    assert.equal(await store.create('race', `writer ${won.indexOf(true)}`), true);
  });

  it('streams files both ways, empty ones too', async () => {
    for (const bytes of [randomBytes(3_000_001), Buffer.alloc(0)]) {
      await writeFile(join(stack.folder, 'up'), bytes);
      await store.putFile('file', join(stack.folder, 'up'));
      assert.equal(await store.getFile('file', join(stack.folder, 'down')), true);
      assert.ok(bytes.equals(await readFile(join(stack.folder, 'down'))));
    }
  });

  it('stores nothing of a stream that breaks', async () => {
    async function* broken() {
      yield Buffer.alloc(500_000);
      throw new Error('the source broke');
    }
    await assert.rejects(store.with({ attempts: 1 }).putStream('broken', 1_000_000, broken), /the source broke/);
    assert.equal(await store.stat('broken'), undefined);
  });

  it('gives every writer of a journal all that the others wrote before it', async () => {
    const write = async () => {
      const journal = new Journal(store, 'journal/', rules);
      for (let count = 0; count < 20; count++) await journal.append(({ numbers }) => numbers.length);
    };
    await Promise.all([write(), write(), write()]);
    assert.ok(await store.stat('journal/snapshot.json'));
    const { numbers } = await new Journal(store, 'journal/', rules).refresh();
    assert.deepEqual(
      numbers,
      Array.from({ length: 60 }, (_, index) => index),
    );
  });

  it("removes a journal's entries once they are old and in a snapshot, and not before", async () => {
    async function appendSixteen(view) {
      const journal = new Journal(view, 'aging/', rules);
      for (let count = 0; count < 16; count++) await journal.append(({ numbers }) => numbers.length);
    }
    await appendSixteen(store);
    assert.equal((await stack.keys('aging/entries/')).length, 16);
    const stat = async (key) => ({ modifiedMs: (await store.stat(key)).modifiedMs + 3_600_000 });
    await appendSixteen(Object.assign(store.with({}), { stat }));
    assert.deepEqual(await stack.keys('aging/entries/'), ['aging/entries/000000000000.json']);
    assert.equal((await new Journal(store, 'aging/', rules).refresh()).numbers.length, 32);
  });

  it('keeps apart the bytes of streams that are read at once, and slowly', async () => {
    const bodies = Array.from({ length: 4 }, () => randomBytes(9_000_000));
    await Promise.all(bodies.map((body, index) => store.put(`streams/${index}`, body)));
    const readSlowly = async (body, index) => {
      const chunks = await (await store.openStream(`streams/${index}`)).map((chunk) => sleep(2, chunk)).toArray();
      assert.ok(body.equals(Buffer.concat(chunks)));
    };
    await Promise.all(bodies.map(readSlowly));
  });

  it('opens a sealed document only under its own name and key, and moves it to a new key', async () => {
    const [oldKey, newKey] = [randomBytes(32), randomBytes(32)];
    const objectOf = async (name) => (await stack.keys(`_quayside/vault/documents/${name}.`))[0];
    await new Vault(store, [oldKey]).put('one', { password: 'open sesame' });
    assert.ok(!(await store.get(await objectOf('one'))).includes('sesame'));
    await assert.rejects(new Vault(store, [newKey]).get('one'), /another QUAYSIDE_SECRET_KEY/);
    assert.equal((await new Vault(store, [newKey, oldKey]).reseal()).resealed, 1);
    assert.deepEqual(await new Vault(store, [newKey]).get('one'), { password: 'open sesame' });
    await new Vault(store, [newKey]).put('two', {});
    await store.copy(await objectOf('one'), await objectOf('two'));
    await assert.rejects(new Vault(store, [newKey]).get('two'), /two cannot be read: .* damaged/);
  });

  it('waits out an outage when told to be patient', async () => {
    await stack.killServer('minio');
    await assert.rejects(store.get('race'), { type: 'StoreUnavailable' });
    let retries = 0;
    const writing = store.with({ attempts: Infinity, onRetry: () => retries++ }).put('later', 'kept');
    await stack.startServer('minio');
    await writing;
    assert.ok(retries > 0);
    assert.equal(String(await store.get('later')), 'kept');
  });

  it('says why the store refuses a key', async () => {
    await assert.rejects(openStore({ ...store.settings, secretKey: 'not the secret' }), /SignatureDoesNotMatch/);
  });

  it('refuses a bucket of a newer format by name', async () => {
    await store.putJson(FORMAT_KEY, { version: 99 });
    await assert.rejects(openStore(store.settings), /format 99/);
  });
});
