import { executionAsyncResource } from 'node:async_hooks';
import { setFlagsFromString } from 'node:v8';
import type { Client, Connection } from '@temporalio/client';
import type { FastifyInstance, FastifyReply } from 'fastify';
import { failureOf, QuaysideError } from '../domain/failures.js';
import type { Services } from '../platform/services.js';
import type { Settings } from '../platform/settings.js';
import { createApp } from './create-app.js';

/** Long enough for a write to the bucket to time out, so that its request gets a reply. */
const STOP_GRACE_MS = 21_000;

export interface RunningApi {
  url: string;
  /** Answers the requests in flight, then closes. */
  stop(): Promise<void>;
}

const keptAlive: object[] = [];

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

/** Resolves to the URL. `variable` is the setting that the address came from. */
export function listen(app: FastifyInstance, { host, port }: Settings['listen'], variable: string): Promise<string> {
  return app.listen({ host, port, backlog: 4_096 }).catch((error: unknown) => {
    const cause = failureOf(error).message;
    throw new QuaysideError('BadConfiguration', `Cannot listen on ${host}:${port}: ${cause}. Set ${variable}.`);
  });
}

/** Avoids three slow paths in Node. This affects only speed. */
function tuneRuntime(temporal: Client): void {
  // V8 can mistake requests that wait for a write for long-lived objects, and then collects all requests the slow way.
  setFlagsFromString('--no-allocation-site-pretenuring');
  // When a full collection finds no tick alive, V8 forgets their shape, and each `nextTick` costs five times as much.
  process.nextTick(() => keptAlive.push(executionAsyncResource()));
  disableIdleAsyncHooks(temporal);
}

/**
 * Temporal's client carries deadlines in an AsyncLocalStorage. Before Node 24, its first use makes every later promise
 * in the process slower. This turns it off whenever no call needs it.
 */
function disableIdleAsyncHooks(temporal: Client): void {
  const storage = (temporal.connection as Connection).callContextStorage;
  const run = storage.run.bind(storage);
  let calls = 0;
  storage.run = (async (context: Parameters<typeof run>[0], call: () => Promise<unknown>) => {
    calls++;
    try {
      return await run(context, call);
    } finally {
      if (--calls === 0) storage.disable();
    }
  }) as typeof run;
}
