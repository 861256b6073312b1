import { z } from 'zod';
import { tokenRequestSchema, tokenSchema } from '../jobs/firehose/reports.js';
import { createToken, listTokens, revokeToken } from '../jobs/firehose/tokens.js';
import type { Routes } from './routes.js';

const tags = ['Tokens'];
const newTokenSchema = tokenSchema.extend({ token: z.string().describe('Shown this once.') });

export const tokenRoutes: Routes = (app, services) => {
  app.post(
    '/v1/tokens',
    {
      schema: {
        tags,
        summary: 'Make a token that can only send, to the named firehoses',
        body: tokenRequestSchema,
        response: { 201: newTokenSchema },
      },
    },
    async ({ body }, reply) => reply.code(201).send(await createToken(services, body)),
  );

  app.get(
    '/v1/tokens',
    { schema: { tags, summary: 'List the send-only tokens', response: { 200: z.array(tokenSchema) } } },
    () => listTokens(services.vault),
  );

  app.delete(
    '/v1/tokens/:id',
    { schema: { tags, summary: 'Revoke a token', params: z.object({ id: z.string() }), response: { 204: z.null() } } },
    async ({ params }, reply) => {
      await revokeToken(services.vault, params.id);
      return reply.code(204).send(null);
    },
  );
};
