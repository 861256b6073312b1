import { execFile } from 'node:child_process';
import { readFile, writeFile } from 'node:fs/promises';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { installPackage } from '../../worker/local/programs.js';
import { scratchFolder } from './scratch.js';
import { IS_ROOT, startServerProcess, unprivileged, type ServerProcess, type SftpServer } from './sftp-server.js';

export interface OpenSshOptions {
  /** Lines for sshd_config, which win over the usual ones. */
  config?: string[];
  /** Also the login directory. A new one by default. */
  folder?: string;
  port?: number;
  /** As `ssh-keygen -t` names them. */
  hostKeyTypes?: string[];
  /** Public key lines that may log in too. */
  authorizedKeys?: string[];
}

export interface KeyPair {
  file: string;
  privateKey: string;
  publicKey: string;
}

export interface OpenSshServer extends SftpServer, ServerProcess {
  /** The file of `connection.private_key`, for other clients. */
  keyFile: string;
  /** Public key lines, in the order of `hostKeyTypes`. */
  hostKeys: string[];
}

/** The path of one of OpenSSH's programs, such as `sftp`. */
export const openSshProgram = async (name: string): Promise<string> =>
  join(await installPackage('openssh=10.5p1'), 'bin', name);

/** `args` go to ssh-keygen. */
export async function generateKeyPair(type = 'ed25519', passphrase = '', ...args: string[]): Promise<KeyPair> {
  const file = join(scratchFolder('key'), 'id');
  const size = type === 'rsa' ? ['-b', '2048'] : [];
  const command = ['-q', '-t', type, ...size, '-N', passphrase, '-C', 'test', '-f', file, ...args];
  await promisify(execFile)(await openSshProgram('ssh-keygen'), command);
  return { file, privateKey: await readFile(file, 'utf8'), publicKey: (await readFile(`${file}.pub`, 'utf8')).trim() };
}

/** OpenSSH, which the current user logs in to with a new key. */
export async function startOpenSsh(options: OpenSshOptions = {}): Promise<OpenSshServer> {
  const { config = [], folder = scratchFolder('partner'), hostKeyTypes = ['ed25519'], authorizedKeys = [] } = options;
  const home = scratchFolder('sshd');
  const port = options.port ?? (await freePort());
  const userKey = await generateKeyPair();
  const hostKeys = await Promise.all(hostKeyTypes.map((type) => generateKeyPair(type)));
  await writeFile(join(home, 'authorized_keys'), [userKey.publicKey, ...authorizedKeys].join('\n'));
  const lines = [
    ...config,
    `ListenAddress ${LOOPBACK}:${port}`,
    ...hostKeys.map(({ file }) => `HostKey ${file}`),
    `AuthorizedKeysFile ${join(home, 'authorized_keys')}`,
    `Subsystem sftp internal-sftp -d ${folder}`,
    'PidFile none',
    'StrictModes no',
    'PasswordAuthentication no',
    'KbdInteractiveAuthentication no',
    // Every test comes from one address, and some fail on purpose.
    'PerSourcePenalties no',
  ];
  await writeFile(join(home, 'config'), lines.join('\n'));
  const sshd = await openSshProgram('sshd');
  const command = [sshd, '-D', '-e', '-f', join(home, 'config')] as const;
  const server = await startServerProcess(unprivileged([...command]), /Server listening/);
  const username = IS_ROOT ? 'nobody' : userInfo().username;
  return {
    ...server,
    connection: { host: LOOPBACK, port, username, private_key: userKey.privateKey },
    port,
    folder,
    directory: folder,
    keyFile: userKey.file,
    hostKeys: hostKeys.map(({ publicKey }) => publicKey),
  };
}
