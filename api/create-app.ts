import swagger from '@fastify/swagger';
import Fastify, { type FastifyInstance, type FastifyRequest } from 'fastify';
import { jsonSchemaTransform } from 'fastify-type-provider-zod';
import type { z } from 'zod';
import { parseDocument } from '../platform/schemas/parse-document.js';
import { VERSION } from '../platform/settings.js';
import { guardRoutes } from './access.js';
import { configRoutes } from './config-routes.js';
import { errorHandler, errorSchema, HttpError } from './errors.js';
import { changeRoutes } from './operations/change-routes.js';
import { eventRoutes } from './operations/event-routes.js';
import { healthRoutes } from './operations/health-routes.js';
import { historyRoutes } from './operations/history-routes.js';
import { metricsRoutes } from './operations/metrics-routes.js';
import { pageRoutes } from './operations/page-routes.js';
import { recordRoutes } from './operations/record-routes.js';
import { sourceRoutes } from './operations/source-routes.js';
import { outboxRoutes } from './outbox-routes.js';
import { BodyReader } from './read-body.js';
import type { ApiContext, Routes } from './routes.js';
import { tokenRoutes } from './token-routes.js';
import { webhookRoutes } from './webhook-routes.js';

const ROUTES: Routes[] = [
  configRoutes,
  outboxRoutes,
  tokenRoutes,
  sourceRoutes,
  historyRoutes,
  changeRoutes,
  recordRoutes,
  eventRoutes,
  webhookRoutes,
  pageRoutes,
  healthRoutes,
  metricsRoutes,
];

const REQUEST_TIMEOUT_MS = 10 * 60_000;
const DOCUMENT_LIMIT = { bytes: 1 << 20, advice: 'Only /v1/webhook takes more.' };

/** Every route, with its guard, its checks and its place in the OpenAPI document. */
export async function createApp(context: ApiContext): Promise<FastifyInstance> {
  const onError = errorHandler(context.log);
  const app = Fastify({ requestTimeout: REQUEST_TIMEOUT_MS, frameworkErrors: onError, return503OnClosing: false });
  app.setErrorHandler(onError);
  app.setNotFoundHandler(({ method }) => {
    throw new HttpError(404, `There is no ${method} route at this path. /openapi.json lists the routes.`);
  });
  readBodiesAsJson(app);
  refuseUnknownOptions(app);
  guardRoutes(app, context);
  await describeRoutes(app);
  for (const routes of ROUTES) await app.register(async (scope) => routes(scope, context));
  return app;
}

/** Ignores Content-Type, because `curl -d` labels every body as a form. */
function readBodiesAsJson(app: FastifyInstance): void {
  app.removeAllContentTypeParsers();
  const memory = { heldBytes: 0 };
  app.addContentTypeParser('*', async ({ raw }: FastifyRequest) => {
    const reader = new BodyReader(memory, DOCUMENT_LIMIT);
    try {
      return parseJson(await reader.read(raw));
    } finally {
      reader.release();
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

/** An option in the wrong place, such as `?dry_run=true`, must not be passed over while the real change is made. */
function refuseUnknownOptions(app: FastifyInstance): void {
  app.addHook('onRoute', (route) => {
    if (route.method === 'GET' || route.method === 'HEAD' || route.schema?.querystring) return;
    route.preValidation = async ({ query }) => {
      if (Object.keys(query as object).length > 0)
        throw new HttpError(
          400,
          'This route takes no options in its URL. Give them in the JSON body. Nothing was changed.',
        );
    };
  });
}

function parseJson(body: Buffer): unknown {
  try {
    return body.length === 0 ? undefined : JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(body));
  } catch (error) {
    // The parser's own message quotes the body, and that may hold a password.
    const position = /at position \d+/.exec(String(error))?.[0];
    throw new HttpError(400, `The body is not valid JSON in UTF-8${position ? `, ${position}` : ''}.`);
  }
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
  app.get('/openapi.json', { config: { needs: 'nothing' }, schema: { hide: true } }, () => app.swagger());
}
