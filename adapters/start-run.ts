import { pullWorkflowId } from '../domain/pull/run.js';
import type { RunStart } from '../domain/schemas/status-replies.js';
import type { Services } from './services.js';
import { getSource, requirePullable } from './sources.js';
import { startPull } from './temporal/pulls.js';
import { requireWorker } from './temporal/require-worker.js';

/** Starts a pull on the workers, unless one is running. */
export async function startRun({ temporal, vault }: Services, source: string): Promise<RunStart> {
  requirePullable(await getSource(vault, source));
  await requireWorker(temporal);
  const run = await startPull(temporal, source);
  return { id: pullWorkflowId(source), run_id: run?.runId, started: run !== undefined };
}
