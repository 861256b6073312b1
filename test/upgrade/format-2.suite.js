import assert from 'node:assert/strict';
import { join } from 'node:path';
import { text as textOf } from 'node:stream/consumers';
import { mock } from 'node:test';
import { Quayside } from '#dist/client/index.js';
import { PAGES } from '#dist/jobs/events/event-log.js';
import { serveReader } from '#dist/jobs/events/readers.js';
import { listReceivers, putReceiver, readerFor } from '#dist/jobs/events/receivers.js';
import { feedPrefix } from '#dist/jobs/feed/feed-journal.js';
import { declareFirehose } from '#dist/jobs/firehose/configure.js';
import { findFirehose } from '#dist/jobs/firehose/firehoses.js';
import { getSource, putSource } from '#dist/jobs/sources/stored-sources.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { filesIn, FirehoseApi } from '#dist/test/support/firehose-api.js';
import { WebhookReceiver } from '#dist/test/support/webhook-receiver.js';
import { freePort, LOOPBACK } from '#dist/worker/local/ports.js';
import { countsOf } from '../jobs/feed/helpers.js';
import { putFiles } from '../jobs/pull/helpers.js';
import { INVOICES, summariseLog } from './record-format-2.js';

/** Adds the tests of what `leaveFormat2Work` left. `site` must be filled by then, and have no worker yet. */
export function opensFormat2Work(site, facts) {
  const feedOf = async (name) => TestFeed.of(site.stack, await getSource(site.stack.services.vault, name));
  const deliveredTo = (folder) => filesIn(join(site.customer.folder, folder));
  let receiver;

  before(async () => {
    const { services } = site.stack;
    receiver = await WebhookReceiver.start(facts.secret);
    const [stored] = await listReceivers(services.vault);
    await putReceiver(services, { ...stored.receiver, url: receiver.settings.url });
    for (const name of ['numbered', 'books', 'export']) {
      const { declaration } = await findFirehose(services.vault, name);
      declaration.sftp = site.customer.connection;
      if (declaration.input)
        declaration.input.sql.connection_string = `postgres://${LOOPBACK}:${await freePort()}/shop`;
      await declareFirehose(services, { name, declaration });
    }
    const source = await getSource(services.vault, 'invoices');
    await putSource(services.vault, { ...source, sftp: { ...source.sftp, ...site.supplier.connection } });
  });
  after(() => receiver.stop());

  it('has every event, and posts those that its receiver had not taken', async () => {
    const { store, vault } = site.stack.services;
    // Events expire after a year, and the recording must outlive that.
    const clock = mock.method(Date, 'now', () => facts.recordedMs + 60_000);
    try {
      assert.deepEqual((await summariseLog(store)).slice(0, facts.events.length), facts.events);
      await serveReader(store, readerFor((await listReceivers(vault))[0]));
    } finally {
      clock.mock.restore();
    }
    const waiting = facts.events.map((line) => line.split(' ')[0]).filter((id) => id > facts.lastTaken);
    assert.deepEqual(receiver.taken.map(({ id }) => id).slice(0, waiting.length), waiting);
    assert.deepEqual(
      { pages: (await site.stack.keys(PAGES)).length, hasWaited: waiting.length > 0, forged: receiver.forged },
      { pages: 1, hasWaited: true, forged: 0 },
    );
  });

  it('lets each token do what its role allows, and no more', async () => {
    async function statusesOf(role) {
      const api = new FirehoseApi(site.api.url, facts.tokens[role]);
      return {
        look: (await api.call('GET', '/v1/firehoses')).status,
        operate: (await api.call('POST', '/v1/configs/numbered/preview', {})).status,
        manage: (await api.call('GET', '/v1/tokens')).status,
      };
    }
    assert.deepEqual(await statusesOf('read'), { look: 200, operate: 403, manage: 403 });
    assert.deepEqual(await statusesOf('operate'), { look: 200, operate: 200, manage: 403 });
  });

  it("knows where its query's last window ended", async () => {
    const run = (await site.api.status('export')).input.runs.last;
    assert.ok(facts.run.to);
    assert.deepEqual({ to: run.to, rows: run.rows }, { to: facts.run.to, rows: 1 });
  });

  it("tells a record's life from its index", async () => {
    const index = () => site.stack.keys('_quayside/record-index/prices/');
    const segments = await index();
    const { changes, whole } = await new Quayside(site.api).recordLife('prices', { sku: 'A' });
    assert.deepEqual(
      { prices: changes.map(({ after }) => Number(after.price)), whole, segments: segments.length },
      { prices: Array.from({ length: 17 }, (_, place) => place + 1), whole: true, segments: 1 },
    );
    assert.deepEqual(await index(), segments);
  });

  it('goes on with {seq}', async () => {
    await site.startWorker();
    await site.api.flush('numbered');
    await site.api.send('numbered', { n: 4 });
    await site.api.flush('numbered');
    assert.deepEqual(deliveredTo('numbered'), { '003.csv': 'n\n3\n', '004.csv': 'n\n4\n' });
  });

  it('forwards the file that was queued and the next one, and still has those that it sent', async () => {
    await site.startWorker();
    putFiles(site.supplier.folder, { ...INVOICES, 'invoices/next.pdf': 'the next invoice' });
    await site.stack.output(['run', 'invoices']);
    assert.deepEqual(deliveredTo('books'), { 'queued.pdf': 'a queued invoice', 'next.pdf': 'the next invoice' });
    for (const [path, text] of Object.entries(INVOICES)) {
      const sent = await new Quayside(site.api).firehoses.download('books', path.replace('invoices', 'books'));
      assert.ok((await textOf(sent)) === text, path);
    }
  });

  it('compares a file that comes again with the one that it appended', async () => {
    await site.startWorker();
    const sales = await feedOf('sales');
    assert.deepEqual((await sales.add('item\ntea\ntea\nmilk\n', 'sales_20270101.csv')).created, [{ item: 'milk' }]);
    assert.equal((await sales.add('item\npie\n', 'sales_20270102.csv')).outcome.failure.type, 'FileResent');
  });

  it('finds the records in a layer, and those that hide them', async () => {
    await site.startWorker();
    assert.notDeepEqual(await site.stack.keys(`${feedPrefix('stock')}layers/`), []);
    const stock = await feedOf('stock');
    const { outcome, updated } = await stock.add('sku,qty\n0,1\n7,3\n19999,3\nnew,3\n', 'stock_20270103.csv');
    assert.deepEqual(
      { ...countsOf(outcome), before: updated.map(({ before }) => before) },
      {
        created: 1,
        updated: 2,
        deleted: 0,
        before: [
          { sku: '7', qty: '2' },
          { sku: '19999', qty: '1' },
        ],
      },
    );
  });
}
