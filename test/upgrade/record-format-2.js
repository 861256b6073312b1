import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { eventLogOf } from '#dist/jobs/events/event-log.js';
import { scanEvents } from '#dist/jobs/events/read-events.js';
import { positionOf } from '#dist/jobs/events/readers.js';
import { readerNameOf } from '#dist/jobs/events/receivers.js';
import { recordEvent } from '#dist/jobs/events/record-events.js';
import { extendIndexes } from '#dist/jobs/past/record-index.js';
import { getSource } from '#dist/jobs/sources/stored-sources.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { until } from '#dist/test/support/wait.js';
import { WebhookReceiver } from '#dist/test/support/webhook-receiver.js';
import { putFiles } from '../jobs/pull/helpers.js';

/** The least that makes a layer, a segment of the record index, a page of events, and a file that stays in history. */
const LEAST = { layerRecords: 20_000, indexedVersions: 17, pageEvents: 250, largeBytes: 1_100_000 };

export const INVOICES = { 'invoices/small.pdf': 'a small invoice', 'invoices/large.pdf': 'x'.repeat(LEAST.largeBytes) };

export async function summariseLog(store) {
  await eventLogOf(store).refresh();
  const { events } = await scanEvents(store, { after: '', limit: Infinity, wants: () => true });
  return events.map(({ id, type, subject }) => `${id} ${type} ${subject}`);
}

/**
 * Leaves what a bucket of format 1 could not hold. It needs a worker. Resolves to a function for when that worker has
 * stopped, which leaves the pending work and resolves to the facts for the tests.
 */
export async function leaveFormat2Work({ stack, api, supplier, customer }) {
  const { services } = stack;
  const [postgres, receiver] = await Promise.all([Postgres.start(), WebhookReceiver.start()]);
  const tokens = {};
  let run;
  try {
    await postgres.query("create table orders as select 1 as id, now() - interval '1 hour' as created");
    await declare(stack, { supplier, customer, postgres, receiver });
    for (const n of [1, 2]) await api.send('numbered', { n }).then(() => api.flush('numbered'));
    ({ run } = await api.run('export'));
    putFiles(supplier.folder, INVOICES);
    await stack.output(['run', 'invoices']);
    await leaveFeeds(stack);
    const flush = { type: 'flush', subject: 'numbered', about: 'firehose' };
    await Promise.all(Array.from({ length: LEAST.pageEvents }, () => recordEvent(services, flush)));

    await eventLogOf(services.store).refresh();
    await until(
      'the receiver has every event',
      () => receiver.taken.at(-1)?.id >= eventLogOf(services.store).state.lastId,
    );
    receiver.nextAnswer = function refuse(response) {
      receiver.nextAnswer = refuse;
      response.writeHead(503).end();
    };
    for (const role of ['read', 'operate'])
      tokens[role] = (await api.call('POST', '/v1/tokens', { name: role, role })).body.token;
    const journal = positionOf(services.store, readerNameOf('audit'));
    await until('the receiver is behind', async () => (await journal.refresh()).position.failure);
  } finally {
    await Promise.all([postgres.stop(), receiver.stop()]);
  }

  return async () => {
    await api.send('numbered', { n: 3 });
    const invoices = TestFeed.of(stack, await getSource(services.vault, 'invoices'), 'invoices/queued.pdf');
    await invoices.record('a queued invoice', 'queued.pdf');
    const events = await summariseLog(services.store);
    const lastTaken = receiver.taken.at(-1).id;
    return { recordedMs: Date.now(), tokens, run, events, lastTaken, secret: receiver.settings.secret };
  };
}

function declare(stack, { supplier, customer, postgres, receiver }) {
  const to = (path) => ({ sftp: customer.connection, file: { path }, retention: '100y' });
  const query = 'select id from orders where created >= :from and created < :to';
  const config = {
    sources: {
      invoices: { sftp: { ...supplier.connection, directory: '/invoices' }, forward: [{ firehose: 'books' }] },
    },
    firehoses: {
      numbered: to('numbered/{seq:3}.csv'),
      books: to('books/list.csv'),
      export: { ...to('export/{seq}.csv'), input: { sql: { connection_string: postgres.url, query, settle: '1s' } } },
    },
    notify: { audit: receiver.settings },
  };
  writeFileSync(join(stack.folder, 'format-2.yaml'), JSON.stringify(config));
  return stack.output(['apply', 'format-2.yaml']);
}

async function leaveFeeds(stack) {
  const sales = await TestFeed.declare(stack, 'sales', { append: true });
  await sales.add('item\ntea\ntea\n', 'sales_20270101.csv');
  await sales.add('item\ncake\n', 'sales_20270102.csv');

  const stock = await TestFeed.declare(stack, 'stock', { key: 'sku', deletes: false });
  // The record that the second file changes does not count for the layer.
  const rows = Array.from({ length: LEAST.layerRecords + 1 }, (_, sku) => `${sku},1\n`);
  await stock.add(`sku,qty\n${rows.join('')}`, 'stock_20270101.csv');
  await stock.add('sku,qty\n7,2\n', 'stock_20270102.csv');

  const prices = await TestFeed.declare(stack, 'prices', { key: 'sku' });
  for (let price = 1; price <= LEAST.indexedVersions; price++) await prices.record(`sku,price\nA,${price}\nB,0\n`);
  await prices.settle();
  await extendIndexes(stack.services);
}
