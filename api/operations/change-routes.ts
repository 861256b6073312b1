import { Readable } from 'node:stream';
import { z } from 'zod';
import { RESULT_KINDS } from '../../domain/layout.js';
import { parseTime } from '../../jobs/history/parse-time.js';
import { pageOf, pageOfVersion } from '../../jobs/past/change-pages.js';
import { changesSchema, diffSchema } from '../../jobs/past/change-reports.js';
import { DiffCache } from '../../jobs/past/diff-cache.js';
import { requestDiff } from '../../jobs/past/diff-request.js';
import { asAttachment } from '../attachment.js';
import type { Routes } from '../routes.js';
import { feed, limit, tags } from './history-routes.js';

const page = {
  kind: z.enum(RESULT_KINDS).optional().describe('Only this kind gets entries. By default all do.'),
  offset: z.coerce.number().int().min(0).default(0).describe('With `search`, only the entries that match count.'),
  limit: limit(50),
  search: z.string().max(1_000).optional().describe('Only the entries with this text in a value, in any letter case.'),
};

const versions = {
  feed,
  from: z.string().optional().describe('The version that was current at this time. By default, what is loaded.'),
  to: z.string().optional().describe('The same. By default the held version, or else the newest.'),
};

export const changeRoutes: Routes = (app, context) => {
  const diffs = new DiffCache(context);
  app.addHook('onClose', () => diffs.close());

  app.get(
    '/v1/history/changes',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "Page through a version's result files, or search them",
        querystring: z.strictObject({ feed, at: z.string().describe("The version's own time."), ...page }),
        response: { 200: changesSchema },
      },
    },
    async ({ query }, reply) => {
      const choice = { ...query, signal: context.signalFor(reply) };
      const json = await pageOfVersion(context, query.feed, parseTime(query.at), choice);
      // Fastify sends a string with a JSON content type unchanged.
      return reply.type('application/json').send(json as never);
    },
  );

  app.get(
    '/v1/history/diff',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'Page through the changes between two versions, or search them',
        querystring: z.strictObject({ ...versions, ...page }),
        response: { 200: diffSchema },
      },
    },
    async ({ query }, reply) => {
      const signal = context.signalFor(reply);
      const request = await requestDiff(context, query.feed, query);
      const diff = await diffs.open(request, signal);
      const facts = { ...request.facts, notes: [...request.facts.notes, ...diff.notes] };
      const json = await pageOf(diff.files, { ...query, signal }, facts).finally(() => diff.release());
      return reply.type('application/json').send(json as never);
    },
  );

  app.get(
    '/v1/history/diff/content',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'Download all the changes between two versions',
        querystring: z.strictObject(versions),
        response: { 200: z.unknown().describe('An object with the arrays `created`, `updated` and `deleted`.') },
      },
    },
    async ({ query }, reply) => {
      const signal = context.signalFor(reply);
      const request = await requestDiff(context, query.feed, query);
      const diff = await diffs.open(request, signal);
      const body = Readable.from(diff.whole(), { objectMode: false }).once('close', () => void diff.release());
      const { from, to } = request.facts;
      const name = `${query.feed}_${from ?? 'nothing'}_to_${to}.json`.replace(/[/:]/g, '-');
      return reply.type('application/json').headers(asAttachment(name)).send(body);
    },
  );
};
