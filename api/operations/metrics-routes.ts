import { timingSafeEqual } from 'node:crypto';
import type { ServerResponse } from 'node:http';
import type { FastifyRequest } from 'fastify';
import { collectDefaultMetrics, Counter, Gauge, Registry } from 'prom-client';
import { z } from 'zod';
import { failureOf } from '../../domain/failures.js';
import { lastLoadOf } from '../../domain/outcome.js';
import { hideSecret } from '../../domain/redaction.js';
import type { Status } from '../../jobs/status/schema.js';
import { identifier, idInHeader, requireRole } from '../access.js';
import type { App, Routes } from '../routes.js';
import { currentStatus } from './current-status.js';

const schema = {
  tags: ['Status'],
  summary: "Metrics in Prometheus's text format",
  description: 'QUAYSIDE_METRICS_TOKEN opens this route too, and no other.',
  response: { 200: z.string() },
};

export const metricsRoutes: Routes = (app, services) => {
  const ofProcess = processMetrics(app);
  const identify = identifier(services);
  const { QUAYSIDE_METRICS_TOKEN: token } = services.settings.env;
  hideSecret(token);
  const isScraper = ({ headers: { authorization = '' } }: FastifyRequest) =>
    token !== undefined && timingSafeEqual(digestOf(authorization), digestOf(token));

  app.get('/metrics', { config: { needs: 'its own check' }, schema }, async (request, reply) => {
    if (!isScraper(request)) requireRole(await identify(request), 'read');
    const status = await currentStatus(services, true).catch((error: unknown) => {
      services.log.warn(`Cannot read the status for the metrics: ${failureOf(error).message}`);
      return undefined;
    });
    return reply.type(ofProcess.contentType).send(await Registry.merge([statusMetrics(status), ofProcess]).metrics());
  });
};

const seconds = (time: string | undefined) => (time === undefined ? undefined : Date.parse(time) / 1000);
const secondsBetween = (from: string, to: string) => Math.max(0, Date.parse(to) - Date.parse(from)) / 1000;

/** Built for each scrape, so that removed items leave no series. `status` is undefined if it could not be read. */
function statusMetrics(status: Status | undefined): Registry {
  const registry = new Registry();
  const family =
    <Item>(prefix: string, items: Item[], labelsOf: (item: Item) => Record<string, string>) =>
    (suffix: string, help: string, valueOf: (item: Item) => number | boolean | undefined): void => {
      if (!items[0]) return;
      const labelNames = Object.keys(labelsOf(items[0]));
      const options = { name: `quayside_${prefix}${suffix}`, help, labelNames, registers: [registry] };
      const metric = suffix.endsWith('_total') ? new Counter(options) : new Gauge(options);
      for (const item of items) {
        const value = valueOf(item);
        if (value !== undefined) metric.inc(labelsOf(item), Number(value));
      }
    };

  const overall = family('', [{}], () => ({}));
  overall('status_up', 'Whether the status could be read from the bucket.', () => status !== undefined);
  if (!status) return registry;
  const { at, problems, sources, feeds, firehoses } = status;
  overall('temporal_up', 'Whether Temporal answers.', () => problems.every(({ kind }) => kind !== 'temporal_down'));
  overall('problems', 'How many problems there are.', () => problems.length);
  const problem = family('', problems, ({ kind, about, subject }) => ({ kind, about, subject }));
  problem('problem', 'A series for each problem.', () => 1);

  const source = family('source_', sources, ({ name }) => ({ source: name }));
  source('running', 'Whether a pull is running.', ({ running }) => running !== undefined);
  source('paused', 'Whether its schedule is paused.', ({ schedule }) => schedule && schedule.state === 'paused');
  source(
    'last_run_seconds',
    'How long it took.',
    ({ last_run: run }) => run && secondsBetween(run.started, run.finished),
  );
  source('last_run_bytes', 'What the last run fetched.', ({ last_run: run }) => run?.bytes);
  source('last_success_timestamp_seconds', 'When a run last succeeded.', (one) => seconds(one.last_success));
  source('last_version_timestamp_seconds', 'When a new file last came.', (one) => seconds(one.last_version));

  const feed = family('feed_', feeds, ({ name }) => ({ feed: name }));
  feed('records', 'Records as last loaded.', ({ loaded }) => loaded?.records);
  feed('pending_versions', 'Versions still to be loaded.', ({ pending }) => pending);
  for (const count of ['created', 'updated', 'deleted', 'errors'] as const)
    feed(`last_${count}`, `The count of ${count} in the last version.`, (one) => lastLoadOf(one)?.[count]);

  const firehose = family('firehose_', firehoses, ({ id, name = '' }) => ({ firehose: id, name }));
  firehose('window_messages', 'Messages in the open window.', ({ window }) => window.messages);
  firehose('backlog_files', 'Files that are due and not delivered.', ({ backlog }) => backlog.files);
  firehose('backlog_bytes', 'Bytes that are due and not delivered.', ({ backlog }) => backlog.bytes);
  firehose('lag_seconds', 'How long the backlog has been due.', ({ backlog }) =>
    secondsBetween(backlog.oldest ?? at, at),
  );
  firehose('set_aside_files', 'Files that the partner refused.', (one) => one.set_aside_count);
  firehose('unconfirmed_files', 'Files that may not have arrived.', (one) => one.unconfirmed_count);
  for (const unit of ['files', 'rows', 'bytes'] as const)
    firehose(`delivered_${unit}_total`, `The ${unit} delivered since it was created.`, ({ totals }) => totals[unit]);
  return registry;
}

const digestOf = (token: string): Buffer => Buffer.from(idInHeader(token));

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
