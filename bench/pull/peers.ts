import { mkdtemp, rm, writeFile } from 'node:fs/promises';
import { basename, join } from 'node:path';
import type { Stack } from '../../test/support/stack.js';
import { execute, findPeer, type Bench } from '../bench.js';
import { rcloneStoreEnv } from '../rclone.js';
import type { Remote, Rig } from './rig.js';

/** Downloads the named files, which are all that the directory holds, into `target`. */
type Downloader = (remote: Remote, names: string[], target: string) => Promise<unknown>;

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

const DOWNLOADERS: Record<string, Downloader> = {
  async rclone(remote, _, target) {
    const streams = [
      '--multi-thread-streams',
      String(CONNECTIONS),
      '--multi-thread-cutoff',
      '16M',
      '--multi-thread-chunk-size',
      '16M',
    ];
    await execute(await findPeer('rclone'), [
      'copy',
      ...(await rcloneSource(remote)),
      target,
      ...streams,
      '--ignore-checksum',
      '--no-check-dest',
    ]);
  },

  async lftp(remote, names, target) {
    const parallel =
      names.length > 4 * CONNECTIONS + 8
        ? `--parallel=${CONNECTIONS}`
        : `--parallel=${CONNECTIONS} --use-pget-n=${CONNECTIONS}`;
    const script = [
      `set sftp:connect-program "${await findPeer('ssh')} -a -x ${sshOptions(remote).join(' ')}"`,
      'set sftp:max-packets-in-flight 64; set sftp:size-read 131072; set pget:min-chunk-size 4M',
      `open -u ${remote.username}, sftp://127.0.0.1:${remote.port}`,
      `mirror --no-perms ${parallel} ${remote.directory} ${target}`,
    ];
    await execute(await findPeer('lftp'), ['--norc', '-c', script.join('; ')], {
      env: { LFTP_HOME: `${target}.lftp` },
    });
  },

  /** It moves one file at a time, so the files are dealt out to several of it. */
  async sftp(remote, names, target) {
    const options = [
      ...sshOptions(remote),
      '-S',
      await findPeer('ssh'),
      '-P',
      String(remote.port),
      '-R',
      '256',
      '-B',
      '261120',
    ];
    const deal = async (hand: number) => {
      const batch = `${target}.batch${hand}`;
      await writeFile(
        batch,
        names
          .filter((_, index) => index % CONNECTIONS === hand)
          .map((name) => `get ${join(remote.directory, name)} ${target}\n`),
      );
      await execute(await findPeer('sftp'), [...options, '-b', batch, `${remote.username}@127.0.0.1`]);
    };
    await Promise.all(Array.from({ length: Math.min(CONNECTIONS, names.length) }, (_, hand) => deal(hand)));
  },
};

/** What a script does next: the files to history, and then to `latest`. */
async function storeWithRclone(stack: Stack, folder: string, prefix: string): Promise<void> {
  const flags = [
    '--transfers',
    '16',
    '--no-check-dest',
    '--ignore-checksum',
    '--s3-no-head',
    '--s3-disable-checksum',
    '--s3-chunk-size',
    '32M',
  ];
  for (const place of ['history', 'latest']) {
    await execute(await findPeer('rclone'), ['copy', folder, `store:quayside/${prefix}/${place}`, ...flags], {
      env: rcloneStoreEnv(stack),
    });
  }
}

/** Storing is the same work whoever downloaded, so it is timed once and added to each. */
export async function timePeers(bench: Bench, rig: Rig): Promise<{ peers: Record<string, number>; note: string }> {
  const downloads: [string, number][] = [];
  let folder = '';
  for (const [peer, download] of Object.entries(DOWNLOADERS)) {
    if (!rig.remote.keyFile && peer !== 'rclone') continue;
    const elapsed = await bench.median(async () => {
      if (folder) await rm(folder, { recursive: true });
      folder = await mkdtemp(join(rig.stack.folder, 'peer-'));
      return rig.time(() => download(rig.remote, [...rig.manifest.keys()], folder));
    });
    await rig.checkFolder(folder);
    downloads.push([peer, elapsed]);
  }
  const storing = await bench.median((run) => rig.time(() => storeWithRclone(rig.stack, folder, `peer${run}`)));
  await rig.checkObjects('peer0/', basename);
  return {
    peers: Object.fromEntries(downloads.map(([peer, elapsed]) => [peer, elapsed + storing])),
    note: `${storing.toFixed(1)} s of each peer's is storing`,
  };
}
