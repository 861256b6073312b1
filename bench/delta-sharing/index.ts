import { rm, writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { counted } from '../../domain/quantities.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { parquetOf, SharedTable } from '../../test/support/shared-table.js';
import { SharingServer } from '../../test/support/sharing-server.js';
import { execute, findPeer, seconds, type Bench, type Cases } from '../bench.js';
import { checkOrders, withRig, type Rig } from '../firehose/rig.js';
import { deliverTable } from './deliver-table.js';
import { officialClient } from './official-client.js';

const COLUMNS = {
  id: 'long',
  customer: 'string',
  country: 'string',
  quantity: 'integer',
  price: 'decimal(12,2)',
  weight: 'double',
  paid: 'boolean',
  ordered_at: 'timestamp',
  day: 'date',
};

const TO_CSV = `
import resource
delta_sharing.load_as_pandas(url).to_csv(args[0], sep=';', index=False)
print(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6))`;

interface Shape {
  rows: number;
  files: number;
  historyShared: boolean;
  target?: number;
}

async function ordersTable(bench: Bench, { rows, files, historyShared }: Shape): Promise<SharedTable> {
  const table = Object.assign(new SharedTable(COLUMNS, ['day']), { historyShared });
  const salt = bench.integer(0, 2 ** 30);
  for (let file = 0; file < files; file++) {
    const [from, to] = [file, file + 1].map((edge) => Math.floor((edge * rows) / files));
    const select = `SELECT i AS id, 'Customer ' || (h % 1000003) AS customer, ['IT', 'FR', 'DE', 'ES'][1 + h % 4] AS country,
      (h % 97)::INTEGER AS quantity, (h % 99991 / 100)::DECIMAL(12,2) AS price, h % 9973 / 8 AS weight, h % 3 = 0 AS paid,
      make_timestamp(1798761600000000 + h % 86400000000)::TIMESTAMPTZ AS ordered_at
      FROM (SELECT range AS i, (hash(range + ${salt}) >> 1)::BIGINT AS h FROM range(${from}, ${to}))`;
    table.append(await parquetOf(select, { day: `2027-01-${10 + (file % 20)}` }));
  }
  return table;
}

async function upload({ partner }: Rig, path: string): Promise<void> {
  await writeFile(`${path}.batch`, `mkdir peer\nput ${path} peer/orders.csv\n`);
  const trust = ['-F', '/dev/null', '-oStrictHostKeyChecking=no', '-oUserKnownHostsFile=/dev/null'];
  const login = ['-S', await findPeer('ssh'), '-i', partner.keyFile, '-P', String(partner.port)];
  const account = `${partner.connection.username}@${partner.connection.host}`;
  await execute(await findPeer('sftp'), [
    ...trust,
    ...login,
    '-c',
    'aes128-gcm@openssh.com',
    '-b',
    `${path}.batch`,
    account,
  ]);
}

/** From the request that creates the firehose, or the start of Python, until the partner has every row. */
async function compare(bench: Bench, shape: Shape): Promise<void> {
  const { rows, files, historyShared, target } = shape;
  const [table, sharing] = await Promise.all([ordersTable(bench, shape), SharingServer.start()]);
  try {
    const python = await officialClient(sharing);
    const input = sharing.share('orders', table);
    await withRig(0, async (rig) => {
      const timed = (name: string, work: () => Promise<unknown>) =>
        bench.median(async () => {
          const time = await seconds(work);
          await checkOrders(join(rig.partner.folder, name), rows);
          await rm(join(rig.partner.folder, name), { recursive: true });
          return time;
        });
      const ours = await timed('ours', () => deliverTable(rig, input, { path: 'ours/orders.csv' }, files));
      const csv = join(scratchFolder('peer'), 'orders.csv');
      let peerMb = '';
      const peer = await timed('peer', async () => {
        peerMb = (await python('orders', TO_CSV, csv)).trim();
        await upload(rig, csv);
      });
      await rm(csv);
      bench.compare({
        what: `Delta Sharing: ${rows.toLocaleString('en')} rows in ${counted(files, 'file')}, ${historyShared ? 'with' : 'no'} history`,
        ours,
        peers: { 'Python client, to_csv, sftp': peer },
        target,
        note: `${await rig.memory()}, Python ${peerMb}. The peer delivers one file in all.`,
      });
    });
  } finally {
    await sharing.stop();
  }
}

export const cases: Cases = {
  table: (bench) => compare(bench, { rows: bench.scaled(5_000_000), files: 10, historyShared: true, target: 2 }),
  'one-file': (bench) => compare(bench, { rows: bench.scaled(5_000_000), files: 1, historyShared: false, target: 2 }),
  'small-files': (bench) =>
    compare(bench, { rows: bench.scaled(100_000), files: bench.scaled(1_000), historyShared: false }),
};
