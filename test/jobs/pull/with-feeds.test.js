import assert from 'node:assert/strict';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { generateKey } from 'openpgp';
import { RawHistory } from '#dist/jobs/history/raw-history.js';
import { getSource, putSource } from '#dist/jobs/sources/stored-sources.js';
import { encryptBytes } from '#dist/platform/pgp/files.js';
import { wake } from '#dist/platform/temporal/wake.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { pathsIn } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles, TestSource } from './helpers.js';

describe('a pull with declared feeds', () => {
  let stack, server;
  const FEEDS = { feeds: { products: { match: 'products*', key: 'id' }, stock: { match: 'stock*', key: 'id' } } };
  const get = async (feed, ...flags) => JSON.parse(await stack.output(['get', feed, ...flags]));

  before(async () => {
    stack = await Stack.start();
    await stack.serve('worker');
  });
  beforeEach(async () => (server = await startFaultServer()));
  afterEach(() => server.stop());
  after(() => stack.stop());

  it('is followed through transform and load, and get and history show each version', async () => {
    const source = await TestSource.create(stack, server, {}, FEEDS);
    const feed = `${source.name}/products`;
    putFiles(server.folder, { 'products-1.csv': 'id,price\n1,2\n', 'notes.txt': 'hello' }, 7200);
    putFiles(server.folder, { 'products-2.csv': 'id,price\n1,3\n' });
    const { outcomes } = JSON.parse(await stack.output(['run', source.name, '--json']));
    assert.deepEqual(
      outcomes.map(({ created, updated }) => [created, updated]),
      [
        [1, 0],
        [0, 1],
      ],
    );

    const versions = JSON.parse(await stack.output(['history', feed, '--json']));
    assert.deepEqual(
      versions.map(({ at, name, size }) => [at, name, size]),
      outcomes.map(({ at }, index) => [at, `products-${index + 1}.csv`, 13]),
    );
    assert.deepEqual(await get(feed), [{ id: '1', price: '3' }]);
    assert.deepEqual(await get(feed, '--at', versions[0].at), [{ id: '1', price: '2' }]);
    assert.deepEqual((await get(feed, '--stage', 'updated'))[0].changed, ['price']);
    assert.match(
      (await stack.run(['get', `${source.name}/notes.txt`])).stderr,
      /the stage raw is the file as received/,
    );
    assert.match((await stack.run(['history', source.name])).stderr, /Its source has: .*products/);
    assert.equal((await stack.run(['get', feed, '--at', '2020-01-01'])).status, 2);
  });

  it('loads the files that arrived when another is forbidden', async () => {
    putFiles(server.folder, { 'products.csv': 'id\n1\n', 'stock.csv': 'id\n1\n' });
    server.faults.forbidden = ['stock'];
    const source = await TestSource.create(stack, server, {}, FEEDS);
    const { status, stdout } = await stack.run(['run', source.name]);
    assert.match(stdout, /products .*1 created/);
    assert.equal(status, 6);
    assert.match((await get(`${source.name}/stock`, '--stage', 'error'))[0].reason, /stock\.csv/);
  });

  it('keeps the versions of a feed that is undeclared for a while', async () => {
    const { store, vault, temporal } = stack.services;
    const source = await TestSource.create(stack, server, {}, FEEDS);
    const [feed, declared] = [`${source.name}/products`, await getSource(vault, source.name)];
    await putSource(vault, { ...declared, feeds: undefined });
    await (
      await RawHistory.open(store, declared)
    ).record({ feed, name: 'products.csv', size: 5, sha256: 'a', content: Buffer.from('id\n1\n') });
    await (await wake(temporal, 'feed', feed)).result();
    await putSource(vault, declared);
    await (await wake(temporal, 'feed', feed)).result();
    assert.deepEqual(await get(feed), [{ id: '1' }]);
  });

  it('writes an error for each feed when the pull fails', async () => {
    const source = await TestSource.create(stack, server, { directory: '/missing' }, FEEDS);
    await source.pull();
    for (const feed of ['products', 'stock'])
      assert.equal((await get(`${source.name}/${feed}`, '--stage', 'error'))[0].stage, 'extract');
  });

  it('decrypts and verifies, keeps raw as received, and leaves a forged file on the server', async () => {
    const [ours, theirs] = await Promise.all(['ours', 'theirs'].map((name) => generateKey({ userIDs: [{ name }] })));
    const signed = await encryptBytes(Buffer.from('id\n1\n'), {
      public_key: ours.publicKey,
      sign_key: theirs.privateKey,
    });
    const forged = await encryptBytes(Buffer.from('id\n6\n'), { public_key: ours.publicKey });
    putFiles(server.folder, { 'products.csv.pgp': signed, 'stock.csv.pgp': forged });
    const source = await TestSource.create(
      stack,
      server,
      { after: 'delete' },
      { ...FEEDS, pgp: { private_key: ours.privateKey, verify_key: theirs.publicKey } },
    );
    assert.equal((await stack.run(['run', source.name])).status, 6);

    assert.deepEqual([source.localFiles(), pathsIn(server.folder)], [['products.csv'], ['stock.csv.pgp']]);
    assert.equal(readFileSync(join(source.folder, 'products.csv'), 'utf8'), 'id\n1\n');
    assert.ok((await stack.services.store.get(`raw/${source.name}/products/latest.csv.pgp`)).equals(signed));
    assert.deepEqual(await get(`${source.name}/products`), [{ id: '1' }]);
    assert.deepEqual(await stack.keys(`json/${source.name}/stock/`), []);
  });
});
