import { timingSafeEqual } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { collectDefaultMetrics, Counter, Registry } from 'prom-client';
import { z } from 'zod';
import { idOfToken } from '../../adapters/firehose/tokens.js';
import { failureOf } from '../../domain/failures.js';
import { hideSecret } from '../../domain/redaction.js';
import { adminGuard } from '../access.js';
import type { App, Routes } from '../routes.js';
import { currentStatus } from './current-status.js';
import { statusMetrics } from './status-metrics.js';

const schema = {
  tags: ['Status'],
  summary: "Metrics in Prometheus's text format",
  description: 'QUAYSIDE_METRICS_TOKEN opens this route too, and no other.',
  response: { 200: z.string() },
};

const digestOf = (token: string): Buffer => Buffer.from(idOfToken(token.replace(/^Bearer +/i, '')));

export const metricsRoutes: Routes = (app, services) => {
  const ofProcess = processMetrics(app);
  const requireAdmin = adminGuard(services);
  const { QUAYSIDE_METRICS_TOKEN: token } = services.settings.env;
  hideSecret(token);
  const isScraper = ({ headers: { authorization = '' } }: FastifyRequest) =>
    token !== undefined && timingSafeEqual(digestOf(authorization), digestOf(token));

  app.get('/metrics', { schema }, async (request, reply) => {
    if (!isScraper(request)) await requireAdmin(request);
    const status = await currentStatus(services, true).catch((error: unknown) => {
      services.log.warn(`The metrics lack the status: ${failureOf(error).message}`);
      return undefined;
    });
    return reply.type(ofProcess.contentType).send(await Registry.merge([statusMetrics(status), ofProcess]).metrics());
  });
};

function processMetrics({ server }: App): Registry {
  const registry = new Registry();
  collectDefaultMetrics({ register: registry, eventLoopMonitoringPrecision: 100 });
  // A plain map, since this runs for every message that is posted.
  const responses = new Map<number, number>();
  function count(this: ServerResponse): void {
    responses.set(this.statusCode, (responses.get(this.statusCode) ?? 0) + 1);
  }
  server.on('request', (_request, response) => response.on('finish', count));
  new Counter({
    name: 'quayside_http_responses_total',
    help: "This process's HTTP responses, by status.",
    labelNames: ['code'],
    registers: [registry],
    collect() {
      for (const [code, times] of responses) this.inc({ code }, times);
      responses.clear();
    },
  });
  return registry;
}
