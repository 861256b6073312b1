import { connect } from 'node:net';

export interface Load {
  url: string;
  token: string | undefined;
  body: string;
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
  connections,
  forMs = Infinity,
  requests = Infinity,
  warmUpMs = 0,
}: Load) {
  const { hostname, port, pathname, search } = new URL(url);
  const head = `POST ${pathname}${search} HTTP/1.1\r\nhost: ${hostname}\r\nauthorization: ${token}\r\n`;
  const request = Buffer.from(
    `${head}content-type: application/json\r\ncontent-length: ${Buffer.byteLength(body)}\r\n\r\n${body}`,
  );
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
