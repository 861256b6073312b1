import { connect } from 'node:net';
import { gzipSync } from 'node:zlib';

export interface Load {
  url: string;
  token: string | undefined;
  body: string;
  gzip?: boolean;
  connections: number;
  /** It ends at whichever comes first. */
  forMs?: number;
  requests?: number;
  /** The first part of `forMs`, which is left out of the rate. */
  warmUpMs?: number;
}

/**
 * Repeats one request on each connection, waiting for each reply, and resolves to how many were accepted, and how many
 * a second. It writes to bare sockets, since an HTTP client would take more of the machine than the server does.
 */
export async function applyLoad({
  url,
  token,
  body,
  gzip,
  connections,
  forMs = Infinity,
  requests = Infinity,
  warmUpMs = 0,
}: Load) {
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
  const startedMs = performance.now();
  let [sent, answeredWarm] = [0, 0];

  const runOne = () =>
    new Promise<void>((resolve, reject) => {
      let reply = '';
      const socket = connect({ host: hostname, port: Number(port), noDelay: true }, next);
      function next(): void {
        if (sent >= requests || performance.now() - startedMs >= forMs) return void socket.end(resolve);
        sent++;
        socket.write(request);
      }
      socket.on('error', reject).on('data', (bytes) => {
        if (!(reply += bytes.toString('latin1')).endsWith('}')) return;
        if (!reply.startsWith('HTTP/1.1 202')) return void socket.destroy(new Error(`Refused: ${reply}`));
        reply = '';
        if (performance.now() - startedMs >= warmUpMs) answeredWarm++;
        next();
      });
    });
  await Promise.all(Array.from({ length: connections }, runOne));
  return { accepted: sent, rate: (1000 * answeredWarm) / (performance.now() - startedMs - warmUpMs) };
}
