import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { fileURLToPath } from 'node:url';
import { LOOPBACK } from '../../worker/local/ports.js';
import { startServerProcess } from './sftp-server.js';

/** Per direction and connection, as a TCP window would. */
const MAX_HELD_BYTES = 64 * 1024 * 1024;

export interface DelayProxyOptions {
  /** The loopback port to forward to. */
  port: number;
  roundTripMs: number;
  /** For a server that names further ports in its replies, as FTP does. */
  front?: Front;
  /** Keeps its work off this process's event loop, as a benchmark needs. */
  ownProcess?: boolean;
}

/** Another loopback address, where a proxy listens on the same ports as its server. */
export interface Front {
  host: string;
  ports: number[];
}

export interface DelayProxy {
  port: number;
  stop: () => Promise<void>;
}

/**
 * Forwards TCP on loopback, holding each byte for half the round trip in each direction. A new connection first waits
 * for the round trip of its handshake.
 */
export async function startDelayProxy({ ownProcess, ...options }: DelayProxyOptions): Promise<DelayProxy> {
  if (ownProcess) {
    const args = [fileURLToPath(import.meta.url), JSON.stringify(options)];
    const { log, stop } = await startServerProcess([process.execPath, ...args], /port \d+\n/);
    return { port: Number(/port (\d+)/.exec(log())![1]), stop };
  }
  const { port, front, roundTripMs } = options;
  return startRelay(port, front, (near, far) => {
    const connectedMs = performance.now() + roundTripMs;
    forward(near, far, roundTripMs / 2, connectedMs);
    // The server learns of the connection only from the last packet of the handshake.
    forward(far, near, roundTripMs / 2, connectedMs + roundTripMs / 2);
  });
}

/** Opens a connection to the server for each one that it accepts, and leaves the bytes to `join`. */
export async function startRelay(
  port: number,
  front: Front | undefined,
  join: (near: Socket, far: Socket, port: number) => void,
): Promise<DelayProxy> {
  const sockets = new Set<Socket>();
  const servers = [port, ...(front?.ports ?? [])].map((target) =>
    createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
      const far = connect({ port: target, host: LOOPBACK, noDelay: true, allowHalfOpen: true });
      for (const socket of [near, far]) sockets.add(socket.on('close', () => sockets.delete(socket)));
      join(near, far, target);
    }).listen(front ? target : 0, front?.host ?? LOOPBACK),
  );
  await Promise.all(servers.map((server) => once(server, 'listening')));
  return {
    port: (servers[0]!.address() as AddressInfo).port,
    async stop() {
      for (const socket of sockets) socket.destroy();
      await Promise.all(servers.map((server) => new Promise((resolve) => server.close(resolve))));
    },
  };
}

function forward(from: Socket, to: Socket, delayMs: number, notBeforeMs: number): void {
  const held: { due: number; data: Buffer | 'end' | 'reset' }[] = [];
  let heldBytes = 0;
  const throttle = (): Socket => (heldBytes + to.writableLength > MAX_HELD_BYTES ? from.pause() : from.resume());
  const release = (): void => {
    const now = performance.now();
    to.cork();
    while (held[0] && held[0].due <= now + 0.5) {
      const { data } = held.shift()!;
      if (data === 'end') to.end();
      else if (data === 'reset') to.destroy();
      else {
        heldBytes -= data.length;
        if (to.writable) to.write(data);
      }
    }
    to.uncork();
    throttle();
    if (held[0]) setTimeout(release, Math.round(held[0].due - now));
  };
  const hold = (data: Buffer | 'end' | 'reset'): void => {
    const now = performance.now();
    const due = Math.max(now, notBeforeMs) + delayMs;
    if (held.push({ due, data }) === 1) setTimeout(release, Math.round(due - now));
  };
  from.on('data', (data) => {
    heldBytes += data.length;
    hold(data);
    throttle();
  });
  from.on('end', () => hold('end')).on('error', () => hold('reset'));
  to.on('drain', throttle);
}

if (process.argv[1] === fileURLToPath(import.meta.url)) {
  const proxy = await startDelayProxy(JSON.parse(process.argv[2]!) as DelayProxyOptions);
  console.log(`port ${proxy.port}`);
}
