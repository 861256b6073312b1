import { z } from 'zod';
import { ROLES } from '../domain/roles.js';
import { createToken, listTokens, revokeToken, tokenRequestSchema, tokenSchema } from '../jobs/firehose/tokens.js';
import { actingFor, callerOf } from './access.js';
import type { Routes } from './routes.js';

const tags = ['Tokens'];
const newTokenSchema = tokenSchema.extend({ token: z.string().describe('Shown this once.') });

export const tokenRoutes: Routes = (app, services) => {
  app.post(
    '/v1/tokens',
    {
      schema: {
        tags,
        summary: 'Make a token that can read, operate, or send to the named firehoses',
        body: tokenRequestSchema,
        response: { 201: newTokenSchema },
      },
    },
    async ({ body }, reply) => reply.code(201).send(await createToken(actingFor(reply, services), body)),
  );

  app.get('/v1/tokens', { schema: { tags, summary: 'List the tokens', response: { 200: z.array(tokenSchema) } } }, () =>
    listTokens(services.vault),
  );

  app.get(
    '/v1/whoami',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "The name and the role of the request's token",
        response: { 200: z.object({ name: z.string().optional(), role: z.enum(ROLES) }) },
      },
    },
    (request) => ({ name: callerOf(request).name, role: callerOf(request).role }),
  );

  app.delete(
    '/v1/tokens/:id',
    { schema: { tags, summary: 'Revoke a token', params: z.object({ id: z.string() }), response: { 204: z.null() } } },
    async ({ params }, reply) => {
      await revokeToken(actingFor(reply, services).vault, params.id);
      return reply.code(204).send(null);
    },
  );
};
