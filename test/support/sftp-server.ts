import { spawn } from 'node:child_process';
import { once } from 'node:events';
import type { HostKey } from '../../connectors/contracts/place.js';
import type { HostKeyPins } from '../../connectors/sftp/login/host-key-pins.js';
import type { ConnectionInput } from '../../connectors/sftp/schema.js';
import { until } from './wait.js';

/** An SFTP server on loopback, whichever program it is. */
export interface SftpServer {
  connection: ConnectionInput;
  port: number;
  /** The served folder, on disk. */
  folder: string;
  /** How a client names that folder. */
  directory: string;
  /** For how long it may miss what is written to `folder` behind its back. */
  cacheMs?: number;
  stop: () => Promise<void>;
}

export interface ServerProcess {
  /** All that it has printed. */
  log: () => string;
  stop: () => Promise<void>;
}

export const IS_ROOT = process.getuid?.() === 0;

/**
 * Under root, sshd demands a system user and folder of its own, and a server can read every file. In a user namespace it
 * is an ordinary user instead, who still owns our files and whom their permission bits bind.
 */
export const unprivileged = (command: [string, ...string[]]): [string, ...string[]] =>
  IS_ROOT ? ['unshare', '--user', '--map-user=nobody', '--map-group=65534', ...command] : command;

/** Resolves once the program prints `ready`. Probing its port instead would count as a connection. */
export async function startServerProcess(
  [program, ...args]: [string, ...string[]],
  ready: RegExp,
  env: NodeJS.ProcessEnv = {},
): Promise<ServerProcess> {
  const child = spawn(program, args, { stdio: ['ignore', 'pipe', 'pipe'], env: { ...process.env, ...env } });
  const exited = once(child, 'exit');
  const kill = (): void => void child.kill('SIGKILL');
  process.setMaxListeners(process.getMaxListeners() + 1).on('exit', kill);
  let log = '';
  for (const output of [child.stdout, child.stderr]) output.on('data', (text: Buffer) => (log += text.toString()));
  const stop = async (): Promise<void> => {
    process.off('exit', kill);
    kill();
    await exited;
    // The children that serve connections inherit these, and would keep this process alive.
    for (const output of [child.stdout, child.stderr]) output.destroy();
  };
  await Promise.race([exited, until(`${program} listens`, () => child.exitCode !== null || ready.test(log))]);
  if (!ready.test(log)) throw new Error(`${program} did not start: ${log}`);
  return { log: () => log, stop };
}

/** Host key pins for a session that has no store. */
export function memoryPins(): HostKeyPins {
  const keys = new Map<string, HostKey>();
  return {
    get: (address) => Promise.resolve(keys.get(address)),
    pin: (address, key) => Promise.resolve(keys.set(address, keys.get(address) ?? key).get(address)!),
  };
}
