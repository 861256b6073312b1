import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buffer } from 'node:stream/consumers';
import { Client } from 'minio';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { findProgram, findServer } from '../../worker/local/programs.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, type ServerProcess } from './sftp-server.js';
import { until } from './wait.js';

const BUCKET = 'partner';

/** A partner's bucket on loopback. Paths are keys. */
export interface S3Server extends ServerProcess {
  port: number;
  /** The settings under `s3`. */
  connection: { endpoint: string; bucket: string; access_key: string; secret_key: string };
  directory: string;
  client: Client;
  write(path: string, content: string | Buffer): Promise<unknown>;
  read(path: string): Promise<Buffer>;
  remove(path: string): Promise<void>;
  /** Of every object but the markers of folders. */
  paths(prefix?: string): Promise<string[]>;
}

const newKeys = () => ({ accessKey: 'partner', secretKey: crypto.randomUUID() });

export async function startMinioBucket(): Promise<S3Server> {
  const [keys, port] = [newKeys(), await freePort()];
  const flags = ['--address', `${LOOPBACK}:${port}`, '--certs-dir', scratchFolder('certs')];
  const server = await startServerProcess(
    [await findServer('minio'), 'server', scratchFolder('partner'), ...flags],
    /API: http/,
    {
      MINIO_ROOT_USER: keys.accessKey,
      MINIO_ROOT_PASSWORD: keys.secretKey,
      MINIO_BROWSER: 'off',
      MINIO_UPDATE: 'off',
    },
  );
  return withBucket(server, port, keys);
}

export async function startSeaweedBucket(): Promise<S3Server> {
  const [keys, port, folder] = [newKeys(), await freePort(), scratchFolder('partner')];
  const config = join(folder, 's3.json');
  writeFileSync(config, JSON.stringify({ identities: [{ name: 'partner', credentials: [keys], actions: ['Admin'] }] }));
  const flags = [`-dir=${folder}`, `-ip=${LOOPBACK}`, `-ip.bind=${LOOPBACK}`, '-master.telemetry=false'];
  // With the usual timeout, its one master takes ten seconds to elect itself.
  flags.push('-master.raftHashicorp', '-master.electionTimeout=200ms', '-master.heartbeatInterval=100ms');
  flags.push('-master.volumeSizeLimitMB=4096', '-volume.max=16', '-volume.minFreeSpace=0');
  flags.push('-s3', `-s3.config=${config}`, `-s3.port=${port}`, '-s3.port.iceberg=0');
  flags.push(`-s3.localSocket=${folder}/s3.sock`, `-filer.localSocket=${folder}/filer.sock`);
  for (const name of ['master.port', 'volume.port', 'filer.port'].flatMap((http) => [http, `${http}.grpc`]))
    flags.push(`-${name}=${await freePort()}`);
  flags.push(`-s3.port.grpc=${await freePort()}`);
  const weed = await findProgram('weed', 'seaweedfs=4.18');
  // Before a second volume, a new master waits a quarter of a minute for more servers.
  const env = { WEED_MASTER_VOLUME_GROWTH_COPY_1: '1' };
  return withBucket(await startServerProcess([weed, 'server', ...flags], /Start Seaweed S3 API/, env), port, keys);
}

async function withBucket(server: ServerProcess, port: number, keys: ReturnType<typeof newKeys>): Promise<S3Server> {
  const client = new Client({ endPoint: LOOPBACK, port, useSSL: false, region: 'us-east-1', ...keys });
  await until('the bucket is made', () =>
    client.makeBucket(BUCKET).then(
      () => true,
      () => false,
    ),
  );
  return {
    ...server,
    port,
    connection: {
      endpoint: `http://${LOOPBACK}:${port}`,
      bucket: BUCKET,
      access_key: keys.accessKey,
      secret_key: keys.secretKey,
    },
    directory: '/',
    client,
    write: (path, content) => client.putObject(BUCKET, path, content),
    read: async (path) => buffer(await client.getObject(BUCKET, path)),
    remove: (path) => client.removeObject(BUCKET, path),
    async paths(prefix = '') {
      const objects = (await client.listObjectsV2(BUCKET, prefix, true).toArray()) as { name: string }[];
      return objects.map(({ name }) => name).filter((name) => !name.endsWith('/'));
    },
  };
}
