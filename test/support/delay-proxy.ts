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
  /** Keeps its work off this process's event loop, as a benchmark needs. */
  ownProcess?: boolean;
}

export interface DelayProxy {
  port: number;
  stop: () => Promise<void>;
}

/** Forwards TCP on loopback, holding each byte for half the round trip in each direction. */
export async function startDelayProxy({ port, roundTripMs, ownProcess }: DelayProxyOptions): Promise<DelayProxy> {
  if (ownProcess) {
    const args = [fileURLToPath(import.meta.url), `${port}`, `${roundTripMs}`];
    const { log, stop } = await startServerProcess([process.execPath, ...args], /port \d+\n/);
    return { port: Number(/port (\d+)/.exec(log())![1]), stop };
  }
  const sockets = new Set<Socket>();
  const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
    const far = connect({ port, host: LOOPBACK, noDelay: true, allowHalfOpen: true });
    for (const socket of [near, far]) sockets.add(socket.on('close', () => sockets.delete(socket)));
    forward(near, far, roundTripMs / 2);
    forward(far, near, roundTripMs / 2);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  return {
    port: (server.address() as AddressInfo).port,
    async stop() {
      for (const socket of sockets) socket.destroy();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}

function forward(from: Socket, to: Socket, delayMs: number): void {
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
    if (held.push({ due: performance.now() + delayMs, data }) === 1) setTimeout(release, delayMs);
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
  const proxy = await startDelayProxy({ port: Number(process.argv[2]), roundTripMs: Number(process.argv[3]) });
  console.log(`port ${proxy.port}`);
}
