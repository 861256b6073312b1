import assert from 'node:assert/strict';
import { join } from 'node:path';
import { startDelayProxy } from '../../test/support/delay-proxy.js';
import { startMinioBucket, startSeaweedBucket } from '../../test/support/s3-servers.js';
import { scratchFolder } from '../../test/support/scratch.js';
import { LOOPBACK } from '../../worker/local/ports.js';
import { execute, findPeer, peakMemoryMb, type Bench, type Cases } from '../bench.js';
import { DIRECTORIES, KIB, MIB } from '../pull/directories.js';
import { rcloneStoreEnv } from '../rclone.js';
import { timePeers, words } from './peers.js';
import { describeDelay, Rig } from './rig.js';

const SERVERS = { MinIO: startMinioBucket, SeaweedFS: startSeaweedBucket };
const REMOTE = 'store:partner/out';

/** These spare rclone a HEAD for each object, and an MD5 of it. */
const TUNED = '--fast-list --use-server-modtime --s3-no-head-object --ignore-checksum --inplace';
const FIRST_COPIES = {
  'rclone, 16 at once': '--transfers 16 --multi-thread-streams 4',
  'rclone, 64 at once':
    '--transfers 64 --multi-thread-streams 8 --multi-thread-cutoff 16M --multi-thread-chunk-size 16M',
};

async function startPartner(roundTripMs: number, kind: keyof typeof SERVERS = 'MinIO') {
  const server = await SERVERS[kind]();
  const proxy =
    roundTripMs > 0 ? await startDelayProxy({ port: server.port, roundTripMs, ownProcess: true }) : undefined;
  const { access_key: MINIO_ACCESS_KEY, secret_key: MINIO_SECRET_KEY, endpoint: direct } = server.connection;
  const [folder, endpoint] = [scratchFolder('objects'), `http://${LOOPBACK}:${proxy?.port ?? server.port}`];
  const rclone = async (args: string[], MINIO_ENDPOINT = endpoint) =>
    execute(await findPeer('rclone'), args, {
      env: rcloneStoreEnv({ env: { MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY } }),
    });
  return {
    folder,
    rclone,
    load: () =>
      rclone(
        ['copy', folder, REMOTE, ...words('--transfers 16 --no-check-dest --s3-no-head --s3-chunk-size 32M')],
        direct,
      ),
    sourceOf: (settings: object) => ({ s3: { ...server.connection, endpoint, directory: 'out/', ...settings } }),
    stop: () => Promise.all([server.stop(), proxy?.stop()]),
  };
}

const firstPull = (directory: keyof typeof DIRECTORIES, roundTripMs: number, target: number) => (bench: Bench) =>
  Rig.use(bench, DIRECTORIES[directory](bench), startPartner(roundTripMs), async (rig) => {
    const ours = await bench.median(async () => rig.timeFirstRun(await rig.newSource()));
    const copies = Object.entries(FIRST_COPIES).map(
      ([name, flags]) =>
        [
          name,
          (local: string) =>
            rig.partner.rclone(['copy', REMOTE, local, '--no-check-dest', ...words(`${TUNED} ${flags}`)]),
        ] as const,
    );
    const peers = await timePeers(bench, rig, Object.fromEntries(copies));
    bench.compare({ what: `Pull ${directory} from S3, ${describeDelay(roundTripMs)}`, ours, target, ...peers });
  });

/** rclone compares sizes and listed times, which is the least that notices a replaced object. */
const unchanged = (kind: keyof typeof SERVERS) => (bench: Bench) =>
  Rig.use(bench, Array<number>(bench.scaled(100_000)).fill(KIB), startPartner(40, kind), async (rig) => {
    const source = await rig.newSource();
    await rig.stack.output(['run', source]);
    const ours = await bench.median(() =>
      rig.time(async () =>
        assert.equal(JSON.parse(await rig.stack.output(['run', source, '--json'])).skipped, rig.manifest.size),
      ),
    );
    const copy = ['copy', REMOTE, join(rig.stack.folder, 'copy'), '--update', ...words(TUNED)];
    await execute('cp', ['-r', rig.partner.folder, copy[2]!]);
    const rclone = await bench.median(() => rig.time(() => rig.partner.rclone(copy)));
    bench.compare({
      what: `Check ${rig.manifest.size} unchanged objects on ${kind}, 40 ms`,
      ours,
      peers: { rclone },
      target: 1,
    });
  });

async function memory(bench: Bench): Promise<void> {
  for (const size of [512, 4096].map((mib) => bench.scaled(mib * MIB))) {
    await Rig.use(bench, [size], startPartner(0), async (rig) => {
      const ours = await rig.timeFirstRun(await rig.newSource());
      const note = `worker's peak: ${await peakMemoryMb(rig.worker.child.pid)} MB`;
      bench.compare({ what: `Pull one object of ${Math.round(size / MIB)} MiB, loopback`, ours, peers: {}, note });
    });
  }
}

export const s3Cases: Cases = {
  's3/mixed': firstPull('mixed', 40, 2),
  's3/small': firstPull('small', 40, 2),
  's3/big': firstPull('big', 40, 2),
  's3/loopback/mixed': firstPull('mixed', 0, 1),
  's3/loopback/small': firstPull('small', 0, 1),
  's3/loopback/big': firstPull('big', 0, 1),
  's3/unchanged/minio': unchanged('MinIO'),
  's3/unchanged/seaweedfs': unchanged('SeaweedFS'),
  's3/memory': memory,
};
