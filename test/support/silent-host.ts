import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Socket } from 'node:net';
import { LOOPBACK } from '../../worker/local/ports.js';

export interface SilentHost {
  port: number;
  /** How many connections it holds without a word. */
  held(): number;
  /** Cuts those, and passes each new one on to this port. */
  recover(port: number): void;
  stop(): Promise<void>;
}

/** Takes connections and never answers, whatever the protocol. */
export async function startSilentHost(): Promise<SilentHost> {
  const sockets = new Set<Socket>();
  let onward: number | undefined;
  const server = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.on('error', () => {}).on('close', () => sockets.delete(socket)));
    if (onward === undefined) return void socket.resume();
    const upstream = connect({ host: LOOPBACK, port: onward, noDelay: true }).on('error', () => socket.destroy());
    socket
      .on('close', () => upstream.destroy())
      .pipe(upstream)
      .pipe(socket);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const cut = (): void => sockets.forEach((socket) => socket.destroy());
  return {
    port: (server.address() as AddressInfo).port,
    held: () => sockets.size,
    recover(port) {
      onward = port;
      cut();
    },
    async stop() {
      cut();
      await new Promise((resolve) => server.close(resolve));
    },
  };
}
