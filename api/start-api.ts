import type { FastifyReply } from 'fastify';
import type { Services } from '../adapters/services.js';
import { createApp } from './create-app.js';
import { listen } from './listen.js';
import { tuneRuntime } from './tune-runtime.js';

/** Long enough for a write that the store does not answer to be refused. */
const STOP_GRACE_MS = 21_000;

export interface RunningApi {
  url: string;
  /** Answers the requests in flight, then closes. */
  stop(): Promise<void>;
}

export async function startApi(services: Services): Promise<RunningApi> {
  tuneRuntime(services.temporal);
  const longRequests = new Set<AbortController>();
  const signalFor = (reply: FastifyReply): AbortSignal => {
    const request = new AbortController();
    longRequests.add(request);
    reply.raw.once('close', () => longRequests.delete(request) && request.abort());
    return request.signal;
  };
  const app = await createApp({ ...services, signalFor });
  const url = await listen(app, services.settings.listen, 'QUAYSIDE_LISTEN');
  return {
    url,
    async stop() {
      for (const request of longRequests) request.abort();
      // A connection that was busy when the server closed would otherwise be kept alive.
      const idle = setInterval(() => app.server.closeIdleConnections(), 50);
      const all = setTimeout(() => app.server.closeAllConnections(), STOP_GRACE_MS);
      await app.close();
      clearInterval(idle);
      clearTimeout(all);
    },
  };
}
