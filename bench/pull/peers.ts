import { writeFile } from 'node:fs/promises';
import { join } from 'node:path';
import { execute, findPeer, type Bench } from '../bench.js';
import { timePeers, words } from '../places/peers.js';
import type { Remote, SftpRig } from './partner.js';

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

export const timeSftpPeers = (bench: Bench, rig: SftpRig, clients: ClientName[] = ['rclone', 'lftp', 'sftp']) => {
  const [{ remote }, names] = [rig.partner, [...rig.manifest.keys()]];
  const download = (client: ClientName) => (local: string) =>
    SFTP_CLIENTS[client]({ way: 'get', remote, local, names });
  return timePeers(bench, rig, Object.fromEntries(clients.map((client) => [client, download(client)])));
};
