import type { Client, WorkflowHandle } from '@temporalio/client';
import { sourceOfFeed, type Drainer } from '../../domain/layout.js';
import { MAIN_QUEUE, WAKE_SIGNAL } from '../../domain/task-queues.js';
import { searchAttributesFor } from './search-attributes.js';

const SUMMARIES: Record<Drainer, string> = {
  feed: 'Transform and load new versions',
  aggregate: 'Gather messages into files',
  deliver: 'Send the outbox to the partner',
};

/**
 * Starts the workflow `<drainer>/<id>` with `id` as its argument, or tells the running one to look again. Write the
 * pending object first: then a wake-up that is lost only delays the work until the next sweep.
 */
export async function wake(temporal: Client, drainer: Drainer, id: string): Promise<WorkflowHandle> {
  const subject = drainer === 'feed' ? { source: sourceOfFeed(id), feed: id } : { firehose: id };
  return temporal.workflow.signalWithStart(drainer, {
    workflowId: `${drainer}/${id}`,
    taskQueue: MAIN_QUEUE,
    args: [id],
    signal: WAKE_SIGNAL,
    staticSummary: SUMMARIES[drainer],
    typedSearchAttributes: await searchAttributesFor(temporal, subject),
  });
}
