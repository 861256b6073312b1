import swagger from '@fastify/swagger';
import Fastify, { type FastifyInstance, type FastifyReply } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { VERSION } from '../adapters/package-version.js';
import type { Services } from '../adapters/services.js';
import { failureOf, QuaysideError } from '../domain/failures.js';
import { parseDocument } from '../domain/schemas/parse-document.js';
import { adminGuard } from './access.js';
import { configRoutes } from './config-routes.js';
import { errorHandler, errorSchema, HttpError } from './errors.js';
import { healthRoutes } from './operations/health-routes.js';
import { historyRoutes } from './operations/history-routes.js';
import { metricsRoutes } from './operations/metrics-routes.js';
import { pageRoutes } from './operations/page-routes.js';
import { sourceRoutes } from './operations/source-routes.js';
import { outboxRoutes } from './outbox-routes.js';
import type { ApiContext, Routes } from './routes.js';
import { tokenRoutes } from './token-routes.js';
import { tuneRuntime } from './tune-runtime.js';
import { webhookRoutes } from './webhook-routes.js';

/** Behind the administrator's token. */
const ADMIN_ROUTES: Routes[] = [configRoutes, outboxRoutes, tokenRoutes, sourceRoutes, historyRoutes];
/** Open to all, or with a guard of their own. */
const OTHER_ROUTES: Routes[] = [webhookRoutes, pageRoutes, healthRoutes, metricsRoutes];

const REQUEST_TIMEOUT_MS = 10 * 60_000;
const STOP_GRACE_MS = 25_000;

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
  const { host, port } = services.settings.listen;
  const url = await app.listen({ host, port, backlog: 4_096 }).catch((error: unknown) => {
    throw new QuaysideError(
      'BadConfiguration',
      `Cannot listen on ${host}:${port}: ${failureOf(error).message}. Set QUAYSIDE_LISTEN.`,
    );
  });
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

async function createApp(context: ApiContext): Promise<FastifyInstance> {
  const onError = errorHandler(context.log);
  const app = Fastify({ requestTimeout: REQUEST_TIMEOUT_MS, frameworkErrors: onError, return503OnClosing: false });
  app.setErrorHandler(onError);
  app.setNotFoundHandler(({ method }) => {
    throw new HttpError(404, `There is no ${method} route at this path. /openapi.json lists the routes.`);
  });
  readBodiesAsJson(app);
  await describeRoutes(app);
  for (const routes of [...ADMIN_ROUTES, ...OTHER_ROUTES]) {
    await app.register(async (scope) => {
      if (ADMIN_ROUTES.includes(routes)) scope.addHook('onRequest', adminGuard(context));
      await routes(scope, context);
    });
  }
  return app;
}

/** Whatever type they claim, since `curl -d` calls everything a form. */
function readBodiesAsJson(app: FastifyInstance): void {
  app.removeAllContentTypeParsers();
  app.addContentTypeParser('*', { parseAs: 'buffer' }, (_request, body, done) => {
    try {
      done(
        null,
        body.length === 0 ? undefined : JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(body as Buffer)),
      );
    } catch (error) {
      // The parser's own message quotes the body, and that may hold a password.
      const place = /at position \d+/.exec(String(error))?.[0];
      done(new HttpError(400, `The body is not valid JSON in UTF-8${place ? `, ${place}` : ''}.`));
    }
  });
  app.setSerializerCompiler(() => (reply) => JSON.stringify(reply));
  // A body reaches its handler as it was sent, without defaults, so that it can be stored and shown that way.
  app.setValidatorCompiler<z.ZodType>(({ schema, httpPart }) => (given: unknown) => {
    try {
      const parsed = parseDocument(schema, given);
      return { value: httpPart === 'body' ? given : parsed };
    } catch (error) {
      return { error: error as Error };
    }
  });
}

async function describeRoutes(app: FastifyInstance): Promise<void> {
  await app.register(swagger, {
    openapi: {
      openapi: '3.1.0',
      info: { title: 'Quayside', version: VERSION },
      components: { securitySchemes: { token: { type: 'http', scheme: 'bearer' } } },
      security: [{ token: [] }],
    },
    transform: ({ schema, ...route }) =>
      jsonSchemaTransform({
        ...route,
        schema: { ...schema, response: { ...(schema?.response as object), default: errorSchema } },
      }),
  });
  app.get('/openapi.json', { schema: { hide: true } }, () => app.swagger());
}
