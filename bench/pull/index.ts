import assert from 'node:assert/strict';
import { join } from 'node:path';
import { execute, findPeer, peakMemoryMb, type Bench, type Cases } from '../bench.js';
import { Rig } from '../places/rig.js';
import { DIRECTORIES, KIB, MIB, smallFiles } from './directories.js';
import { describeLink, startSftpPartner, type Link } from './partner.js';
import { rcloneSource, timeSftpPeers, type ClientName } from './peers.js';
import { upload } from './uploads.js';
import { urlSource } from './url.js';

const firstPull =
  (directory: keyof typeof DIRECTORIES, link: Link, target?: number, clients?: ClientName[]) => (bench: Bench) =>
    Rig.use(bench, DIRECTORIES[directory](bench), startSftpPartner(link), async (rig) => {
      const ours = await bench.median(async () => rig.timeFirstRun(await rig.newSource()));
      const peers = await timeSftpPeers(bench, rig, clients);
      bench.compare({ what: `Pull ${directory}, ${describeLink(link)}`, ours, target, ...peers });
    });

const uploadBig = (sizeMib: number, roundTripMs: number) =>
  upload(`one file of ${sizeMib} MiB`, (bench) => [bench.scaled(sizeMib * MIB)], { roundTripMs });

const uploadSmall = (count: number, roundTripMs: number, clients?: ClientName[]) =>
  upload(`${count} small files`, (bench) => smallFiles(bench, bench.scaled(count)), { roundTripMs }, clients);

const incremental = (bench: Bench) =>
  Rig.use(bench, Array<number>(bench.scaled(10_000)).fill(KIB), startSftpPartner({ roundTripMs: 40 }), async (rig) => {
    const source = await rig.newSource({ incremental: true });
    await rig.stack.output(['run', source]);
    const ours = await bench.median(() =>
      rig.time(async () =>
        assert.equal(JSON.parse(await rig.stack.output(['run', source, '--json'])).skipped, rig.manifest.size),
      ),
    );
    const copy = join(rig.stack.folder, 'copy');
    await execute('cp', ['-a', rig.partner.remote.directory, copy]);
    const rclone = await bench.median(() =>
      rig.time(async () =>
        execute(await findPeer('rclone'), ['copy', ...(await rcloneSource(rig.partner.remote)), copy]),
      ),
    );
    bench.compare({
      what: `Pull incremental, ${rig.manifest.size} unchanged files, 40 ms`,
      ours,
      peers: { rclone },
      target: 1,
    });
  });

const capacity = (what: string, sizes: (bench: Bench) => number[]) => (bench: Bench) =>
  Rig.use(bench, sizes(bench), startSftpPartner({ roundTripMs: 0 }), async (rig) => {
    const ours = await rig.timeFirstRun(await rig.newSource());
    bench.compare({
      what: `Pull ${what}, loopback`,
      ours,
      peers: {},
      note: `worker's peak: ${await peakMemoryMb(rig.worker.child.pid)} MB`,
    });
  });

export const cases: Cases = {
  mixed: firstPull('mixed', { roundTripMs: 40 }, 2),
  // Where peers are named, the others are far slower, and would only make the run long.
  small: firstPull('small', { roundTripMs: 40 }, 4, ['lftp']),
  big: firstPull('big', { roundTripMs: 40 }, 1.5, ['lftp']),
  'loopback/mixed': firstPull('mixed', { roundTripMs: 0 }, 1),
  'loopback/small': firstPull('small', { roundTripMs: 0 }, 1),
  'loopback/big': firstPull('big', { roundTripMs: 0 }, 1),
  incremental,
  'other/one': firstPull('one', { roundTripMs: 40 }),
  'other/near': firstPull('medium', { roundTripMs: 10 }),
  'other/far': firstPull('medium', { roundTripMs: 150 }, undefined, ['lftp']),
  'other/rclone-server': firstPull('mixed', { roundTripMs: 40, server: 'rclone' }, undefined, ['rclone']),
  'other/url': urlSource,
  'upload/big-near': uploadBig(256, 10),
  'upload/big-far': uploadBig(36, 150),
  'upload/small-near': uploadSmall(300, 10),
  'upload/small-far': uploadSmall(32, 150, ['lftp', 'sftp']),
  'capacity/huge': capacity('one file of 5 GiB', (bench) => [bench.scaled(5 * 1024 * MIB)]),
  'capacity/many': capacity('50,000 files', (bench) => Array<number>(bench.scaled(50_000)).fill(KIB)),
};
