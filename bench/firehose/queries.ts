import { equal } from 'node:assert/strict';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { firehoseDocument } from '../../test/support/firehose-api.js';
import { MariaDb } from '../../test/support/mariadb.js';
import { Postgres } from '../../test/support/postgres.js';
import { execute, type Bench } from '../bench.js';
import { timeUploads } from './peers.js';
import { checkOrders, withRig } from './rig.js';

const COLUMNS = 'id bigint, customer int, city varchar(40), sku varchar(20), total decimal(12,2), updated_at';
const VALUES = `seq, seq * 7919 % 1000003, concat('City ', seq * 31 % 5000), concat('SKU-', seq * 104729 % 99991),
  seq * 613 % 100000 / 100.0`;

interface Shop {
  client: string;
  server: Postgres | MariaDb;
  /** Writes the query's rows to `file` with the database's own client. */
  dump(query: string, file: string): Promise<unknown>;
}

export async function postgresShop(count: number): Promise<Shop> {
  const server = await Postgres.start();
  await server.query(`create unlogged table orders (${COLUMNS} timestamp); insert into orders
    select ${VALUES}, timestamp '2026-01-01' + seq * interval '1 second' from generate_series(0::int8, ${count - 1}) seq`);
  await server.query('vacuum (freeze, analyze) orders');
  return {
    client: 'psql \\copy',
    server,
    dump: (query, file) =>
      execute(server.program('psql'), [server.url, '-Xc', `\\copy (${query}) to '${file}' csv header`]),
  };
}

export async function mariaDbShop(count: number): Promise<Shop> {
  const server = await MariaDb.start({ options: ['--innodb-buffer-pool-size=512M'] });
  await server.query(`create table orders (${COLUMNS} datetime, primary key (id)); insert into orders
    select ${VALUES}, timestamp '2026-01-01 00:00:00' + interval seq second from seq_0_to_${count - 1}`);
  const login = `--no-defaults -h 127.0.0.1 -P ${server.port} -u quayside -p${server.password} shop`;
  return {
    client: 'mariadb --quick',
    server,
    dump: (query, file) => execute('sh', ['-c', `mariadb ${login} --quick --batch -e "$0" > "$1"`, query, file]),
  };
}

/** From the request for a run to the delivered file, with the database on this machine. */
export const queried = (open: typeof postgresShop, rows: number, target?: number) => (bench: Bench) =>
  withRig(40, async (rig) => {
    const { api, partner, stack } = rig;
    const count = bench.scaled(rows);
    const shop = await open(count);
    const queryOf = (from: string, to: string) =>
      `select * from orders where updated_at >= ${from} and updated_at < ${to}`;
    async function timeRun(folder: string, query: string): Promise<number> {
      const input = { type: 'SQL', sql: { connection_string: shop.server.url, query } };
      const document = { ...firehoseDocument(partner, { path: `${folder}/orders.csv` }), input };
      const { id } = (await api.call<{ id: string }>('POST', '/v1/configs', document)).body;
      return rig.time(async () => equal((await api.run(id, '1h')).state, 'delivered'));
    }
    try {
      // A worker that has been running has loaded its drivers.
      await timeRun('first', 'select * from orders limit 1');
      const ours = await bench.median(async (run) => {
        const taken = await timeRun(`ours-${run}`, queryOf(':from', ':to'));
        await checkOrders(join(partner.folder, `ours-${run}`), count);
        await rm(join(partner.folder, `ours-${run}`), { recursive: true });
        return taken;
      });
      const file = join(stack.folder, 'orders.csv');
      const dumped = await bench.median(() => rig.time(() => shop.dump(queryOf("'2000-01-01'", 'now()'), file)));
      const uploads = await timeUploads(bench, rig, file);
      bench.compare({
        what: `A query of ${count.toLocaleString('en')} rows, ${rig.link}`,
        ours,
        peers: Object.fromEntries(uploads.map(([peer, taken]) => [`${shop.client} and ${peer}`, dumped + taken])),
        target,
        note: `${shop.client} alone ${dumped.toFixed(2)} s; ${await rig.memory()}`,
      });
    } finally {
      await shop.server.stop();
    }
  });
