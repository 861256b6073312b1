import { z } from 'zod';
import { RESULT_KINDS } from '../../domain/layout.js';
import { parseTime } from '../../jobs/history/parse-time.js';
import { pageOfVersion } from '../../jobs/past/change-pages.js';
import { changesSchema } from '../../jobs/past/change-reports.js';
import type { Routes } from '../routes.js';
import { feed, limit, tags } from './history-routes.js';

const page = {
  kind: z.enum(RESULT_KINDS).optional().describe('Only this kind gets entries. By default all do.'),
  offset: z.coerce.number().int().min(0).default(0).describe('With `search`, only the entries that match count.'),
  limit: limit(50),
  search: z.string().max(1_000).optional().describe('Only the entries with this text in a value, in any letter case.'),
};

export const changeRoutes: Routes = (app, context) => {
  const { store, vault } = context;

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
      const services = { store: store.with({ signal: context.signalFor(reply) }), vault };
      const json = await pageOfVersion(services, query.feed, parseTime(query.at), query);
      // Fastify sends a string with a JSON content type unchanged.
      return reply.type('application/json').send(json as never);
    },
  );
};
