import { z } from 'zod';
import { RESULT_KINDS } from '../../domain/layout.js';
import { dismissGaps, replayVersion } from '../../jobs/feed/operate.js';
import { forwardVersion } from '../../jobs/firehose/forwarding.js';
import { findVersions, openVersion } from '../../jobs/history/find-versions.js';
import { parseTime } from '../../jobs/history/parse-time.js';
import { actingFor } from '../access.js';
import { dismissalSchema, versionSchema } from '../replies.js';
import { needTemporal, type Routes } from '../routes.js';

export const tags = ['History'];
// The feed is a query parameter, because its name has slashes. Proxies rewrite those in a path, even if encoded.
export const feed = z.string().min(1).max(900).describe('<source> or <source>/<name>.');
const at = z
  .string()
  .optional()
  .describe('The version that was current at this time, in ISO 8601. The newest by default.');
export const limit = (usual: number) => z.coerce.number().int().min(1).max(1_000).default(usual);
const timeIn = (query: { at?: string }) => (query.at === undefined ? undefined : parseTime(query.at));

export const historyRoutes: Routes = (app, services) => {
  const { store } = services;

  app.get(
    '/v1/history',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: "A feed's versions up to one of them, oldest first",
        querystring: z.strictObject({ feed, at, limit: limit(100) }),
        response: { 200: z.array(versionSchema) },
      },
    },
    ({ query }) => findVersions(store, query.feed, { limit: query.limit, until: timeIn(query) }),
  );

  app.get(
    '/v1/history/content',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'Download one stage of a version',
        querystring: z.strictObject({ feed, stage: z.enum(['raw', 'json', ...RESULT_KINDS]).default('json'), at }),
        response: { 200: z.unknown().describe('The object, byte for byte.') },
      },
    },
    async ({ query }, reply) => {
      const { body } = await openVersion(store, query.feed, query.stage, timeIn(query));
      // A partner's file is never shown as a page of this origin.
      return reply
        .type(query.stage === 'raw' ? 'application/octet-stream' : 'application/json')
        .headers({ 'content-disposition': 'attachment', 'x-content-type-options': 'nosniff' })
        .send(body);
    },
  );

  app.post(
    '/v1/history/replay',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Process a stored raw version again, as a new version',
        body: z.strictObject({
          feed,
          at,
          roll_back: z.boolean().optional().describe('Allows an older version, which undoes the changes since.'),
          allow_deletions: z.boolean().optional().describe('Loads it although a guard would hold it.'),
          reload: z.boolean().optional().describe('Sends every record to the target again.'),
          all: z.boolean().optional().describe('Under `append`, reads every file again.'),
          forward: z.boolean().optional().describe("Only sends the file as it came, by the source's `forward` rules."),
        }),
        response: { 202: z.object({ feed: z.string(), version: z.iso.datetime() }) },
      },
    },
    async ({ body }, reply) => {
      await needTemporal(services.temporal);
      const options = {
        at: body.at,
        rollBack: body.roll_back,
        allowDeletions: body.allow_deletions,
        reload: body.reload,
        all: body.all,
      };
      const replay = body.forward ? forwardVersion : replayVersion;
      const { version } = await replay(actingFor(reply, services), body.feed, options);
      return reply.code(202).send({ feed: body.feed, version: version! });
    },
  );

  app.post(
    '/v1/history/dismiss',
    {
      schema: {
        tags,
        summary: "Continue without the data of a feed's held, unreadable, late or partly loaded versions",
        body: z.strictObject({ feed }),
        response: { 200: dismissalSchema },
      },
    },
    async ({ body }, reply) => {
      await needTemporal(services.temporal);
      return dismissGaps(actingFor(reply, services), body.feed);
    },
  );
};
