import { execFile } from 'node:child_process';
import { existsSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { generateHostKey } from './host-key.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, type ServerProcess, type SftpServer } from './sftp-server.js';

const PROFTPD = '/usr/sbin/proftpd';
const MODULES = '/usr/lib/proftpd';

/** Debian's proftpd-core and proftpd-mod-crypto provide it. */
export const hasProFtpd = (): boolean => existsSync(PROFTPD) && existsSync(join(MODULES, 'mod_sftp.so'));

/** ProFTPD's mod_sftp, with a password. */
export const startProFtpd = (): Promise<SftpServer & ServerProcess> =>
  runProFtpd(['LoadModule mod_sftp.c', 'SFTPEngine on', `SFTPHostKey ${generateHostKey().file}`]);

/** Its one virtual user is the current user. */
export async function runProFtpd(config: string[]) {
  const [home, folder, port] = [scratchFolder('proftpd'), scratchFolder('partner'), await freePort()];
  const [username, password] = ['partner', crypto.randomUUID()];
  const { uid, gid, username: owner } = userInfo();
  const run = async (program: string, ...args: string[]): Promise<string> =>
    (await promisify(execFile)(program, args)).stdout.trim();
  const hash = await run('openssl', 'passwd', '-6', password);
  await writeFile(join(home, 'passwd'), `${username}:${hash}:${uid}:${gid}::${folder}:/bin/sh\n`, { mode: 0o600 });
  const lines = [
    `ModulePath ${MODULES}`,
    `DefaultAddress ${LOOPBACK}`,
    'SocketBindTight on',
    `Port ${port}`,
    `User ${owner}`,
    `Group ${await run('id', '-gn')}`,
    `PidFile ${join(home, 'pid')}`,
    `ScoreboardFile ${join(home, 'scoreboard')}`,
    'DelayTable none',
    'ControlsEngine off',
    'WtmpLog off',
    'UseIPv6 off',
    'UseReverseDNS off',
    'AuthOrder mod_auth_file.c',
    `AuthUserFile ${join(home, 'passwd')}`,
    'RootLogin on',
    'RequireValidShell off',
    'UseFtpUsers off',
    'AllowOverwrite on',
    ...config,
  ];
  await writeFile(join(home, 'config'), `${lines.join('\n')}\n`);
  const server = await startServerProcess([PROFTPD, '-n', '-c', join(home, 'config')], /STARTUP/);
  return { ...server, connection: { host: LOOPBACK, port, username, password }, port, folder, directory: folder };
}
