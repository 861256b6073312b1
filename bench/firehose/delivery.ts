import { deepEqual, equal } from 'node:assert/strict';
import { readFileSync, statSync, writeFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import pLimit from 'p-limit';
import { pathsIn } from '../../test/support/firehose-api.js';
import type { OpenSshServer } from '../../test/support/openssh.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { execute, findPeer, seconds, type Bench } from '../bench.js';
import { batchesOf, orderMaker } from './messages.js';
import { checkOrders, flush, NDJSON, withRig } from './rig.js';

const ROUND_TRIP_MS = 40;

async function rcloneTo({ connection, keyFile }: OpenSshServer, from: string, to: string, flags: string[]) {
  const remote = `:sftp,host=${connection.host},port=${connection.port},user=${connection.username},key_file=${keyFile}`;
  // Without a shell or hashes rclone makes fewer round trips, as we do.
  const args = ['copy', from, `${remote},shell_type=none,disable_hashcheck:${to}`, '--config=', '--quiet', ...flags];
  const rclone = await findPeer('rclone');
  return seconds(() => execute(rclone, args));
}

async function sftpTo({ connection, keyFile }: OpenSshServer, from: string, to: string) {
  const script = join(scratchFolder(), 'script');
  writeFileSync(script, `put ${from} ${to}\n`);
  const options = [
    'StrictHostKeyChecking=no',
    'UserKnownHostsFile=/dev/null',
    'IdentitiesOnly=yes',
    'IdentityAgent=none',
  ].flatMap((option) => ['-o', option]);
  const args = [
    '-q',
    '-F',
    'none',
    '-S',
    await findPeer('ssh'),
    '-i',
    keyFile,
    '-P',
    String(connection.port),
    '-b',
    script,
    ...options,
  ];
  const sftp = await findPeer('sftp');
  return seconds(() => execute(sftp, [...args, `${connection.username}@${connection.host}`]));
}

/** From the flush to the delivered file, against Miller and then an upload. */
export const largeWindow = (bench: Bench) =>
  withRig(ROUND_TRIP_MS, async (rig) => {
    const { api, partner } = rig;
    const count = bench.scaled(1_000_000);
    const batches = [...batchesOf(orderMaker(bench), count, 5_000)];
    const ours = await bench.median(async (run) => {
      const id = await api.create(partner, { path: `ours-${run}/orders.csv` });
      for (const batch of batches) await api.send(id, batch, NDJSON);
      const taken = await seconds(() => flush(api, id));
      await checkOrders(join(partner.folder, `ours-${run}`), count);
      return taken;
    });

    const folder = scratchFolder();
    const [input, csv] = [join(folder, 'orders.jsonl'), join(folder, 'orders.csv')];
    await writeFile(input, batches);
    const mlr = await findPeer('mlr');
    const convert = ['-c', '"$0" --ijsonl --ocsv --ofs ";" cat "$1" > "$2"', mlr, input, csv];
    const miller = await bench.median(() => seconds(() => execute('sh', convert)));
    const sftp = await bench.median((run) => sftpTo(partner, csv, `sftp-${run}.csv`));
    const rclone = await bench.median((run) =>
      rcloneTo(partner, csv, `rclone-${run}`, ['--sftp-chunk-size=255k', '--sftp-concurrency=128']),
    );
    for (const path of ['sftp-0.csv', 'rclone-0/orders.csv'])
      equal(statSync(join(partner.folder, path)).size, statSync(csv).size);
    bench.compare({
      what: `Flush to delivered: ${count.toLocaleString('en')} nested messages, ${ROUND_TRIP_MS} ms`,
      ours,
      peers: { 'Miller + sftp': miller + sftp, 'Miller + rclone': miller + rclone },
      target: 3,
      note: `Miller alone ${miller.toFixed(1)} s; ${await rig.memory()}`,
    });
  });

/** From the first request to the last delivered file. */
export const smallFiles = (bench: Bench) =>
  withRig(ROUND_TRIP_MS, async (rig) => {
    const { api, partner } = rig;
    const files = Array.from({ length: bench.scaled(1_000) }, (_, number) => ({
      name: `${number}.pdf`,
      body: bench.bytes(bench.integer(4_096, 28_672)),
    }));
    const check = (folder: string) => {
      deepEqual(
        pathsIn(join(partner.folder, folder)),
        files.map(({ name }) => name),
      );
      for (const { name, body } of files) deepEqual(readFileSync(join(partner.folder, folder, name)), body);
    };
    const ours = await bench.median(async (run) => {
      const id = await api.create(partner);
      const headers = (name: string) => ({ 'content-type': 'application/pdf', 'file-path': `ours-${run}/${name}` });
      const taken = await seconds(async () => {
        await pLimit(8).map(files, ({ name, body }) => api.send(id, body, headers(name)));
        await flush(api, id);
      });
      check(`ours-${run}`);
      return taken;
    });

    const folder = scratchFolder();
    for (const { name, body } of files) writeFileSync(join(folder, name), body);
    const rclone = await bench.median((run) =>
      rcloneTo(partner, folder, `rclone-${run}`, ['--transfers=8', '--sftp-set-modtime=false']),
    );
    check('rclone-0');
    const what = `${files.length.toLocaleString('en')} small files sent as they are, ${ROUND_TRIP_MS} ms`;
    bench.compare({ what, ours, peers: { 'rclone, 8 transfers': rclone }, target: 2, note: await rig.memory() });
  });
