import { posix } from 'node:path';
import { z } from 'zod';
import { RESULT_KINDS, timestampInKey } from '../../domain/layout.js';
import { dismissGaps, replayVersion } from '../../jobs/feed/operate.js';
import { forwardVersion } from '../../jobs/firehose/forwarding.js';
import { openExactVersion, openVersion, type Form } from '../../jobs/history/find-versions.js';
import { parseTime, wholeSecond } from '../../jobs/history/parse-time.js';
import { forgetReportSchema } from '../../jobs/past/forget-reports.js';
import { receivedFiles } from '../../jobs/past/received-files.js';
import { findVersions } from '../../jobs/past/version-list.js';
import { receivedFilesSchema, versionSchema } from '../../jobs/past/version-reports.js';
import { forgetVersions } from '../../jobs/upkeep/forget.js';
import type { Store } from '../../platform/store/store.js';
import { actingFor } from '../access.js';
import { asAttachment } from '../attachment.js';
import { dismissalSchema } from '../replies.js';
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
        querystring: z
          .strictObject({
            feed,
            stage: z.enum(['raw', 'json', ...RESULT_KINDS]).default('json'),
            at,
            version: z.iso.datetime().optional().describe('The timestamp of a version: that one, or 404.'),
          })
          .refine((query) => !(query.at && query.version), 'expected `at` or `version`, and not both'),
        response: { 200: z.unknown().describe('The object, byte for byte.') },
      },
    },
    async ({ query }, reply) => {
      const { key, body } = await (query.version
        ? openExactVersion(store, query.feed, query.stage, wholeSecond(query.version))
        : openVersion(store, query.feed, query.stage, timeIn(query)));
      reply.raw.once('close', () => body.destroy());
      const name = await downloadName(store, query.feed, query.stage, key);
      return reply
        .type(query.stage === 'raw' ? 'application/octet-stream' : 'application/json')
        .headers(asAttachment(name))
        .send(body);
    },
  );

  app.get(
    '/v1/sources/:source/received',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'Every version of every file of a source, newest first',
        params: z.object({ source: z.string() }),
        querystring: z.strictObject({
          name: z.string().max(1_024).optional().describe('A part of the name, in any case. * stands for any text.'),
          limit: limit(100),
          after: z.string().optional().describe('The `next` of the page before.'),
        }),
        response: { 200: receivedFilesSchema },
      },
    },
    ({ params, query }) => receivedFiles(services, params.source, query),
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

  app.post(
    '/v1/history/forget',
    {
      config: { needs: 'admin' },
      schema: {
        tags,
        summary: "Remove a feed's old versions from every stage, except what the feed still needs",
        body: z.strictObject({
          feed,
          before: z.string().describe('A time in ISO 8601, or an age such as 90d. A date means its start.'),
          dry_run: z.boolean().optional().describe('Only reports what would be removed.'),
          expected: z.int().optional().describe('Removes nothing unless this many versions would be removed.'),
        }),
        response: { 200: forgetReportSchema },
      },
    },
    ({ body }, reply) => forgetVersions(actingFor(reply, services), body.feed, { ...body, dryRun: body.dry_run }),
  );
};

/** A received file has its own name. Any other stage is named for the version that it belongs to. */
async function downloadName(store: Store, feedName: string, stage: Form, key: string): Promise<string> {
  if (stage === 'raw') return posix.basename((await store.stat(key))?.metadata.name ?? key);
  const version = timestampInKey(key) ?? 'latest';
  return `${feedName}_${version}_${stage === 'json' ? 'records' : stage}.json`.replace(/[/:]/g, '-');
}
