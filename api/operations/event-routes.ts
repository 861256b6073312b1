import { z } from 'zod';
import { EVENT_TYPES } from '../../domain/events.js';
import { eventQuerySchema, findEvents } from '../../jobs/events/read-events.js';
import type { Routes } from '../routes.js';

const eventSchema = z.object({
  id: z.string().describe('Ids sort as text, in the order of the log.'),
  type: z.enum(EVENT_TYPES),
  time: z.iso.datetime(),
  subject: z.string(),
  by: z.string().describe('`schedule`, `admin`, `token:<name or id>` or `user:<login name>`.'),
});

const pageSchema = z.object({
  events: z.array(eventSchema.describe('Each type adds its own names, `counts` and `keys`.')).describe('Oldest first.'),
  more: z.boolean().describe('Whether the log goes on in the direction of the reading.'),
  before: z.string().describe('Pass it to read older events.'),
  after: z.string().describe('Pass it to read newer events.'),
});

export const eventRoutes: Routes = (app, { store }) => {
  app.get(
    '/v1/events',
    {
      config: { needs: 'read' },
      schema: {
        tags: ['Events'],
        summary: 'The newest events, or those after a time or an id',
        querystring: eventQuerySchema,
        response: { 200: pageSchema },
      },
    },
    ({ query }) => findEvents(store, query),
  );
};
