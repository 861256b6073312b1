import { once } from 'node:events';
import { readFile, utimes, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { readSettings } from '../../platform/settings.js';
import { filesIn, FirehoseApi } from '../../test/support/firehose-api.js';
import { Postgres } from '../../test/support/postgres.js';
import { CLI, QuaysideProcess } from '../../test/support/quayside-process.js';
import { startRclone } from '../../test/support/rclone.js';
import { scratchFolder } from '../../test/support/scratch.js';
import type { SftpServer } from '../../test/support/sftp-server.js';
import { freePort } from '../../worker/local/ports.js';

const PRODUCTS = {
  monday: 'sku;name;price\n001;Mozzarella;2,49\n002;Ricotta;1,99\n003;Mascarpone;3,20\n',
  tuesday: 'sku;name;price\n001;Mozzarella;2,59\n002;Ricotta;1,99\n004;Gorgonzola;4,10\n005;Burrata;soon\n',
};
const INVOICES = `create table invoices (id int, city text, total numeric(9, 2), updated_at timestamptz);
  insert into invoices values (1, 'Forlì', 12.50, now() - interval '3 hours'), (2, 'Lyon', 80, now() - interval '1 hour')`;
const CONFIG = `sources:
  dairy:
    sftp:
      host: 127.0.0.1
      port: \${SUPPLIER_PORT}
      username: partner
      password: \${SUPPLIER_PASSWORD}
      directory: /
    schedule: { cron: "0 6 * * *", timezone: Europe/Rome }
    feeds:
      products:
        match: "PRODUCT-BASE*.txt"
        key: [sku]
        columns: { price: { type: number } }
        load: { firehose: changes }

firehoses:
  changes:
    sftp: &customer
      host: 127.0.0.1
      port: \${CUSTOMER_PORT}
      username: partner
      password: \${CUSTOMER_PASSWORD}
    file: { path: products/changes.csv }
  orders:
    sftp: *customer
    period: 1h
    file: { path: orders/orders.csv }
  nightly:
    input:
      sql:
        connection_string: \${SHOP_DB}
        query: select id, city, total from invoices where updated_at >= :from and updated_at < :to
      schedule: { cron: "0 22 * * *", timezone: Europe/Rome }
    sftp: *customer
    file:
      path: invoices/INVOICES_{date:YYYYMMDD}_{seq:4}.csv
      quote: all
      newline: crlf
      decimal: ","
      trailer: "END;{count};{sum:total}"
`;

const cwd = scratchFolder('demo');
const heading = (text: string) => console.log(`\n== ${text}`);

async function quayside(...args: string[]): Promise<void> {
  console.log(`$ quayside ${args.join(' ')}`);
  const { status, stdout, stderr } = await new QuaysideProcess(args, { cwd, env: {} }).finished;
  if (status !== 0) throw new Error(`It ended with status ${status}:\n${stderr}`);
  console.log(stdout.trimEnd());
}

async function publishProducts(supplier: SftpServer, text: string): Promise<void> {
  const path = join(supplier.folder, 'PRODUCT-BASE.txt');
  await writeFile(path, text);
  // A pull watches a file for two seconds if it is brand new.
  const aMinuteAgo = new Date(Date.now() - 60_000);
  await utimes(path, aMinuteAgo, aMinuteAgo);
}

async function runEachJob(api: FirehoseApi, supplier: SftpServer, customer: SftpServer, shop: Postgres): Promise<void> {
  const variables = {
    SUPPLIER_PORT: supplier.port,
    SUPPLIER_PASSWORD: supplier.connection.password,
    CUSTOMER_PORT: customer.port,
    CUSTOMER_PASSWORD: customer.connection.password,
    SHOP_DB: shop.url,
  };
  await writeFile(
    join(cwd, '.env'),
    Object.entries(variables).map(([name, value]) => `${name}=${value}\n`),
  );
  await writeFile(join(cwd, 'quayside.yaml'), CONFIG);

  heading("Pull: two days of a supplier's product file");
  await quayside('apply');
  for (const text of Object.values(PRODUCTS)) {
    await publishProducts(supplier, text);
    await quayside('run', 'dairy');
    if ((await readFile(join(cwd, 'inputs/dairy/PRODUCT-BASE.txt'), 'utf8')) !== text)
      throw new Error('The local copy differs.');
  }

  heading('History: each version, and what changed on the second day');
  await quayside('history', 'dairy/products');
  for (const stage of ['created', 'updated', 'deleted', 'error'])
    await quayside('get', 'dairy/products', '--stage', stage);

  heading('Firehose: those changes, and orders sent over HTTP, go to a customer');
  await api.send('orders', [
    { order: 1, lines: { '001': 2, '002': 1 }, tags: ['express'] },
    { order: 2, lines: { '004': 6 }, note: 'Ring twice; back door' },
  ]);
  for (const id of ['changes', 'orders']) await quayside('firehose', 'flush', id);

  heading("Nightly export: a query's rows, in the customer's layout, without waiting for 22:00");
  await shop.query(INVOICES);
  for (const command of ['preview', 'run']) await quayside('firehose', command, 'nightly');

  heading('What the customer has');
  const delivered = Object.entries(filesIn(customer.folder));
  if (delivered.length < 3) throw new Error('The customer did not get all three files.');
  for (const [path, text] of delivered) console.log(`\nOn the customer's server, ${path}:\n${text.trimEnd()}`);
}

heading(
  'Starting Temporal, MinIO, PostgreSQL, Quayside and two SFTP partners (the first time, the servers are installed)',
);
const up = new QuaysideProcess(['up'], { cwd, env: { QUAYSIDE_LISTEN: `127.0.0.1:${await freePort(8470)}` } });
// Ctrl-C reaches `quayside up` too, and it needs a moment to stop its servers.
const interrupted = once(process, 'SIGINT');
process.on('SIGINT', () => {});
const servers: { stop(): Promise<void> }[] = [];
try {
  const [supplier, customer] = [await startRclone(), await startRclone()];
  servers.push(supplier, customer);
  const shop = await Postgres.start();
  servers.push(shop);
  await up.ready();
  const { adminToken } = readSettings({ QUAYSIDE_HOME: join(cwd, '.quayside') });
  await runEachJob(new FirehoseApi(up.url, adminToken), supplier, customer, shop);
  if (process.argv.includes('--keep')) {
    heading('Left running until Ctrl-C');
    console.log(
      `${up.stdout}Token: ${adminToken}\nThe supplier's folder: ${supplier.folder}\nThe customer's folder: ${customer.folder}`,
    );
    console.log(`Try: cd ${cwd} && node ${CLI} status`);
    await interrupted;
  } else {
    heading('Done. `npm run demo -- --keep` leaves it all running, to look at in a browser.');
  }
} finally {
  await Promise.all([up.stop(), ...servers.map((server) => server.stop())]);
}
