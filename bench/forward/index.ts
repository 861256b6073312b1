import { equal } from 'node:assert/strict';
import { mkdir, mkdtemp, readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { declareFirehose } from '../../jobs/firehose/configure.js';
import { ledgerOf } from '../../jobs/firehose/ledger-journal.js';
import { sourceSchema } from '../../jobs/sources/schema.js';
import { putSource } from '../../jobs/sources/stored-sources.js';
import { TestFeed } from '../../test/support/feeds.js';
import { pathsIn } from '../../test/support/firehose-api.js';
import { until } from '../../test/support/wait.js';
import { execute, findPeer, peakMemoryMb, type Bench, type Cases } from '../bench.js';
import { sftpTo } from '../firehose/peers.js';
import { withRig } from '../firehose/rig.js';
import { timeStoring } from '../places/peers.js';
import { Rig, withPartner } from '../places/rig.js';
import { checkFolder } from '../pull/checks.js';
import { DIRECTORIES, MIB } from '../pull/directories.js';
import { startSftpPartner } from '../pull/partner.js';
import { SFTP_CLIENTS, type ClientName } from '../pull/peers.js';
import { Catalogue, CSV } from '../transform/products.js';

const LINK = { roundTripMs: 40 };

/** From one SFTP server to another. A peer downloads, stores history and `latest`, and uploads. */
const forward =
  (what: string, sizesOf: (bench: Bench) => number[], clients: ClientName[], target: number) => (bench: Bench) =>
    withPartner(startSftpPartner(LINK), (recipient) =>
      Rig.use(bench, sizesOf(bench), startSftpPartner(LINK), async (rig) => {
        const { stack, manifest, partner } = rig;
        const names = [...manifest.keys()];
        async function checkAndEmpty(): Promise<void> {
          await checkFolder(manifest, join(recipient.folder, 'in'));
          await rm(join(recipient.folder, 'in'), { recursive: true });
        }

        const ours = await bench.median(async (run) => {
          const name = `onward${run}`;
          const sftp = { ...recipient.server.connection, port: recipient.remote.port };
          const file = { path: `${recipient.remote.directory}/in/list.csv` };
          await declareFirehose(stack.services, { name, declaration: { sftp, file } });
          const source = sourceSchema.parse({ ...partner.sourceOf({}), forward: [{ firehose: name }] });
          await putSource(stack.services.vault, { name, ...source });
          return rig.timeFirstRun(name).finally(checkAndEmpty);
        });

        const steps: Record<string, [download: number, upload: number]> = {};
        const folder = await mkdtemp(join(stack.folder, 'peer-'));
        const local = join(folder, 'files');
        const remote = { ...recipient.remote, directory: `${recipient.remote.directory}/in` };
        for (const client of clients) {
          const download = await bench.median(async () => {
            await rm(local, { recursive: true, force: true }).then(() => mkdir(local));
            return rig.time(() => SFTP_CLIENTS[client]({ way: 'get', remote: partner.remote, local, names }));
          });
          const upload = await bench.median(async () => {
            await mkdir(join(recipient.folder, 'in'), { mode: 0o777 });
            return rig.time(() => SFTP_CLIENTS[client]({ way: 'put', remote, local, names })).finally(checkAndEmpty);
          });
          steps[client] = [download, upload];
        }
        const storing = await timeStoring(bench, rig, local);
        const entries = Object.entries(steps);
        const parts = entries.map(
          ([client, [down, up]]) => `${client} ${down.toFixed(1)} s down, ${up.toFixed(1)} s up`,
        );
        bench.compare({
          what: `Forward ${what}, 40 ms`,
          ours,
          peers: Object.fromEntries(entries.map(([client, [down, up]]) => [client, down + storing + up])),
          target,
          note: `${parts.join('; ')}; ${storing.toFixed(1)} s storing; peak ${await peakMemoryMb(rig.worker.child.pid)} MB`,
        });
      }),
    );

/** From the start of `quayside ingest` to the delivered file. The peers keep no history. */
const allRecords = (bench: Bench) =>
  withRig(LINK.roundTripMs, async (rig) => {
    const { stack, api, partner } = rig;
    const catalogue = new Catalogue(bench, bench.scaled(1_000_000));
    const csv = catalogue.write(join(stack.folder, 'products.csv'), 1, CSV);
    const ours = await bench.median(async (run) => {
      const firehose = await api.create(partner, { path: `ours-${run}/products.csv` });
      await TestFeed.declare(stack, `products${run}`, { key: 'sku', load: { firehose, records: 'all' } });
      const ledger = ledgerOf(stack.services.store, firehose);
      return rig.time(async () => {
        await stack.output(['ingest', `products${run}`, csv]);
        await until('the file is delivered', async () => (await ledger.refresh()).outbox.size === 0);
      });
    });
    const [mlr, converted] = [await findPeer('mlr'), join(stack.folder, 'converted.csv')];
    const theirs = await bench.median((run) =>
      rig.time(async () => {
        await execute('sh', ['-c', '"$0" -S --csv --ofs ";" cat "$1" > "$2"', mlr, csv, converted]);
        await sftpTo(rig, converted, `miller-${run}`);
      }),
    );
    const [name = ''] = pathsIn(join(partner.folder, 'ours-0'));
    equal(Buffer.compare(await readFile(join(partner.folder, 'ours-0', name)), await readFile(converted)), 0);
    const what = `${catalogue.size.toLocaleString('en')} records in another layout, ${rig.link}`;
    bench.compare({ what, ours, peers: { 'Miller + sftp': theirs }, note: await rig.memory() });
  });

export const cases: Cases = {
  'small/lftp': forward('small files', DIRECTORIES.small, ['lftp'], 4),
  'small/rclone': forward('small files', DIRECTORIES.small, ['rclone'], 4),
  'big/lftp': forward('one large file', (bench) => [bench.scaled(1_024 * MIB)], ['lftp'], 1.5),
  'big/rclone': forward('one large file', (bench) => [bench.scaled(1_024 * MIB)], ['rclone'], 1.5),
  records: allRecords,
};
