import { once } from 'node:events';
import { connect, createServer, type IncomingHttpHeaders } from 'node:http2';
import type { AddressInfo } from 'node:net';
import { LOOPBACK } from '../../worker/local/ports.js';

const PERMISSION_DENIED = '7';

export interface TemporalProxy {
  address: string;
  /** By method, such as `RecordActivityTaskHeartbeat`. */
  calls: Record<string, number>;
  refused: number;
  stop(): void;
}

/** Stands before Temporal and counts the calls. Those whose path matches `refuses` are denied. */
export async function startTemporalProxy(
  address: string,
  { refuses }: { refuses?: RegExp } = {},
): Promise<TemporalProxy> {
  const dial = () => connect(`http://${address}`).on('error', () => {});
  let upstream = dial();
  const server = createServer().on('stream', (stream, headers) => {
    stream.on('error', () => {});
    const path = headers[':path'] ?? '';
    const method = path.slice(path.lastIndexOf('/') + 1);
    proxy.calls[method] = (proxy.calls[method] ?? 0) + 1;
    if (refuses?.test(path)) {
      proxy.refused++;
      return stream.respond(
        { 'content-type': 'application/grpc', 'grpc-status': PERMISSION_DENIED },
        { endStream: true },
      );
    }
    // Temporal retires a connection after five minutes.
    if (upstream.closed || upstream.destroyed) upstream = dial();
    const onward = upstream.request(headers).on('error', () => stream.destroy());
    let trailers: IncomingHttpHeaders = {};
    onward.on('trailers', (given: IncomingHttpHeaders) => (trailers = given));
    onward.on('response', (given) => {
      if (stream.closed) return;
      stream.respond(given, 'grpc-status' in given ? { endStream: true } : { waitForTrailers: true });
      if (!('grpc-status' in given)) onward.pipe(stream);
    });
    stream.on('wantTrailers', () => stream.sendTrailers(trailers));
    stream.on('close', () => onward.destroy()).pipe(onward);
  });
  await once(server.listen(0, LOOPBACK), 'listening');
  const proxy: TemporalProxy = {
    address: `${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    calls: {},
    refused: 0,
    stop() {
      upstream.destroy();
      server.close();
    },
  };
  return proxy;
}
