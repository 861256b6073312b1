import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import { execute, findPeer, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import { checkObjects } from './checks.js';
import type { Remote, Rig } from './rig.js';

/** Copies the named files, which are all that their folder holds, between `local` and the remote directory. */
export type SftpClient = (job: {
  way: 'get' | 'put';
  remote: Remote;
  local: string;
  names: string[];
}) => Promise<unknown>;

export type ClientName = 'rclone' | 'lftp' | 'sftp';

const CONNECTIONS = 8;

export const sshOptions = ({ keyFile = '' }: Remote) => [
  '-F',
  '/dev/null',
  '-i',
  keyFile,
  '-c',
  'aes128-gcm@openssh.com',
  '-oStrictHostKeyChecking=no',
  '-oUserKnownHostsFile=/dev/null',
  '-oLogLevel=ERROR',
];

export async function rcloneSource({ port, username, keyFile, password = '', directory }: Remote): Promise<string[]> {
  const login = keyFile
    ? `key_file='${keyFile}'`
    : `pass='${(await execute(await findPeer('rclone'), ['obscure', password])).trim()}'`;
  // Only OpenSSH takes reads this large.
  const reads = keyFile ? 'chunk_size=255k,concurrency=64' : 'concurrency=256';
  const settings = `host=127.0.0.1,port=${port},user=${username},${login},${reads},ciphers=aes128-gcm@openssh.com,shell_type=none,disable_hashcheck`;
  return [
    `:sftp,${settings}:${directory}`,
    '--config',
    '',
    '--transfers',
    String(CONNECTIONS),
    '--checkers',
    String(CONNECTIONS),
  ];
}

const words = (text: string) => text.split(' ');

export const SFTP_CLIENTS: Record<ClientName, SftpClient> = {
  async rclone({ way, remote, local }) {
    const [directory = '', ...settings] = await rcloneSource(remote);
    await execute(await findPeer('rclone'), [
      'copy',
      ...(way === 'get' ? [directory, local] : [local, directory.replace(',', ',set_modtime=false,'), '--inplace']),
      ...settings,
      ...words(`--multi-thread-streams ${CONNECTIONS} --multi-thread-cutoff 16M --multi-thread-chunk-size 16M`),
      ...words('--ignore-checksum --no-check-dest'),
    ]);
  },

  async lftp({ way, remote, local, names }) {
    const inParts = names.length > 5 * CONNECTIONS ? '' : `--use-pget-n=${CONNECTIONS}`;
    const what = way === 'get' ? `${inParts} ${remote.directory} ${local}` : `--reverse ${local} ${remote.directory}`;
    const script = [
      `set sftp:connect-program "${await findPeer('ssh')} -a -x ${sshOptions(remote).join(' ')}"`,
      'set sftp:max-packets-in-flight 64; set sftp:size-read 131072',
      'set pget:min-chunk-size 4M',
      `open -u ${remote.username}, sftp://127.0.0.1:${remote.port}`,
      `mirror --no-perms --parallel=${CONNECTIONS} ${what}`,
    ];
    await execute(await findPeer('lftp'), ['--norc', '-c', script.join('; ')], { env: { LFTP_HOME: `${local}.lftp` } });
  },

  /** It moves one file at a time, so the files are dealt out to several of it. */
  async sftp({ way, remote, local, names }) {
    const options = [
      ...sshOptions(remote),
      '-S',
      await findPeer('ssh'),
      ...words(`-P ${remote.port} -R 256 -B 261120`),
    ];
    const [from, to] = way === 'get' ? [remote.directory, local] : [local, remote.directory];
    const deal = async (hand: number) => {
      const batch = `${local}.batch${hand}`;
      const own = names.filter((_, index) => index % CONNECTIONS === hand);
      await writeFile(
        batch,
        own.map((name) => `${way} ${join(from, name)} ${to}\n`),
      );
      await execute(await findPeer('sftp'), [...options, '-b', batch, `${remote.username}@127.0.0.1`]);
    };
    await Promise.all(Array.from({ length: Math.min(CONNECTIONS, names.length) }, (_, hand) => deal(hand)));
  },
};

/** What a script does after the download: the files to history, and then to `latest`. */
export async function timeStoring(bench: Bench, rig: Rig, folder: string): Promise<number> {
  const [rclone, env] = [await findPeer('rclone'), rcloneStoreEnv(rig.stack)];
  const flags = words(
    '--transfers 16 --no-check-dest --ignore-checksum --s3-no-head --s3-disable-checksum --s3-chunk-size 32M',
  );
  const elapsed = await bench.median((run) =>
    rig.time(async () => {
      for (const place of ['history', 'latest'])
        await execute(rclone, ['copy', folder, `store:quayside/peer${run}/${place}`, ...flags], { env });
    }),
  );
  await checkObjects(rig.manifest, rig.stack, 'peer0/', basename);
  return elapsed;
}

/** Storing is the same work whoever downloaded, so it is timed once and added to each. */
export async function timePeers(
  bench: Bench,
  rig: Rig,
  clients: ClientName[] = ['rclone', 'lftp', 'sftp'],
): Promise<{ peers: Record<string, number>; note: string }> {
  const downloads: [string, number][] = [];
  let local = '';
  for (const client of clients) {
    const elapsed = await bench.median(async () => {
      if (local) await rm(local, { recursive: true });
      local = await mkdtemp(join(rig.stack.folder, 'peer-'));
      return rig.time(() =>
        SFTP_CLIENTS[client]({ way: 'get', remote: rig.remote, local, names: [...rig.manifest.keys()] }),
      );
    });
    await rig.checkFolder(local);
    downloads.push([client, elapsed]);
  }
  const storing = await timeStoring(bench, rig, local);
  return {
    peers: Object.fromEntries(downloads.map(([client, elapsed]) => [client, elapsed + storing])),
    note: `${storing.toFixed(1)} s of each peer's is storing`,
  };
}
