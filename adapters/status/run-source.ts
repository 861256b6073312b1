import { WorkflowFailedError } from '@temporalio/client';
import { failureOf, QuaysideError } from '../../domain/failures.js';
import { pullWorkflowId } from '../../domain/pull/run.js';
import type { RunReport, RunStart } from '../../domain/schemas/status-replies.js';
import { followFeeds } from '../feed/follow.js';
import type { Services } from '../services.js';
import { getSource } from '../sources.js';
import { startPull, summaryDespite, type PullHandle } from '../temporal/pulls.js';
import { requireWorker } from '../temporal/require-worker.js';
import { outcomeReport } from './read-status.js';

/** Starts a pull on the workers, unless one is running. */
export async function startRun({ temporal, vault }: Services, source: string): Promise<RunStart> {
  const { sftp, url } = await getSource(vault, source);
  if (!sftp && !url)
    throw new QuaysideError(
      'BadConfiguration',
      `${source} has neither sftp nor url. Give it files with \`quayside ingest\`.`,
    );
  await requireWorker(temporal);
  const run = await startPull(temporal, source);
  return { id: pullWorkflowId(source), run_id: (await run?.describe())?.runId, started: run !== undefined };
}

/** Waits for the source's latest pull and then for its feeds, until `signal` says that the wait is over. */
export async function awaitRun(
  services: Services,
  source: string,
  signal: AbortSignal,
): Promise<Omit<RunReport, keyof RunStart>> {
  const { temporal } = services;
  const handle: PullHandle = temporal.workflow.getHandle(pullWorkflowId(source));
  try {
    const summary = await temporal.connection.withAbortSignal(signal, () => handle.result()).catch(summaryDespite);
    const { files, bytes, versions, unreadable } = summary;
    const outcomes = await followFeeds(services, summary.feeds, summary.startedMs, signal);
    const failure = unreadable
      ? { type: 'FilesUnreadable', message: unreadable }
      : outcomes.find((one) => one.failure)?.failure;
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
