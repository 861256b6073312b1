import { once } from 'node:events';
import { connect, createServer, type AddressInfo, type Server, type Socket } from 'node:net';
import { LOOPBACK } from '../../worker/local/ports.js';

export interface LineFault {
  /** A cut resets every connection. After a stall, the open connections carry nothing more. */
  kind: 'cut' | 'stall';
  /** Seen from the client. */
  direction: 'up' | 'down';
  /** How many bytes still pass in that direction, on all connections together. */
  afterBytes: number;
}

/** Forwards TCP on loopback, and breaks the line at a chosen byte. It knows no protocol, so it serves every place. */
export class CutProxy {
  connections = 0;
  fired = 0;
  private fault: LineFault | undefined;
  private readonly servers: Server[] = [];
  private readonly sockets = new Set<Socket>();
  private readonly stalled = new WeakSet<Socket>();

  /**
   * Resolves to a port that leads to `port`. At another loopback address it is the same port, for a protocol in which the
   * server names its ports, as FTP does.
   */
  readonly relay = async (port: number, address = LOOPBACK): Promise<number> => {
    const server = createServer({ noDelay: true, allowHalfOpen: true }, (near) => {
      this.connections++;
      const far = connect({ port, host: LOOPBACK, noDelay: true, allowHalfOpen: true });
      this.forward(near, far, 'up');
      this.forward(far, near, 'down');
    });
    this.servers.push(server);
    await once(server.listen(address === LOOPBACK ? 0 : port, address), 'listening');
    return (server.address() as AddressInfo).port;
  };

  /** The fault fires once. */
  arm(fault: LineFault): void {
    this.fault = { ...fault };
  }

  async stop(): Promise<void> {
    for (const socket of this.sockets) socket.destroy();
    await Promise.all(this.servers.map((server) => new Promise((resolve) => server.close(resolve))));
  }

  private forward(from: Socket, to: Socket, direction: LineFault['direction']): void {
    this.sockets.add(from);
    from.on('close', () => this.sockets.delete(from)).on('error', () => to.destroy());
    from.on('end', () => {
      if (!this.stalled.has(from)) to.end();
      // Only the client can end a stall. The server then learns of it, and releases the files that it has open.
      else if (direction === 'up') for (const socket of [from, to]) socket.destroy();
    });
    to.on('drain', () => from.resume());
    from.on('data', (data) => {
      if (this.stalled.has(from)) return;
      const fault = this.fault?.direction === direction ? this.fault : undefined;
      if (!to.write(data.subarray(0, fault?.afterBytes))) from.pause();
      if (fault && (fault.afterBytes -= data.length) < 0) this.fire(fault);
    });
  }

  private fire({ kind }: LineFault): void {
    this.fault = undefined;
    this.fired++;
    for (const socket of this.sockets) {
      if (kind === 'cut') socket.destroy();
      else this.stalled.add(socket.resume());
    }
  }
}
