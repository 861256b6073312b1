import { randomInt } from 'node:crypto';
import { createSocket } from 'node:dgram';
import { once } from 'node:events';
import { connect, createServer } from 'node:net';

export const LOOPBACK = '127.0.0.1';

/** Below the ports that the system hands to outgoing connections, one of which could take ours before its server binds it. */
const QUIET_PORTS = [20_000, 32_768] as const;
const MOST_TRIES = 100;

/** `preferred` if nothing listens on it, otherwise another free loopback port. */
export async function freePort(preferred = 0): Promise<number> {
  for (let tries = 1; ; tries++) {
    const port = (tries === 1 && preferred) || randomInt(...QUIET_PORTS);
    const server = createServer().listen(port, LOOPBACK);
    try {
      await once(server, 'listening');
      await once(server.close(), 'close');
      return port;
    } catch (error) {
      if (tries === MOST_TRIES) throw error;
    }
  }
}

/**
 * Runs `work` with a free port that no other Quayside picks meanwhile, for a server that takes a while to bind it. The
 * UDP port of the same number is the lock: it holds across the machine, and ends with the process.
 */
export async function withFreePort<T>(preferred: number, work: (port: number) => Promise<T>): Promise<T> {
  const port = preferred || (await freePort());
  const lock = createSocket('udp4').bind(port, LOOPBACK);
  try {
    const isLocked = await once(lock, 'listening').then(
      () => true,
      (error: unknown) => {
        if (!['EADDRINUSE', 'EACCES'].includes((error as NodeJS.ErrnoException).code ?? '')) throw error;
      },
    );
    return await (isLocked && (await freePort(port)) === port ? work(port) : withFreePort(0, work));
  } finally {
    lock.close();
  }
}

export async function isListening(port: number): Promise<boolean> {
  const socket = connect(port, LOOPBACK);
  try {
    await once(socket, 'connect');
    return true;
  } catch {
    return false;
  } finally {
    socket.destroy();
  }
}
