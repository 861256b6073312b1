import assert from 'node:assert/strict';
import { mkdir, mkdtemp, rm, symlink } from 'node:fs/promises';
import { join } from 'node:path';
import { Quayside } from '../../client/index.js';
import { readSettings, type Environment } from '../../platform/settings.js';
import { QuaysideProcess } from '../../test/support/quayside-process.js';
import { useLocalServers } from '../../worker/local/local-servers.js';
import { seconds, type Bench } from '../bench.js';
import { Rig } from '../places/rig.js';
import { DIRECTORIES } from '../pull/directories.js';
import { timeSftpPeers } from '../pull/peers.js';
import { startSftpPartner, type SftpRig } from '../pull/partner.js';

/** The same pull by the ways to start one other than `run`, beside the same peers. */
export const pullEveryWay = (directory: keyof typeof DIRECTORIES) => (bench: Bench) =>
  Rig.use(bench, DIRECTORIES[directory](bench), startSftpPartner({ roundTripMs: 40 }), async (rig) => {
    const library = new Quayside({ url: rig.worker.url, token: rig.stack.env.QUAYSIDE_TOKEN });
    const run = async (source: string) =>
      assert.equal((await library.run(source, { waitMs: 600_000 })).state, 'succeeded');
    const byLibrary = await bench.median(async () => rig.timeFirstRun(await rig.newSource(), run));
    const { TEMPORAL_ADDRESS, MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY, QUAYSIDE_SECRET_KEY } = rig.stack.env;
    const servers = { TEMPORAL_ADDRESS, MINIO_ENDPOINT, MINIO_ACCESS_KEY, MINIO_SECRET_KEY, QUAYSIDE_SECRET_KEY };
    const warm = await bench.median((turn) => timeDownload(rig, `warm${turn}`, servers));
    const cold = await bench.median(() => timeDownload(rig, 'cold'));
    const { peers } = await timeSftpPeers(bench, rig);
    const minio = await bench.median(() => timeMinioStart(rig));

    bench.compare({ what: `Pull ${directory} by the library and HTTP API, 40 ms`, ours: byLibrary, peers });
    bench.compare({ what: `Pull ${directory} by \`download\`, servers running, 40 ms`, ours: warm, peers });
    bench.compare({
      what: `Pull ${directory} by \`download\`, nothing running, 40 ms`,
      ours: cold,
      peers: Object.fromEntries(Object.entries(peers).map(([peer, elapsed]) => [peer, elapsed + minio])),
      note: `${minio.toFixed(2)} s of each peer's is starting and stopping MinIO`,
    });
  });

async function timeDownload(rig: SftpRig, unit: string, servers: Environment = {}): Promise<number> {
  const { port, username, keyFile, directory } = rig.partner.remote;
  const cwd = await mkdtemp(join(rig.stack.folder, 'download-'));
  await mkdir(join(cwd, unit));
  await symlink(directory, join(cwd, unit, unit));
  const env = {
    ...servers,
    SFTP_HOST: '127.0.0.1',
    SFTP_PORT: String(port),
    SFTP_USERNAME: username,
    SFTP_PRIVATE_KEY_FILE: keyFile,
    SFTP_ROOT: cwd,
    BUSINESS_UNIT: unit,
  };
  const elapsed = await rig.time(async () =>
    assert.equal((await new QuaysideProcess(['download'], { cwd, env }).finished).status, 0),
  );
  await rig.checkFolder(join(cwd, 'inputs', unit));
  await rm(cwd, { recursive: true });
  return elapsed;
}

async function timeMinioStart({ stack }: SftpRig): Promise<number> {
  const settings = readSettings({ QUAYSIDE_HOME: await mkdtemp(join(stack.folder, 'minio-')) });
  return seconds(async () => (await useLocalServers(settings, ['minio'])).release());
}
