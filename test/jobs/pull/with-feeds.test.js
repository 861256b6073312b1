import assert from 'node:assert/strict';
import { randomBytes } from 'node:crypto';
import { existsSync, readFileSync, rmSync } from 'node:fs';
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

  describe('that have the same match', () => {
    const shared = { match: 'stock_{date:DDMMYYYY}.csv', key: 'id' };
    const configure = (source, sftp, feeds) =>
      source.configure({ sftp: { ...server.connection, directory: server.directory, ...sftp }, feeds });
    const report = async (...command) => JSON.parse(await stack.output([...command, '--json']));
    const created = ({ outcomes }) => outcomes.map((each) => `${each.feed.split('/')[1]} ${each.created}`);

    it('downloads a file once for all of them, and leaves it to no feed with another pattern', async () => {
      const feeds = { shop: shared, other: { match: 'stock*' }, cms: shared };
      const source = await TestSource.create(stack, server, { incremental: true }, { feeds });
      putFiles(server.folder, { 'stock_31012027.csv': 'id\n1\n', 'stock_01022027.csv': 'id\n1\n2\n3\n' });
      const checked = await report('check', source.name);
      assert.deepEqual(checked.files[0].feeds, [`${source.name}/shop`, `${source.name}/cms`]);
      assert.deepEqual(checked.unmatched_feeds, [`${source.name}/other`]);

      const run = await report('run', source.name);
      assert.deepEqual(created(run), ['shop 1', 'shop 2', 'cms 1', 'cms 2']);
      assert.deepEqual({ files: run.files, versions: run.versions }, { files: 2, versions: 4 });
      assert.equal((await source.pull()).skipped, 2);
      assert.equal(server.counts.opens, 2);
    });

    it('deletes a large file only when each has it', async () => {
      const feeds = { a: { match: '*.bin' }, b: { match: '*.bin' } };
      const source = await TestSource.create(stack, server, { after: 'delete', ready: { min_age: '1s' } }, { feeds });
      const bytes = Buffer.concat([randomBytes(5 << 20), Buffer.from('\n')]);
      putFiles(server.folder, { 'x.bin': bytes });
      let whole;
      server.faults.before = async ({ type }) => {
        if (type !== 'rename') return;
        const stored = ['a', 'b'].map((feed) => stack.services.store.get(`raw/${source.name}/${feed}/latest.bin`));
        whole ??= (await Promise.all(stored)).map((each) => each?.equals(bytes));
      };
      await source.pull();
      assert.deepEqual({ whole, left: pathsIn(server.folder) }, { whole: [true, true], left: [] });
    });

    it("starts a later feed from its sibling's newest version, with no download and no older file", async () => {
      const source = await TestSource.create(stack, server, {}, { feeds: { shop: shared } });
      putFiles(server.folder, { 'stock_31012027.csv': 'id\n1\n', 'stock_01022027.csv': 'id\n1\n2\n' });
      await source.pull();
      rmSync(join(server.folder, 'stock_01022027.csv'));
      await configure(source, { incremental: true }, { cms: shared, shop: shared });
      const run = await report('run', source.name);
      assert.deepEqual(run.new_feeds, [`${source.name}/cms`]);
      assert.ok(created(run).includes('cms 2'));
      assert.equal(server.counts.opens, 2);

      await configure(source, {}, { cms: shared, shop: shared });
      const { files, versions, newFeeds } = await source.pull();
      assert.deepEqual({ files, versions, newFeeds }, { files: 1, versions: 0, newFeeds: undefined });
      assert.deepEqual(await source.versionsOf('cms'), ['id\n1\n2\n']);
    });

    it('gives an ingested file to all of them, and follows each', async () => {
      const source = new TestSource(stack, 'ingested');
      await source.configure({ feeds: { shop: shared, cms: shared, alone: {}, apart: {} } });
      putFiles(stack.folder, { 'any_2027-01-02.csv': 'id\n1\n' });
      assert.deepEqual(created(await report('ingest', 'ingested/cms', 'any_2027-01-02.csv')), ['cms 1', 'shop 1']);
      assert.deepEqual(created(await report('ingest', 'ingested/alone', 'any_2027-01-02.csv')), ['alone 1']);
      assert.deepEqual(await source.versionsOf('apart'), []);
    });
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

    const { vault } = stack.services;
    await putSource(vault, { ...(await getSource(vault, source.name)), local_copy: false });
    assert.equal((await source.pull()).type, 'FilesUnreadable');
    assert.deepEqual(pathsIn(server.folder), ['stock.csv.pgp']);
  });

  describe('and no local copy', () => {
    const withoutCopies = (sftp) => TestSource.create(stack, server, sftp, { ...FEEDS, local_copy: false });
    function assertNothingOnDisk(source) {
      assert.equal(existsSync(source.folder), false);
      assert.deepEqual(pathsIn(join(stack.env.QUAYSIDE_HOME, 'downloads', source.name)), []);
    }

    it('keeps the files in the bucket only, and a retry fetches only what is missing', async () => {
      const source = await withoutCopies({ max_connections: 1 });
      const large = randomBytes(5 << 20);
      putFiles(server.folder, { 'stock.csv': 'id\n1\n' });
      await source.pull();
      putFiles(server.folder, { 'large.bin': large });
      server.faults.cut = { during: 'read', name: 'large', offset: large.length - 1 };
      const { attempts, files, skipped, versions, localFolder } = await source.pull();
      assert.deepEqual(
        { attempts, files, skipped, versions, localFolder, fired: server.fired },
        { attempts: 2, files: 1, skipped: 1, versions: 1, localFolder: undefined, fired: ['cut'] },
      );
      assert.ok((await stack.services.store.get(`raw/${source.name}/large.bin/latest.bin`)).equals(large));
      assertNothingOnDisk(source);
    });

    it('empties a mailbox into each feed that shares the file', async () => {
      const feeds = { a: { match: '*' }, b: { match: '*' } };
      const source = await TestSource.create(stack, server, { transfer: 'cautious' }, { feeds, local_copy: false });
      server.faults.readOnce = true;
      putFiles(server.folder, { 'stock.csv': 'id\n1\n' });
      await source.pull();
      for (const feed of ['a', 'b']) assert.deepEqual(await source.versionsOf(feed), ['id\n1\n']);
      assert.deepEqual(pathsIn(server.folder), []);
      assertNothingOnDisk(source);
    });
  });
});
