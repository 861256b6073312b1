import { WorkflowFailedError } from '@temporalio/client';
import { followFeeds } from '../../adapters/feed/follow.js';
import type { Services } from '../../adapters/services.js';
import { failedOutcomes, outcomeReport } from '../../domain/feed/outcome.js';
import { summaryDespite, type PullHandle } from '../../adapters/temporal/pulls.js';
import { failureOf } from '../../domain/failures.js';
import type { RunReport, RunStart } from '../../domain/schemas/status-replies.js';

/** Waits for a pull, by default the source's latest, and then for its feeds, until `signal` says that the wait is over. */
export async function awaitRun(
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
