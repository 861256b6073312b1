import { setTimeout as sleep } from 'node:timers/promises';
import type { Client } from '@temporalio/client';
import { QuaysideError } from '../../domain/failures.js';
import { MAIN_QUEUE } from '../../domain/task-queues.js';

export const HOW_TO_START_A_WORKER = 'Start one with `quayside up` or `quayside worker`.';

const WORKFLOW_TASKS = 1;
/** A worker that has just said that it is ready may not have polled yet. */
const LOOKS = { count: 10, everyMs: 200 };

/** A command that waits for a workflow would wait for ever with no worker. */
export async function requireWorker(temporal: Client): Promise<void> {
  for (let look = 1; look <= LOOKS.count; look++) {
    const { pollers } = await temporal.workflowService.describeTaskQueue({
      namespace: temporal.options.namespace,
      taskQueue: { name: MAIN_QUEUE },
      taskQueueType: WORKFLOW_TASKS,
    });
    if (pollers.length > 0) return;
    await sleep(LOOKS.everyMs);
  }
  throw new QuaysideError('NotRunning', `No worker is running. ${HOW_TO_START_A_WORKER}`);
}
