import { TestFeed } from '#dist/test/support/feeds.js';
import { Postgres } from '#dist/test/support/postgres.js';
import { Stack } from '#dist/test/support/stack.js';

/** A running Quayside and a PostgreSQL for the suite in which this is called. `prepare` comes before Quayside starts. */
export function useShop(env, prepare) {
  const shop = {
    /** A feed with the key `sku`, which loads the table of its name unless `postgres` says otherwise. */
    async feed(name, settings = {}, postgres = {}) {
      const load = { postgres: { connection_string: shop.postgres.url, table: name, ...postgres } };
      return TestFeed.declare(shop.stack, name, { key: 'sku', load, ...settings });
    },
    /** Each row as its cells between commas, in order. */
    async rows(table, columns = '*') {
      const rows = await shop.postgres.query(`SELECT ${columns} FROM ${table} ORDER BY 1`);
      return rows.map((row) => Object.values(row).join());
    },
    /** By kind, the messages of a feed's problems. */
    async problems(feed) {
      const headers = { authorization: shop.stack.env.QUAYSIDE_TOKEN };
      const { problems } = await (await fetch(`${shop.up.url}/v1/status`, { headers })).json();
      return Object.fromEntries(
        problems.filter(({ subject }) => subject === feed).map((one) => [one.kind, one.message]),
      );
    },
    kinds: async (feed) => Object.keys(await shop.problems(feed)),
  };
  before(async () => {
    [shop.stack, shop.postgres] = await Promise.all([Stack.start({ env }), Postgres.start()]);
    await prepare?.(shop);
    shop.up = await shop.stack.serve();
  });
  after(() => Promise.all([shop.stack.stop(), shop.postgres.stop()]));
  return shop;
}

export const countsOf = ({ created, updated, deleted }) => ({ created, updated, deleted });
