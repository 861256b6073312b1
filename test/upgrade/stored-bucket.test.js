import assert from 'node:assert/strict';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { Quayside } from '#dist/client/index.js';
import { getSource, putSource } from '#dist/jobs/sources/stored-sources.js';
import { startFaultServer } from '#dist/test/support/fault-server.js';
import { filesIn, FirehoseApi, firehoseDocument } from '#dist/test/support/firehose-api.js';
import { Stack } from '#dist/test/support/stack.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { FIXTURE_ENV, FIXTURES, putObjects } from './fixture.js';
import { opensFormat2Work } from './format-2.suite.js';

for (const release of readdirSync(FIXTURES).filter((name) => /^\d+\.\d+\.\d+$/.test(name))) {
  describe(`the bucket that release ${release} left, with a new Temporal`, () => {
    const { facts, objects } = JSON.parse(readFileSync(join(FIXTURES, release, 'bucket.json'), 'utf8'));
    const json = async (...args) => JSON.parse(await stack.output(args));
    const site = { startWorker: () => (worker ??= startWorker()) };
    let stack, supplier, customer, api, worker;

    async function startWorker() {
      for (const name of ['orders', 'changes', 'shared']) {
        assert.equal(
          (await api.call('PUT', `/v1/configs/${facts[name]}`, firehoseDocument(customer, { path: `${name}.csv` })))
            .status,
          200,
        );
      }
      await stack.serve('worker');
    }

    before(async () => {
      [stack, supplier, customer] = await Promise.all([
        Stack.start({ env: FIXTURE_ENV }),
        startFaultServer(),
        startFaultServer(),
      ]);
      const { store } = stack.services;
      await putObjects(store, objects);
      // The recorded partners are gone, and their ports may be anybody's: no worker runs until ours stand in for them.
      await store.remove(await stack.keys('_quayside/host-keys/'));
      api = new FirehoseApi((await stack.serve('api')).url, stack.env.QUAYSIDE_TOKEN);
      Object.assign(site, { stack, supplier, customer, api });
    });
    after(() => Promise.all([stack.stop(), supplier.stop(), customer.stop()]));

    it('shows its history and status', async () => {
      assert.equal((await json('history', 'acme/products', '--json')).length, 3);
      assert.equal(await stack.output(['get', 'acme/notes.txt', '--stage', 'raw']), 'first');
      assert.deepEqual((await json('get', 'acme/products', '--stage', 'updated'))[0].changed, ['price']);
      const { sources, feeds, firehoses } = await json('status', '--json');
      assert.deepEqual(
        ['acme', 'lost'].map((name) => [name, sources.find((one) => one.name === name).last_run.failure?.type]),
        [
          ['acme', undefined],
          ['lost', 'DirectoryNotFound'],
        ],
      );
      const products = feeds.find(({ name }) => name === 'acme/products');
      assert.deepEqual([products.loaded.records, products.pending], [2, 1]);
      const firehose = (id) => firehoses.find((one) => one.id === id);
      assert.equal(firehose(facts.orders).state, 'parked');
      assert.equal(firehose(facts.shared).input.files_taken, 1);
    });

    it('lists and gives the files that it sent, and claims no hash that it did not store', async () => {
      const { files } = (await api.call('GET', `/v1/configs/${facts.orders}/files`)).body;
      const delivered = files.find(({ state }) => state === 'delivered');
      const content = await new Quayside(api).firehoses.download(facts.orders, delivered.path);
      assert.deepEqual(
        {
          states: new Set(files.map(({ state }) => state)),
          available: delivered.available,
          text: await textOf(content),
          hasHash: 'sha256' in delivered,
        },
        {
          states: new Set(['waiting', 'delivered']),
          available: true,
          text: 'n\ndelivered\n',
          hasHash: release !== '0.1.0',
        },
      );
    });

    if (release !== '0.1.0') opensFormat2Work(site, facts.format2);

    it('delivers what was accepted, once, and still knows its tokens', async () => {
      await site.startWorker();
      await new FirehoseApi(api.url, facts.token).send(facts.orders, { n: 'new' });
      assert.equal((await api.flush(facts.orders)).state, 'delivered');
      const { 'document.txt': document, ...files } = filesIn(customer.folder);
      const rows = Object.entries(files).flatMap(([path, text]) =>
        path.startsWith('orders') ? text.split('\n').slice(1, -1) : [],
      );
      assert.deepEqual([document, new Set(rows), rows.length], ['a document', new Set(['sealed', 'open', 'new']), 3]);
    });

    it('loads the version that was pending, and compares the next with it', async () => {
      const source = await getSource(stack.services.vault, 'acme');
      await putSource(stack.services.vault, { ...source, sftp: { ...source.sftp, ...supplier.connection } });
      putFiles(supplier.folder, { 'products.csv': 'sku,price\n1,11\n3,31\n2,20\n', 'notes.txt': 'first' });
      const { versions, outcomes } = await json('run', 'acme', '--json');
      const { created, updated, deleted } = outcomes.at(-1);
      assert.deepEqual([versions, created, updated, deleted], [1, 0, 1, 0]);
      await api.flush(facts.changes);
      const changes = Object.entries(filesIn(customer.folder)).flatMap(([path, text]) =>
        path.startsWith('changes') ? text.split('\n').slice(1, -1) : [],
      );
      assert.deepEqual(changes, ['1;10;created', '2;20;created', '1;11;updated', '3;30;created', '3;31;updated']);
    });
  });
}
