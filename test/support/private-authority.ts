import { execFileSync } from 'node:child_process';
import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, type AddressInfo, type Socket } from 'node:net';
import { join } from 'node:path';
import { createServer } from 'node:tls';
import { LOOPBACK } from '../../worker/local/ports.js';
import { ELSEWHERE } from './proxies.js';
import { scratchFolder } from './scratch.js';

export interface TlsFront {
  /** `host:port`. */
  address: string;
  connections: number;
  stop(): void;
}

/** A company's own certificate authority, and a server certificate that it signed for both loopback addresses. */
export class PrivateAuthority {
  private readonly folder = scratchFolder('certificates');
  /** The authority's certificate. */
  readonly file = this.pathOf('ca.pem');

  constructor() {
    this.certify('ca');
    this.certify('server', `subjectAltName=IP:${LOOPBACK},IP:${ELSEWHERE},DNS:temporal.test`);
  }

  pathOf(name: string): string {
    return join(this.folder, name);
  }

  /** Writes `<name>.pem` and `<name>.key`. Without `extension` it is an authority. */
  certify(name: string, extension?: string): void {
    const key = ['-newkey', 'ec', '-pkeyopt', 'ec_paramgen_curve:P-256', '-nodes', '-keyout', `${name}.key`];
    const signed = ['-CA', 'ca.pem', '-CAkey', 'ca.key', '-addext', 'basicConstraints=CA:FALSE', '-addext'];
    const args = ['req', '-x509', ...key, '-subj', `/CN=${name}`, '-out', `${name}.pem`];
    execFileSync('openssl', [...args, ...(extension ? [...signed, extension] : [])], {
      cwd: this.folder,
      stdio: 'pipe',
    });
  }

  /** Speaks TLS at the second loopback address, for the plain server at `port`. */
  async front(port: number | string, protocol = 'http/1.1'): Promise<TlsFront> {
    const [cert, key] = ['server.pem', 'server.key'].map((name) => readFileSync(this.pathOf(name)));
    const sockets = new Set<Socket>();
    const server = createServer({ cert, key, ALPNProtocols: [protocol], noDelay: true }, (near) => {
      const far = connect({ host: LOOPBACK, port: Number(port), noDelay: true }).on('error', () => near.destroy());
      near.on('error', () => {}).on('close', () => far.destroy());
      near.pipe(far).pipe(near);
    }).on('connection', (socket: Socket) => (front.connections = sockets.add(socket).size));
    await once(server.listen(0, ELSEWHERE), 'listening');
    const front: TlsFront = {
      address: `${ELSEWHERE}:${(server.address() as AddressInfo).port}`,
      connections: 0,
      stop() {
        server.close();
        for (const socket of sockets) socket.destroy();
      },
    };
    return front;
  }
}
