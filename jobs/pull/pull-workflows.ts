import { hostname } from 'node:os';
import {
  ApplicationFailure,
  WorkflowExecutionAlreadyStartedError,
  WorkflowNotFoundError,
  type Client,
  type WorkflowHandle,
} from '@temporalio/client';
import {
  pullWorkflowId,
  retryInMemo,
  type PullProgress,
  type PullRequest,
  type PullSummary,
} from '../../domain/pull-run.js';
import { MAIN_QUEUE } from '../../domain/task-queues.js';
import { isRunning } from '../../platform/processes.js';
import { searchAttributesFor } from '../../platform/temporal/search-attributes.js';

export type PullHandle = WorkflowHandle<(request: PullRequest) => Promise<PullSummary>>;

const PRIVATE_QUEUE = /^download\/(.*)\/(\d+)$/;
const ANSWER_LIMIT_MS = 20_000;

/** The task queue of this process's own worker, for `quayside download`. */
export const privateQueue = (): string => `download/${hostname()}/${process.pid}`;

export const pullScheduleId = (source: string): string => `pull/${source}`;

/** Resolves to `undefined` if a pull of the source is running: one id for all its runs keeps them from overlapping. */
export async function startPull(
  temporal: Client,
  source: string,
  by: string | undefined,
  taskQueue = MAIN_QUEUE,
): Promise<(PullHandle & { runId: string }) | undefined> {
  const workflowId = pullWorkflowId(source);
  try {
    const { firstExecutionRunId: runId } = await temporal.workflow.start('pull', {
      workflowId,
      taskQueue,
      args: [{ source, scheduled: false, by } satisfies PullRequest],
      staticSummary: `Pull ${source}`,
      typedSearchAttributes: await searchAttributesFor(temporal, { source }),
    });
    return Object.assign(temporal.workflow.getHandle(workflowId, runId), { runId });
  } catch (error) {
    if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    return (await endAbandonedPull(temporal, source)) ? startPull(temporal, source, by, taskQueue) : undefined;
  }
}

export async function runningPull(temporal: Client, source: string) {
  const description = await temporal.workflow
    .getHandle(pullWorkflowId(source))
    .describe()
    .catch((error: unknown) => {
      if (!(error instanceof WorkflowNotFoundError)) throw error;
    });
  if (description?.status.name !== 'RUNNING') return undefined;
  const details = description.raw.pendingActivities?.[0]?.heartbeatDetails?.payloads?.[0];
  return {
    handle: temporal.workflow.getHandle(description.workflowId, description.runId) as PullHandle,
    runId: description.runId,
    startedAt: description.startTime,
    taskQueue: description.taskQueue,
    retry: retryInMemo(description.memo),
    progress: details
      ? temporal.options.loadedDataConverter.payloadConverter.fromPayload<PullProgress | undefined>(details)
      : undefined,
  };
}

/** A killed `quayside download` leaves a workflow that no worker will ever serve. Resolves to whether the id is free. */
export async function endAbandonedPull(temporal: Client, source: string): Promise<boolean> {
  const running = await runningPull(temporal, source);
  if (!running) return true;
  const [, host, pid] = PRIVATE_QUEUE.exec(running.taskQueue) ?? [];
  if (host === undefined) return false;
  const answers = () =>
    temporal.connection
      .withDeadline(Date.now() + ANSWER_LIMIT_MS, () => running.handle.query('__stack_trace'))
      .then(
        () => true,
        () => false,
      );
  const isKnownDead = host === hostname() && !(await isRunning(Number(pid)));
  if (!isKnownDead && (await answers())) return false;
  await running.handle.terminate('The command that ran this download is gone').catch((error: unknown) => {
    if (!(error instanceof WorkflowNotFoundError)) throw error;
  });
  return true;
}

/** Returns the summary of a run that failed only because some files were unreadable. Rethrows any other error. */
export function summaryDespite(error: unknown): PullSummary {
  const cause = error instanceof Error ? error.cause : undefined;
  if (cause instanceof ApplicationFailure && cause.type === 'FilesUnreadable') return cause.details?.[0] as PullSummary;
  throw error;
}
