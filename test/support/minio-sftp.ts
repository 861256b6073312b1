import { buffer } from 'node:stream/consumers';
import { Client } from 'minio';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { findServer } from '../../worker/local/programs.js';
import { generateHostKey } from './host-key.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, type ServerProcess, type SftpServer } from './sftp-server.js';

const BUCKET = 'partner';
/** Its two listeners start in either order. */
const READY = /^(?=.*SFTP Server listening)(?=.*API: http)/s;

export interface MinioSftpOptions {
  username?: string;
  password?: string;
  port?: number;
}

/** MinIO keeps objects in a format of its own, so there is no folder to look into. Paths are below `directory`. */
export interface MinioSftp extends Omit<SftpServer, 'folder'>, ServerProcess {
  write(path: string, content: string | Buffer): Promise<unknown>;
  read(path: string): Promise<Buffer>;
  /** Of every file, hidden ones too. */
  paths(): Promise<string[]>;
}

/** `minio server --sftp`, with a password. Its root lists the buckets, and `directory` is the only one. It cannot rename. */
export async function startMinioSftp(options: MinioSftpOptions = {}): Promise<MinioSftp> {
  const { username = 'partner', password = crypto.randomUUID() } = options;
  const [port, s3Port] = [options.port ?? (await freePort()), await freePort()];
  const minio = await findServer('minio');
  const flags = ['--address', `${LOOPBACK}:${s3Port}`, '--certs-dir', scratchFolder('certs')];
  flags.push('--sftp', `address=${LOOPBACK}:${port}`, '--sftp', `ssh-private-key=${generateHostKey().file}`);
  const server = await startServerProcess([minio, 'server', scratchFolder('partner'), ...flags], READY, {
    MINIO_ROOT_USER: username,
    MINIO_ROOT_PASSWORD: password,
    MINIO_BROWSER: 'off',
    MINIO_UPDATE: 'off',
  });
  const s3 = new Client({ endPoint: LOOPBACK, port: s3Port, useSSL: false, accessKey: username, secretKey: password });
  await s3.makeBucket(BUCKET);
  return {
    ...server,
    connection: { host: LOOPBACK, port, username, password },
    port,
    directory: `/${BUCKET}`,
    write: (path, content) => s3.putObject(BUCKET, path, content),
    read: async (path) => buffer(await s3.getObject(BUCKET, path)),
    async paths() {
      const objects = (await s3.listObjectsV2(BUCKET, '', true).toArray()) as { name: string }[];
      return objects.map(({ name }) => name).filter((name) => !name.endsWith('/'));
    },
  };
}
