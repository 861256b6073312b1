import { scratchFolder } from '../../test/support/scratch.js';
import { execute, findPeer, peakMemoryMb, type Bench, type Cases } from '../bench.js';
import { DIRECTORIES, MIB } from '../pull/directories.js';
import { timePeers, words } from './peers.js';
import { Rig, type Partner } from './rig.js';

async function startFolder(): Promise<Partner> {
  const folder = scratchFolder('partner');
  return { folder, sourceOf: (settings) => ({ folder: { directory: folder, ...settings } }), stop: async () => {} };
}

const firstPull = (directory: keyof typeof DIRECTORIES) => (bench: Bench) =>
  Rig.use(bench, DIRECTORIES[directory](bench), startFolder(), async (rig) => {
    const ours = await bench.median(async () => rig.timeFirstRun(await rig.newSource()));
    const [program, flags] = [
      await findPeer('rclone'),
      words('--config= --transfers 8 --ignore-checksum --no-check-dest'),
    ];
    const rclone = (local: string) => execute(program, ['copy', rig.partner.folder, local, ...flags]);
    bench.compare({
      what: `Pull ${directory} from a folder`,
      ours,
      target: 1,
      ...(await timePeers(bench, rig, { rclone })),
    });
  });

async function memory(bench: Bench): Promise<void> {
  for (const size of [512, 2_048].map((mib) => bench.scaled(mib))) {
    await Rig.use(bench, [size * MIB], startFolder(), async (rig) => {
      const elapsed = await rig.timeFirstRun(await rig.newSource());
      const ours = await peakMemoryMb(rig.worker.child.pid);
      const what = `Worker's peak memory, one file of ${size} MiB from a folder`;
      bench.compare({ what, unit: 'MB', ours, peers: {}, note: `${elapsed.toFixed(1)} s` });
    });
  }
}

export const folderCases: Cases = {
  'folder/mixed': firstPull('mixed'),
  'folder/small': firstPull('small'),
  'folder/big': firstPull('big'),
  'folder/memory': memory,
};
