import assert from 'node:assert/strict';
import { FeedJournal } from '#dist/jobs/feed/feed-journal.js';
import { followFeeds } from '#dist/jobs/feed/follow.js';
import { sourceSchema } from '#dist/jobs/sources/schema.js';
import { putSource } from '#dist/jobs/sources/stored-sources.js';
import { TestFeed } from '#dist/test/support/feeds.js';
import { useShop } from './helpers.js';

describe('feeds that need each other', () => {
  const shop = useShop();

  let customers, orders;
  const both = async (sinceMs) => {
    await Promise.all([orders, customers].map((feed) => feed.run()));
    const outcomes = await followFeeds(shop.stack.services, [customers.name, orders.name], sinceMs);
    return outcomes.flatMap(({ failure }) => failure?.type ?? []);
  };
  const tables = async () => [await shop.rows('customers'), await shop.rows('orders')];

  before(async () => {
    await shop.postgres.query(`CREATE TABLE customers (id text PRIMARY KEY);
        CREATE TABLE orders (id text PRIMARY KEY, customer text REFERENCES customers)`);
    const feed = (table, more) => ({
      key: 'id',
      load: { postgres: { connection_string: shop.postgres.url, table } },
      ...more,
    });
    const feeds = {
      orders: feed('orders', { match: 'o*', needs: 'customers' }),
      customers: feed('customers', { match: 'c*' }),
    };
    const source = { name: 'erp', ...sourceSchema.parse({ feeds }) };
    await putSource(shop.stack.services.vault, source);
    [customers, orders] = ['customers', 'orders'].map((name) => TestFeed.of(shop.stack, source, `erp/${name}`));
  });

  it('loads parents before children, and deletes children before parents', async () => {
    await customers.record('id\nann\nbob\n');
    await orders.record('id,customer\n1,ann\n2,bob\n');
    assert.deepEqual(
      [await both(0), await tables()],
      [
        [],
        [
          ['ann', 'bob'],
          ['1,ann', '2,bob'],
        ],
      ],
    );
    assert.deepEqual((await new FeedJournal(shop.stack.services.store, orders.name).refresh()).outcomes.length, 1);

    const sinceMs = Date.now();
    await customers.record('id\nann\ncat\n');
    await orders.record('id,customer\n1,ann\n3,cat\n');
    assert.deepEqual(
      [await both(sinceMs), await tables()],
      [
        [],
        [
          ['ann', 'cat'],
          ['1,ann', '3,cat'],
        ],
      ],
    );
    const { outcomes } = await new FeedJournal(shop.stack.services.store, customers.name).refresh();
    assert.equal(outcomes[1].refused, 1);
  });

  it('waits, as a problem, while the needed feed is unreadable, and goes on when that is mended', async () => {
    await customers.add('id\n"dan\n');
    const { outcome } = await orders.add('id,customer\n1,ann\n3,cat\n4,dan\n');
    assert.match(outcome.failure.message, /waits for erp\/customers/);
    assert.deepEqual(await shop.kinds(orders.name), ['load_held']);

    await customers.add('id\nann\ncat\ndan\n');
    await followFeeds(shop.stack.services, [orders.name], 0);
    assert.deepEqual([await shop.rows('orders'), await shop.kinds(orders.name)], [['1,ann', '3,cat', '4,dan'], []]);
  });

  it('lets no deletion cascade to a child that its feed still has', async () => {
    await shop.postgres.query(`ALTER TABLE orders DROP CONSTRAINT orders_customer_fkey,
        ADD FOREIGN KEY (customer) REFERENCES customers ON DELETE CASCADE`);
    assert.match((await customers.add('id\ncat\ndan\n')).outcome.failure.message, /would cascade/);
    await customers.add('id\nann\ncat\ndan\n');
    assert.deepEqual([await shop.rows('orders'), await shop.kinds(customers.name)], [['1,ann', '3,cat', '4,dan'], []]);
  });

  it('tries a child again that came before its parent', async () => {
    assert.equal((await orders.add('id,customer\n1,ann\n3,cat\n4,eve\n')).outcome.refused, 1);
    await customers.add('id\nann\ncat\neve\n');
    await followFeeds(shop.stack.services, [orders.name, customers.name], 0);
    assert.deepEqual(await tables(), [
      ['ann', 'cat', 'eve'],
      ['1,ann', '3,cat', '4,eve'],
    ]);
  });
});
