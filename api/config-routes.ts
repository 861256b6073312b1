import { z } from 'zod';
import { createFirehose, deleteFirehose, updateFirehose } from '../jobs/firehose/configure.js';
import { listFirehoses, readFirehose, type Firehose } from '../jobs/firehose/firehoses.js';
import { firehoseSchema, type FirehoseDocument } from '../jobs/firehose/schema.js';
import { masked } from '../platform/schemas/secrets.js';
import { actingFor } from './access.js';
import type { Routes } from './routes.js';

export const idParams = z.object({ id: z.string().describe("The firehose's id.") });

const tags = ['Configuration'];
const shownSchema = z
  .looseObject({ id: z.string() })
  .describe('The document as it was sent, with "*" for each secret.');
/** The validator passes a body on as it was sent, though its type is that of the parsed one. */
const asSent = (body: object) => body as FirehoseDocument;
const shown = ({ id, document }: Firehose) => ({ id, ...masked(firehoseSchema, document) });

export const configRoutes: Routes = (app, services) => {
  const { vault } = services;

  app.post(
    '/v1/configs',
    { schema: { tags, summary: 'Create a firehose', body: firehoseSchema, response: { 201: shownSchema } } },
    async ({ body }, reply) =>
      reply.code(201).send(shown(await createFirehose(actingFor(reply, services), asSent(body)))),
  );

  app.get(
    '/v1/configs',
    { schema: { tags, summary: 'List the firehoses', response: { 200: z.array(shownSchema) } } },
    async () => (await listFirehoses(vault)).filter(({ deletedMs }) => !deletedMs).map(shown),
  );

  app.get(
    '/v1/configs/:id',
    { schema: { tags, summary: 'Show a firehose', params: idParams, response: { 200: shownSchema } } },
    async ({ params }) => shown(await readFirehose(vault, params.id)),
  );

  app.put(
    '/v1/configs/:id',
    {
      schema: {
        tags,
        summary: 'Replace the configuration, and resume a parked firehose',
        description: '"*" keeps a stored secret, unless the server that it is sent to has changed.',
        params: idParams,
        body: firehoseSchema,
        response: { 200: shownSchema },
      },
    },
    async ({ params, body }, reply) => shown(await updateFirehose(actingFor(reply, services), params.id, asSent(body))),
  );

  app.delete(
    '/v1/configs/:id',
    {
      schema: {
        tags,
        summary: 'Stop intake, and deliver what was accepted',
        params: idParams,
        querystring: z.strictObject({
          discard: z
            .enum(['true', 'false'])
            .optional()
            .describe(
              'For a firehose whose configuration cannot be read: discard the messages that it has not delivered.',
            ),
        }),
        response: { 204: z.null() },
      },
    },
    async ({ params, query }, reply) => {
      await deleteFirehose(actingFor(reply, services), params.id, { discard: query.discard === 'true' });
      return reply.code(204).send(null);
    },
  );
};
