import { setTimeout as sleep } from 'node:timers/promises';
import { WorkflowNotFoundError, type Client, type WorkflowHandle } from '@temporalio/client';
import { QuaysideError } from '../../domain/failures.js';
import { sourceOfFeed, type Drainer } from '../../domain/layout.js';
import { MAIN_QUEUE, WAKE_SIGNAL } from '../../domain/task-queues.js';
import { asLabel } from '../../domain/workflow-steps.js';
import { searchAttributesFor } from './search-attributes.js';

const SUMMARIES: Record<Drainer, string> = {
  feed: 'Transform and load the new versions of',
  aggregate: 'Make files from the messages of',
  deliver: 'Send the outbox of',
};

export const HOW_TO_START_A_WORKER = 'Start one with `quayside up` or `quayside worker`.';
const WORKFLOW_TASKS = 1;
/** A worker that has just said that it is ready may not have polled yet. */
const WORKER_CHECKS = { count: 10, everyMs: 200 };

export const workflowIdOf = (drainer: Drainer, id: string): string => `${drainer}/${id}`;

/**
 * Starts the workflow `<drainer>/<id>` with `id` as its argument, or tells the running one to look again. Write the
 * pending object first: then a wake-up that is lost only delays the work until the next sweep. It starts a new run
 * however the last one ended. `name` is what people call a firehose.
 */
export async function wake(temporal: Client, drainer: Drainer, id: string, name?: string): Promise<WorkflowHandle> {
  const subject = drainer === 'feed' ? { source: sourceOfFeed(id), feed: id } : { firehose: id };
  return temporal.workflow.signalWithStart(drainer, {
    workflowId: workflowIdOf(drainer, id),
    taskQueue: MAIN_QUEUE,
    args: name ? [id, name] : [id],
    signal: WAKE_SIGNAL,
    staticSummary: asLabel(`${SUMMARIES[drainer]} ${name ?? id}`),
    typedSearchAttributes: await searchAttributesFor(temporal, subject),
  });
}

/** Whether the workflow has a task that is running or queued. Waking it then would only lengthen its history. */
export async function isBusy(temporal: Client, drainer: Drainer, id: string): Promise<boolean> {
  try {
    const { status, raw } = await temporal.workflow.getHandle(workflowIdOf(drainer, id)).describe();
    return status.name === 'RUNNING' && Boolean(raw.pendingWorkflowTask ?? raw.pendingActivities?.length);
  } catch (error) {
    if (error instanceof WorkflowNotFoundError) return false;
    throw error;
  }
}

/** A command that waits for a workflow would wait for ever with no worker. */
export async function requireWorker(temporal: Client): Promise<void> {
  for (let look = 1; look <= WORKER_CHECKS.count; look++) {
    const { pollers } = await temporal.workflowService.describeTaskQueue({
      namespace: temporal.options.namespace,
      taskQueue: { name: MAIN_QUEUE },
      taskQueueType: WORKFLOW_TASKS,
    });
    if (pollers.length > 0) return;
    await sleep(WORKER_CHECKS.everyMs);
  }
  throw new QuaysideError('NotRunning', `No worker is running. ${HOW_TO_START_A_WORKER}`);
}
