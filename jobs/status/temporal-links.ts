import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { pullWorkflowId } from '../../domain/pull-run.js';
import type { Environment } from '../../platform/settings.js';
import { workflowIdOf } from '../../platform/temporal/wake.js';
import type { Status } from './schema.js';

/** A part of the status that Temporal has had a workflow for. */
interface Linkable {
  /** The subject of its problems. */
  subject: string;
  part: { url?: string };
  workflowId: string;
  runId?: string;
}

/** Each check is a request. The further links lead to a search, which is a page whatever Temporal still has. */
const MOST_CHECKED = 60;
const ALL_ANSWERS_MS = 3_000;

/**
 * Gives the parts of the status their addresses in the Temporal UI. Temporal deletes a workflow after the namespace's
 * retention, so each is looked up first. Never fails.
 */
export async function addLinks(status: Status, temporal: Client, { TEMPORAL_UI_URL: base }: Environment) {
  if (!base || !/^https?:\/\//.test(base) || status.problems.some(({ kind }) => kind === 'temporal_down')) return;
  const workflows = `${base.replace(/\/$/, '')}/namespaces/${encodeURIComponent(temporal.options.namespace)}/workflows`;
  const addressOf = (workflowId: string, runId?: string) =>
    `${workflows}/${encodeURIComponent(workflowId)}${runId ? `/${runId}/history` : ''}`;
  for (const { name, running } of status.sources)
    if (running) running.url = addressOf(pullWorkflowId(name), running.run_id);

  const troubled = new Set([...status.problems, ...status.retrying].map(({ subject }) => subject));
  const all = linkablesIn(status).sort((one, other) => +troubled.has(other.subject) - +troubled.has(one.subject));
  for (const { part, workflowId } of all.slice(MOST_CHECKED))
    part.url = `${workflows}?query=${encodeURIComponent(`WorkflowId=${JSON.stringify(workflowId)}`)}`;
  await temporal.connection.withDeadline(Date.now() + ALL_ANSWERS_MS, () =>
    pLimit(8).map(all.slice(0, MOST_CHECKED), async ({ part, workflowId, runId }) => {
      const found = await temporal.workflow
        .getHandle(workflowId, runId)
        .describe()
        .catch(() => undefined);
      part.url = found && addressOf(workflowId, runId);
    }),
  );
}

const linkablesIn = ({ sources, feeds, firehoses }: Status): Linkable[] => [
  ...sources.flatMap(({ name, last_run: last, failed_run: failed }) =>
    [last, failed].flatMap((part) =>
      part ? { subject: name, part, workflowId: pullWorkflowId(name), runId: part.run_id } : [],
    ),
  ),
  ...feeds
    .filter(({ outcomes, pending }) => pending > 0 || outcomes.some(({ kind }) => kind !== 'pull'))
    .map((part) => ({ subject: part.name, part, workflowId: workflowIdOf('feed', part.name) })),
  ...firehoses
    .filter(
      (one) =>
        one.state !== 'ok' || one.totals.files + one.backlog.files + one.set_aside_count + one.unconfirmed_count > 0,
    )
    .map((part) => ({ subject: part.id, part, workflowId: workflowIdOf('deliver', part.id) })),
];
