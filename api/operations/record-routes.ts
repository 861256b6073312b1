import { z } from 'zod';
import { findRecordKey } from '../../jobs/past/record-key.js';
import { findRecordLife, lifeAsJson } from '../../jobs/past/record-life.js';
import { recordLifeSchema } from '../../jobs/past/record-reports.js';
import type { Routes } from '../routes.js';
import { feed, tags } from './history-routes.js';

export const recordRoutes: Routes = (app, services) => {
  app.get(
    '/v1/history/key',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "The fields by which a feed's records are searched",
        querystring: z.strictObject({ feed }),
        response: { 200: z.object({ key: z.array(z.string()) }) },
      },
    },
    async ({ query }) => ({ key: (await findRecordKey(services, query.feed)).names }),
  );

  app.get(
    '/v1/history/record',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "A record's life: each version that created, changed or deleted it",
        querystring: z.strictObject({
          feed,
          key: z
            .union([z.string(), z.array(z.string())])
            .optional()
            .describe("`field=value`, once for each field of the feed's key."),
          limit: z.coerce.number().int().min(1).optional().describe('Only the newest few changes.'),
        }),
        response: { 200: recordLifeSchema },
      },
    },
    async ({ query }, reply) => {
      const life = await findRecordLife(services, query.feed, [query.key ?? []].flat(), query.limit);
      return reply.type('application/json').send(lifeAsJson(life) as never);
    },
  );
};
