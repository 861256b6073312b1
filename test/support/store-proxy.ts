import { once } from 'node:events';
import { Agent, createServer, request, type IncomingMessage, type ServerResponse } from 'node:http';
import type { AddressInfo } from 'node:net';
import { pipeline } from 'node:stream';
import { LOOPBACK } from '../../worker/local/ports.js';

export interface StoreProxy {
  endpoint: string;
  /** Sees each request first. By default it calls `forward`, with a body only if it has read the request's own. */
  handle: (incoming: IncomingMessage, reply: ServerResponse, forward: (body?: Buffer) => void) => unknown;
  stop(): void;
}

/** Stands before a store, for a test to count its requests, or to answer as another store would. */
export async function startStoreProxy(endpoint: string | (() => string)): Promise<StoreProxy> {
  const agent = new Agent({ keepAlive: true, timeout: 15_000 });
  const server = createServer((incoming, reply) => {
    const { method, url: path, headers } = incoming;
    proxy.handle(incoming, reply, (body) => {
      const target = typeof endpoint === 'string' ? endpoint : endpoint();
      const onward = request(target, { method, path, headers, agent }, (answer) =>
        pipeline(answer, reply.writeHead(answer.statusCode ?? 502, answer.headers), () => {}),
      ).on('error', () => reply.destroy());
      reply.on('close', () => reply.writableFinished || onward.destroy());
      if (body) onward.end(body);
      else incoming.pipe(onward);
    });
  });
  server.keepAliveTimeout = 60_000;
  await once(server.listen(0, LOOPBACK), 'listening');
  const proxy: StoreProxy = {
    endpoint: `http://${LOOPBACK}:${(server.address() as AddressInfo).port}`,
    handle: (_incoming, _reply, forward) => forward(),
    stop() {
      server.close().closeAllConnections();
      agent.destroy();
    },
  };
  return proxy;
}

export function refuse(reply: ServerResponse, status: number, code: string, message: string): void {
  reply.req.resume();
  reply
    .writeHead(status, { 'content-type': 'application/xml' })
    .end(`<Error><Code>${code}</Code><Message>${message}</Message></Error>`);
}
