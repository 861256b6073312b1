import { z } from 'zod';
import { parseTime } from '../../jobs/history/parse-time.js';
import { previewChanges } from '../../jobs/past/change-pages.js';
import { changesSchema } from '../../jobs/past/change-reports.js';
import type { Routes } from '../routes.js';
import { feed, limit, tags } from './history-routes.js';

export const changeRoutes: Routes = (app, { store }) => {
  app.get(
    '/v1/history/changes',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "The first entries of a version's result files",
        querystring: z.strictObject({ feed, at: z.string().describe("The version's own time."), limit: limit(50) }),
        response: { 200: changesSchema },
      },
    },
    async ({ query }, reply) => {
      const json = await previewChanges(store, query.feed, parseTime(query.at), query.limit);
      // Fastify sends a string with a JSON content type unchanged.
      return reply.type('application/json').send(json as never);
    },
  );
};
