import { Readable } from 'node:stream';
import type { FastifyReply } from 'fastify';
import { z } from 'zod';
import { MOST_PREVIEW_ROWS } from '../formats/firehose/limits.js';
import { previewVersion } from '../jobs/feed/load/send-version.js';
import { checkFirehose } from '../jobs/firehose/delivery/check-partner.js';
import { readStart } from '../jobs/firehose/file-start.js';
import { readFirehose } from '../jobs/firehose/firehoses.js';
import { flushFirehose, runFirehose } from '../jobs/firehose/flush.js';
import { nameIn } from '../jobs/firehose/keys.js';
import { dismissFile, resendFile, retryFirehose } from '../jobs/firehose/operate.js';
import { previewFirehose } from '../jobs/firehose/preview.js';
import {
  checkReportSchema,
  filePageSchema,
  fileQuerySchema,
  fileReportSchema,
  fileStartSchema,
  firehoseStatusSchema,
  flushReportSchema,
  previewReportSchema,
  resendReportSchema,
  runReportSchema,
} from '../jobs/firehose/reports.js';
import { listFiles, openFile } from '../jobs/firehose/sent-files.js';
import { listStatuses, statusOf } from '../jobs/firehose/status.js';
import { durationMs } from '../platform/schemas/duration.js';
import { actingFor, callerOf, requireRole } from './access.js';
import { asAttachment } from './attachment.js';
import { idParams as params } from './config-routes.js';
import type { Routes } from './routes.js';

const tags = ['Delivery'];
const waitQuery = z.strictObject({ wait: durationMs.prefault('60s').describe('How long to wait.') });
const whichFile = z.strictObject({
  file: z.union([z.string(), z.int()]).describe('Its number, its path or its name.'),
});
// A query parameter, because proxies rewrite the slashes in a path, even if they are encoded.
const whichFileQuery = z.strictObject({ file: z.string().min(1).describe('Its number, its path or its name.') });

export const outboxRoutes: Routes = (app, context) => {
  async function waitForDelivery(
    start: typeof flushFirehose | typeof runFirehose,
    id: string,
    waitMs: number,
    reply: FastifyReply,
  ) {
    const report = await start(actingFor(reply, context), id, { waitMs, signal: context.signalFor(reply) });
    return reply.code(report.state === 'delivered' ? 200 : 202).send(report);
  }

  app.get(
    '/v1/firehoses',
    {
      config: { needs: 'read' },
      schema: { tags, summary: 'The status of every firehose', response: { 200: z.array(firehoseStatusSchema) } },
    },
    () => listStatuses(context),
  );

  app.get(
    '/v1/configs/:id/status',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'The open window, the backlog and recent files',
        params,
        response: { 200: firehoseStatusSchema },
      },
    },
    async ({ params: { id } }) => statusOf(context, await readFirehose(context.vault, id, { evenDeleted: true })),
  );

  app.get(
    '/v1/configs/:id/files',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'The files that are waiting, and those that were sent within the retention',
        params,
        querystring: fileQuerySchema,
        response: { 200: filePageSchema },
      },
    },
    ({ params: { id }, query }, reply) => listFiles(context, id, query, context.signalFor(reply)),
  );

  app.get(
    '/v1/configs/:id/files/content',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'Download a file as it was sent',
        params,
        querystring: whichFileQuery,
        response: { 200: z.unknown().describe('The bytes, after gzip and PGP.') },
      },
    },
    async ({ params: { id }, query }, reply) => {
      const { report, read } = await openFile(context, id, query.file);
      return reply
        .type('application/octet-stream')
        .headers({ ...asAttachment(nameIn(report.path)), 'content-length': report.bytes })
        .send(Readable.from(read(), { objectMode: false }));
    },
  );

  app.get(
    '/v1/configs/:id/files/start',
    {
      config: { needs: 'read' },
      schema: {
        tags,
        summary: 'The first lines of a file, as text',
        params,
        querystring: whichFileQuery,
        response: { 200: fileStartSchema },
      },
    },
    async ({ params: { id }, query }) => readStart(await openFile(context, id, query.file)),
  );

  app.post(
    '/v1/configs/:id/flush',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Seal everything accepted so far, and wait for its delivery',
        params,
        querystring: waitQuery,
        response: { 200: flushReportSchema, 202: flushReportSchema },
      },
    },
    ({ params: { id }, query }, reply) => waitForDelivery(flushFirehose, id, query.wait, reply),
  );

  app.post(
    '/v1/configs/:id/run',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Run the query now, and wait for its delivery',
        params,
        querystring: waitQuery,
        response: { 200: runReportSchema, 202: runReportSchema },
      },
    },
    ({ params: { id }, query }, reply) => waitForDelivery(runFirehose, id, query.wait, reply),
  );

  app.post(
    '/v1/configs/:id/preview',
    {
      // It runs the query, which is more than looking.
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Write the first rows of the next file, and send nothing',
        params,
        querystring: z.strictObject({
          rows: z.coerce.number().int().min(1).max(MOST_PREVIEW_ROWS).default(10).describe('How many rows to show.'),
        }),
        body: z
          .strictObject({
            sample: z.string().optional().describe('Messages as JSON or NDJSON text, in place of the real rows.'),
          })
          .nullish(),
        response: { 200: previewReportSchema },
      },
    },
    ({ params: { id }, query: { rows }, body }, reply) =>
      previewFirehose(context, id, {
        rows,
        sample: body?.sample,
        findVersion: previewVersion,
        signal: context.signalFor(reply),
      }),
  );

  app.post(
    '/v1/configs/:id/retry',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Resume a parked firehose, and retry the files that were set aside',
        params,
        querystring: z.strictObject({
          skip_missing: z.stringbool().optional().describe('Skip accepted messages that are missing from the bucket.'),
        }),
        response: { 202: z.object({ files: z.int().describe('How many are now waiting.') }) },
      },
    },
    async (request, reply) => {
      const skipMissing = request.query.skip_missing;
      // It gives up data, as a dismissal does.
      if (skipMissing) requireRole(callerOf(request), 'admin');
      return reply.code(202).send(await retryFirehose(actingFor(reply, context), request.params.id, { skipMissing }));
    },
  );

  app.post(
    '/v1/configs/:id/resend',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Send a delivered or unconfirmed file again',
        params,
        body: whichFile.extend({ dry_run: z.boolean().optional().describe('Only says what the copy would be.') }),
        response: { 200: resendReportSchema, 202: resendReportSchema },
      },
    },
    async ({ params: { id }, body: { file, dry_run: dryRun } }, reply) => {
      const copy = await resendFile(actingFor(reply, context), id, String(file), { dryRun });
      return reply.code(dryRun ? 200 : 202).send(copy);
    },
  );

  app.post(
    '/v1/configs/:id/dismiss',
    {
      schema: {
        tags,
        summary: 'Take an unconfirmed or set-aside file off the status',
        params,
        body: whichFile,
        response: { 200: fileReportSchema },
      },
    },
    ({ params: { id }, body }, reply) => dismissFile(actingFor(reply, context), id, String(body.file)),
  );

  app.post(
    '/v1/configs/:id/check',
    {
      schema: {
        tags,
        summary: "Try a login, a write, a rename and a delete on the partner's server, and the query",
        params,
        querystring: z.strictObject({
          accept_host_key: z.stringbool().optional().describe('Pin the key that the server shows now.'),
        }),
        response: { 200: checkReportSchema },
      },
    },
    ({ params: { id }, query }, reply) =>
      checkFirehose(context, id, { acceptHostKey: query.accept_host_key, signal: context.signalFor(reply) }),
  );
};
