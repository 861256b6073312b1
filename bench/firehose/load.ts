import { connect } from 'node:net';
import { gzipSync } from 'node:zlib';

export interface Pace {
  connections: number;
  /** It ends at whichever comes first. */
  forMs?: number;
  requests?: number;
  /** The first part of `forMs`, which is left out of the rate. */
  warmUpMs?: number;
}

export interface Load extends Pace {
  url: string;
  token: string | undefined;
  body: string;
  gzip?: boolean;
}

interface Exchange {
  host: string;
  port: number;
  request: Buffer;
  isWhole: (reply: string) => boolean;
  /** What the reply to an accepted request starts with. */
  success: string;
}

/** Posts one body again and again. */
export function applyLoad({ url, token, body, gzip, ...pace }: Load) {
  const { hostname, port, pathname, search } = new URL(url);
  const bytes = gzip ? gzipSync(body) : Buffer.from(body);
  const head = [
    `POST ${pathname}${search} HTTP/1.1`,
    `host: ${hostname}`,
    `authorization: ${token}`,
    'content-type: application/json',
    `content-length: ${bytes.length}`,
    ...(gzip ? ['content-encoding: gzip'] : []),
  ];
  const request = Buffer.concat([Buffer.from(`${head.join('\r\n')}\r\n\r\n`), bytes]);
  const isWhole = (reply: string) => reply.endsWith('}');
  return repeatExchange({ host: hostname, port: Number(port), request, isWhole, success: 'HTTP/1.1 202' }, pace);
}

/**
 * Repeats one request on each connection, waiting for each reply, and resolves to how many were accepted, and how many
 * a second. It writes to bare sockets, since a client library would take more of the machine than the server does.
 */
export async function repeatExchange(
  { host, port, request, isWhole, success }: Exchange,
  { connections, forMs = Infinity, requests = Infinity, warmUpMs = 0 }: Pace,
) {
  const startedMs = performance.now();
  let [sent, answeredWarm] = [0, 0];

  const runOne = () =>
    new Promise<void>((resolve, reject) => {
      let reply = '';
      const socket = connect({ host, port, noDelay: true }, next);
      function next(): void {
        if (sent >= requests || performance.now() - startedMs >= forMs) return void socket.end(resolve);
        sent++;
        socket.write(request);
      }
      socket.on('error', reject).on('data', (bytes) => {
        if (!isWhole((reply += bytes.toString('latin1')))) return;
        if (!reply.startsWith(success)) return void socket.destroy(new Error(`Refused: ${reply}`));
        reply = '';
        if (performance.now() - startedMs >= warmUpMs) answeredWarm++;
        next();
      });
    });
  await Promise.all(Array.from({ length: connections }, runOne));
  return { accepted: sent, rate: (1000 * answeredWarm) / (performance.now() - startedMs - warmUpMs) };
}
