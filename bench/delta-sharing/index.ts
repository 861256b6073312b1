import { equal } from 'node:assert/strict';
import { mkdir, readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { counted } from '../../domain/text.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { dataFile, SharedTable, writeParquet } from '../../test/support/shared-table.js';
import { SharingServer } from '../../test/support/sharing-server.js';
import { seconds, type Bench, type Cases } from '../bench.js';
import { checkOrders, withRig, type Rig } from '../firehose/rig.js';
import { SFTP_CLIENTS } from '../pull/peers.js';
import { longTexts, orders, wideRows, type MadeTable } from '../tables.js';
import { deliverTable } from './deliver-table.js';
import { officialClient } from './official-client.js';

/** What `load_as_pandas` does, short of joining the files into one. */
const TO_CSV = `
import json, resource
from delta_sharing.converter import to_converters
from delta_sharing.protocol import DeltaSharingProfile, Table
from delta_sharing.reader import DeltaSharingReader
from delta_sharing.rest_client import DataSharingRestClient
profile, name = url.split('#')
client = DataSharingRestClient(DeltaSharingProfile.read_from_file(profile))
listing = client.list_files_in_table(Table(name.split('.')[2], 'share', 'default'))
converters = to_converters(json.loads(listing.metadata.schema_string))
for file in listing.add_files:
  DeltaSharingReader._to_pandas(file, converters, False, None).to_csv(f'{args[0]}/{file.id}.csv', sep=';', index=False)
print(round(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6))`;

interface Shape {
  table: MadeTable;
  rows: number;
  files: number;
  historyShared?: boolean;
}

async function sharedTable({ table, rows, files, historyShared = false }: Shape): Promise<SharedTable> {
  const shared = Object.assign(new SharedTable({ ...table.columns, day: 'date' }, ['day']), { historyShared });
  const edge = (file: number) => Math.floor((file * rows) / files);
  const paths = await writeParquet(
    Array.from({ length: files }, (_, file) => table.select(edge(file), edge(file + 1))),
  );
  for (const [file, path] of paths.entries()) shared.append(dataFile(path, { day: `2027-01-${10 + (file % 20)}` }));
  return shared;
}

async function upload({ remote, partner }: Rig, local: string): Promise<void> {
  const directory = join(partner.folder, 'peer');
  await mkdir(directory);
  await SFTP_CLIENTS.sftp({ way: 'put', remote: { ...remote, directory }, local, names: await readdir(local) });
}

/** From the request that creates the firehose, or the start of Python, until the partner has every row. */
async function compare(bench: Bench, shape: Shape): Promise<void> {
  const { table, rows, files, historyShared } = shape;
  const [shared, sharing] = await Promise.all([sharedTable(shape), SharingServer.start()]);
  try {
    const python = await officialClient(sharing);
    const input = sharing.share('orders', shared);
    await withRig(0, async (rig) => {
      const timed = (name: string, work: () => Promise<unknown>) =>
        bench.median(async () => {
          const [time, folder] = [await seconds(work), join(rig.partner.folder, name)];
          await checkOrders(folder, rows);
          if (files > 1) equal((await readdir(folder)).length, files);
          await rm(folder, { recursive: true });
          return time;
        });
      const ours = await timed('ours', () => deliverTable(rig, input, { path: 'ours/orders.csv' }, files));
      const local = scratchFolder('peer');
      let peerMb = '';
      const peer = await timed('peer', async () => {
        peerMb = (await python('orders', TO_CSV, local)).trim();
        await upload(rig, local);
      });
      await rm(local, { recursive: true });
      bench.compare({
        what: `Delta Sharing: ${rows.toLocaleString('en')} ${table.what} in ${counted(files, 'file')}, ${historyShared ? 'with' : 'no'} history`,
        ours,
        peers: { 'Python client, to_csv, sftp': peer },
        target: 2,
        note: `${await rig.memory()}, Python ${peerMb}`,
      });
    });
  } finally {
    await sharing.stop();
  }
}

export const cases: Cases = {
  table: (bench) =>
    compare(bench, { table: orders(bench), rows: bench.scaled(5_000_000), files: 10, historyShared: true }),
  'one-file': (bench) => compare(bench, { table: orders(bench), rows: bench.scaled(5_000_000), files: 1 }),
  'small-files': (bench) =>
    compare(bench, { table: orders(bench), rows: bench.scaled(100_000), files: bench.scaled(1_000) }),
  wide: (bench) => compare(bench, { table: wideRows(bench), rows: bench.scaled(40_000), files: 8 }),
  'long-text': (bench) => compare(bench, { table: longTexts(bench), rows: bench.scaled(50_000), files: 4 }),
};
