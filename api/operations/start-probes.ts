import Fastify from 'fastify';
import type { ZodTypeProvider } from 'fastify-type-provider-zod';
import type { Services } from '../../platform/services.js';
import { parseListen } from '../../platform/settings.js';
import { errorHandler } from '../errors.js';
import { listen, type RunningApi } from '../start-api.js';
import { workerHealthRoutes } from './health-routes.js';
import { metricsRoutes } from './metrics-routes.js';

const VARIABLE = 'QUAYSIDE_WORKER_LISTEN';

/** Health and metrics for a worker that has no API beside it. */
export async function startProbes(services: Services, address: string): Promise<RunningApi> {
  const app = Fastify({ forceCloseConnections: true }).withTypeProvider<ZodTypeProvider>();
  app.setErrorHandler(errorHandler(services.log));
  app.setSerializerCompiler(() => (reply) => JSON.stringify(reply));
  const context = { ...services, signalFor: () => new AbortController().signal };
  for (const routes of [workerHealthRoutes, metricsRoutes]) await routes(app, context);
  const url = await listen(app, parseListen(address, VARIABLE), VARIABLE);
  return { url, stop: () => app.close() };
}
