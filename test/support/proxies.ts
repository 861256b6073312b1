import { writeFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { join } from 'node:path';
import which from 'which';
import { freePort, LOOPBACK } from '../../worker/local/ports.js';
import { scratchFolder } from './scratch.js';
import { startServerProcess, type ServerProcess } from './sftp-server.js';

/** Loopback too, but not one of the addresses that Quayside takes for its own servers. */
export const ELSEWHERE = '127.0.0.2';

export interface ProxyServer extends ServerProcess {
  /** With the login, if it needs one. */
  url: string;
  port: number;
}

const find = (program: string) => which.sync(program, { nothrow: true, path: `${process.env.PATH}:/usr/sbin` });

/** Call it in a `before`. Debian's tinyproxy-bin and dante-server provide the programs. */
export function skipWithoutProxies(suite: { skip(): void }): void {
  if (find('tinyproxy') && find('danted')) return;
  if (process.env.CI === 'true') throw new Error('tinyproxy-bin and dante-server are not installed.');
  suite.skip();
}

function configFile(lines: (string | false)[]): string {
  const path = join(scratchFolder('proxy'), 'config');
  writeFileSync(path, `${lines.filter(Boolean).join('\n')}\n`);
  return path;
}

/** An HTTP proxy that reaches only `hosts`. `requests` gives the method and the target of each request so far. */
export async function startTinyproxy({ password = '', hosts = [LOOPBACK, ELSEWHERE], tunnels = true } = {}) {
  const port = await freePort();
  const config = configFile([
    `Listen ${LOOPBACK}`,
    `Port ${port}`,
    'LogLevel Info',
    `Filter "${configFile(hosts.map((host) => `^${host.replaceAll('.', '\\.')}$`))}"`,
    'FilterDefaultDeny Yes',
    !tunnels && 'ConnectPort 0',
    password !== '' && `BasicAuth staff ${password}`,
  ]);
  const server = await startServerProcess([find('tinyproxy')!, '-d', '-c', config], /Accepting connections/);
  const requests = () =>
    [...server.log().matchAll(/Request \(file descriptor \d+\): (\S+ \S+)/g)].map(([, request]) => request!);
  return { ...server, port, requests, url: `http://${password && `staff:${password}@`}${LOOPBACK}:${port}` };
}

/** A SOCKS5 proxy that reaches only 127.0.0.1. It logs `tcp/connect [` and the addresses for each connection. */
export async function startDante(): Promise<ProxyServer> {
  const port = await freePort();
  const config = configFile([
    'logoutput: stderr',
    `internal: ${LOOPBACK} port = ${port}`,
    `external: ${LOOPBACK}`,
    'socksmethod: none',
    `user.unprivileged: ${userInfo().username}`,
    `client pass { from: ${LOOPBACK}/32 to: ${LOOPBACK}/32 }`,
    `socks pass { from: ${LOOPBACK}/32 to: ${LOOPBACK}/32`,
    'command: connect',
    'log: connect }',
  ]);
  const server = await startServerProcess([find('danted')!, '-f', config, '-p', `${config}.pid`], /running/);
  return { ...server, port, url: `socks5://${LOOPBACK}:${port}` };
}
