import { WorkflowFailedError } from '@temporalio/client';
import { z } from 'zod';
import { failureOf } from '../../domain/failures.js';
import { failedOutcomes, outcomeReport } from '../../domain/outcome.js';
import { recordIfPossible } from '../../jobs/events/record-events.js';
import { followFeeds } from '../../jobs/feed/follow.js';
import { feedsOfSource } from '../../jobs/history/source-journal.js';
import { cancelPull, changeSchedule, startRun } from '../../jobs/pull/operate.js';
import { summaryDespite, type PullHandle } from '../../jobs/pull/pull-workflows.js';
import { getSource } from '../../jobs/sources/stored-sources.js';
import { statusSchema } from '../../jobs/status/schema.js';
import { durationMs } from '../../platform/schemas/duration.js';
import type { Services } from '../../platform/services.js';
import { actingFor } from '../access.js';
import { runReportSchema, sourceFilesSchema, type RunReport, type RunStart } from '../replies.js';
import { needTemporal, type Routes } from '../routes.js';
import { currentStatus } from './current-status.js';

const tags = ['Sources'];
const params = z.object({ source: z.string().describe("The source's name.") });
const LONGEST_WAIT_MS = 86_400_000;
const MOST_FILES = 200;
const wait = durationMs
  .refine((waitMs) => waitMs <= LONGEST_WAIT_MS, 'expected 1d or less')
  .optional()
  .describe('How long to wait for the pull and its feeds.');

export const sourceRoutes: Routes = (app, context) => {
  const { store, vault, temporal } = context;

  app.get(
    '/v1/status',
    {
      config: { needs: 'read' },
      schema: {
        tags: ['Status'],
        summary: 'What there is, and what is wrong',
        querystring: z.object({
          recent: z.stringbool().optional().describe("With true, a look at a feed's table may be up to 5 minutes old."),
        }),
        response: { 200: statusSchema },
      },
    },
    ({ query }) => currentStatus(context, query.recent),
  );

  app.post(
    '/v1/sources/:source/run',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Start a pull, unless one is running',
        params,
        querystring: z.strictObject({ wait }),
        response: { 200: runReportSchema, 202: runReportSchema },
      },
    },
    async ({ params: { source }, query }, reply) => {
      const timeout = new AbortController();
      const signal = AbortSignal.any([timeout.signal, context.signalFor(reply)]);
      await needTemporal(temporal);
      const run = await startRun(actingFor(reply, context), source);
      if (!query.wait) return reply.code(202).send({ ...run, state: 'running', outcomes: [] });
      // On Node 20, an `AbortSignal.timeout` that only `any` refers to can be collected before it fires.
      const timer = setTimeout(() => timeout.abort(), query.wait);
      const report = await awaitRun(context, run, signal).finally(() => clearTimeout(timer));
      return reply.code(report.state === 'running' ? 202 : 200).send({ ...run, ...report });
    },
  );

  app.post(
    '/v1/sources/:source/cancel',
    {
      config: { needs: 'operate' },
      schema: {
        tags,
        summary: 'Cancel the running pull, and wait until it has cleaned up',
        params,
        response: {
          200: z.object({
            source: z.string(),
            cancelled: z.boolean().describe('False if none ran, or if it ended first.'),
            ended: z
              .enum(['succeeded', 'failed'])
              .optional()
              .describe('The pull ended like this before it could be cancelled.'),
          }),
        },
      },
    },
    async ({ params: { source } }, reply) => {
      await Promise.all([getSource(vault, source), needTemporal(temporal)]);
      const result = await cancelPull(temporal, source);
      if (result.cancelled)
        await recordIfPossible(actingFor(reply, context), { type: 'cancel', subject: source, about: 'source' });
      return result;
    },
  );

  const scheduleActions = [
    ['pause', 'Start no more scheduled runs'],
    ['resume', 'Start scheduled runs again'],
  ] as const;
  for (const [action, summary] of scheduleActions) {
    app.post(
      `/v1/sources/:source/${action}`,
      {
        config: { needs: 'operate' },
        schema: { tags, summary, params, response: { 200: z.object({ source: z.string(), schedule: z.string() }) } },
      },
      async ({ params: { source } }, reply) => {
        await needTemporal(temporal);
        const result = await changeSchedule(temporal, action, source);
        await recordIfPossible(actingFor(reply, context), { type: action, subject: source, about: 'source' });
        return result;
      },
    );
  }

  app.get(
    '/v1/sources/:source/files',
    {
      config: { needs: 'read' },
      schema: { tags, summary: `Its ${MOST_FILES} newest files`, params, response: { 200: sourceFilesSchema } },
    },
    async ({ params: { source } }) => {
      await getSource(vault, source);
      const files = [...(await feedsOfSource(store, source))]
        .flatMap(([feed, { latest }]) => (latest ? { feed, at: latest.at, name: latest.name } : []))
        .sort((one, other) => Date.parse(other.at) - Date.parse(one.at));
      return { total: files.length, files: files.slice(0, MOST_FILES) };
    },
  );
};

/** Waits for a pull, by default the source's latest, and then for its feeds. Stops waiting when `signal` is aborted. */
async function awaitRun(
  services: Services,
  { id, run_id: runId }: RunStart,
  signal: AbortSignal,
): Promise<Omit<RunReport, keyof RunStart>> {
  const { temporal } = services;
  const handle: PullHandle = temporal.workflow.getHandle(id, runId);
  try {
    const summary = await temporal.connection.withAbortSignal(signal, () => handle.result()).catch(summaryDespite);
    const { files, bytes, versions, unreadable } = summary;
    const outcomes = await followFeeds(services, summary.feeds, summary.startedMs, signal);
    const failure = unreadable
      ? { type: 'FilesUnreadable', message: unreadable }
      : failedOutcomes(outcomes)[0]?.failure;
    return {
      state: failure ? 'failed' : 'succeeded',
      failure,
      pulled: { files, bytes, versions },
      outcomes: outcomes.map(outcomeReport),
    };
  } catch (error) {
    if (error instanceof WorkflowFailedError) return { state: 'failed', failure: failureOf(error), outcomes: [] };
    if (signal.aborted) return { state: 'running', outcomes: [] };
    throw error;
  }
}
