import { execFile } from 'node:child_process';
import { randomInt } from 'node:crypto';
import { existsSync, readFileSync } from 'node:fs';
import { writeFile } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import type { Front } from './delay-proxy.js';
import { hasProFtpd, runProFtpd } from './proftpd.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, unprivileged } from './sftp-server.js';
import { until } from './wait.js';

/** Debian's vsftpd cannot be installed beside ProFTPD, so .ci/run unpacks it into the cache. */
const VSFTPD = [join(process.env.XDG_CACHE_HOME || join(homedir(), '.cache'), 'quayside/vsftpd'), '/']
  .map((root) => join(root, 'usr/sbin/vsftpd'))
  .find((path) => existsSync(path));

const PASSIVE_PORTS = 100;

export interface FtpServerOptions {
  tls?: 'explicit' | 'implicit' | 'none';
  /** Lines for the server's configuration. */
  config?: string[];
}

/** An FTP server on loopback, whichever program it is. */
export interface FtpServer {
  connection: { host: string; port: number; username: string; password: string; tls: string; ca?: string };
  port: number;
  /** Where a proxy can stand in for it: an address that its certificate names too, and its passive ports. */
  front: Front;
  caFile: string;
  /** The served folder, on disk. */
  folder: string;
  /** How a client names that folder. */
  directory: string;
  /** The commands that it has received, in order. */
  commands: () => string[];
  stop: () => Promise<void>;
}

/** A self-signed certificate for these addresses. */
export async function generateCertificate(addresses: string[]): Promise<{ certFile: string; keyFile: string }> {
  const folder = scratchFolder('certificate');
  const [certFile, keyFile] = [join(folder, 'cert.pem'), join(folder, 'key.pem')];
  const request = 'req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2 -subj /CN=partner'.split(' ');
  const names = `subjectAltName=${addresses.map((address) => `IP:${address}`).join()}`;
  await promisify(execFile)('openssl', [...request, '-addext', names, '-keyout', keyFile, '-out', certFile]);
  return { certFile, keyFile };
}

async function prepare(tls: string) {
  const [home, lowest] = [scratchFolder('ftp'), randomInt(10_000, 20_000 - PASSIVE_PORTS)];
  const ports = Array.from({ length: PASSIVE_PORTS }, (_, index) => lowest + index);
  const front = { host: `127.${randomInt(1, 255)}.${randomInt(1, 255)}.2`, ports };
  const { certFile, keyFile } = await generateCertificate([LOOPBACK, front.host]);
  const ca = tls === 'none' ? undefined : readFileSync(certFile, 'utf8');
  const log = join(home, 'log');
  const logged = (pattern: RegExp) =>
    [...(existsSync(log) ? readFileSync(log, 'utf8') : '').matchAll(pattern)].map(([, command]) => command!);
  return { home, front, lowest, highest: ports.at(-1)!, caFile: certFile, keyFile, ca, log, logged };
}

/** Without root it has no accounts, but it can ask its anonymous user for a password. It demands TLS session reuse. */
async function startVsftpd({ tls = 'explicit', config = [] }: FtpServerOptions = {}): Promise<FtpServer> {
  const { home, front, lowest, highest, caFile, keyFile, ca, log, logged } = await prepare(tls);
  const [folder, port, password] = [scratchFolder('partner'), await freePort(), crypto.randomUUID()];
  const yes = (names: string) => names.split(' ').map((name) => `${name}=YES`);
  const no = (names: string) => names.split(' ').map((name) => `${name}=NO`);
  const lines = [
    ...yes('listen run_as_launching_user secure_email_list_enable xferlog_enable log_ftp_protocol no_log_lock'),
    ...yes('anonymous_enable write_enable anon_upload_enable anon_mkdir_write_enable anon_other_write_enable'),
    ...no('background seccomp_sandbox isolate isolate_network anon_world_readable_only'),
    ...(ca ? yes('ssl_enable allow_anon_ssl force_anon_logins_ssl force_anon_data_ssl require_ssl_reuse') : []),
    ...(tls === 'implicit' ? yes('implicit_ssl') : []),
    `listen_address=${LOOPBACK}`,
    `listen_port=${port}`,
    `pasv_min_port=${lowest}`,
    `pasv_max_port=${highest}`,
    `anon_root=${folder}`,
    `email_password_file=${join(home, 'passwords')}`,
    `vsftpd_log_file=${log}`,
    `rsa_cert_file=${caFile}`,
    `rsa_private_key_file=${keyFile}`,
    'delay_failed_login=0',
    ...config,
  ];
  await writeFile(join(home, 'passwords'), `${password}\n`);
  await writeFile(join(home, 'config'), `${lines.join('\n')}\n`);
  const { stop } = await startServerProcess(unprivileged([VSFTPD!, join(home, 'config')]), /^/);
  // It prints nothing, and probing its port would count as a connection.
  const listener = new RegExp(`0100007F:${port.toString(16).toUpperCase()} \\S+ 0A`);
  await until('vsftpd listens', () => listener.test(readFileSync('/proc/net/tcp', 'utf8')));
  const connection = { host: LOOPBACK, port, username: 'ftp', password, tls, ca };
  const commands = () => logged(/FTP command: Client "[^"]*", "(.*)"$/gm);
  return { connection, port, front, caFile, folder, directory: folder, commands, stop };
}

/** ProFTPD with mod_tls, which demands TLS session reuse too. */
async function startProFtpdTls({ tls = 'explicit', config = [] }: FtpServerOptions = {}): Promise<FtpServer> {
  const { front, lowest, highest, caFile, keyFile, ca, log, logged } = await prepare(tls);
  const secured = [
    'LoadModule mod_tls.c',
    'TLSEngine on',
    'TLSRequired on',
    `TLSECCertificateFile ${caFile}`,
    `TLSECCertificateKeyFile ${keyFile}`,
    ...(tls === 'implicit' ? ['TLSOptions UseImplicitSSL'] : []),
  ];
  const server = await runProFtpd([
    ...(ca ? secured : []),
    `PassivePorts ${lowest} ${highest}`,
    'LogFormat commands "%r"',
    `ExtendedLog ${log} ALL commands`,
    ...config,
  ]);
  return {
    ...server,
    connection: { ...server.connection, tls, ca },
    front,
    caFile,
    commands: () => logged(/^(.+)$/gm),
  };
}

export const FTP_SERVERS = {
  vsftpd: { start: startVsftpd, isInstalled: VSFTPD !== undefined },
  ProFTPD: { start: startProFtpdTls, isInstalled: hasProFtpd() },
};
