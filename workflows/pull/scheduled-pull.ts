import { WorkflowExecutionAlreadyStartedError } from '@temporalio/common';
import { executeChild, proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { PullActivities } from '../../activities/pull/index.js';
import { pullWorkflowId, type PullSummary } from '../../domain/pull/run.js';
import { PATIENT } from '../activity-options.js';
import { pull } from './pull.js';

const { freePullId } = proxyActivities<PullActivities>({
  ...PATIENT,
  summary: 'See whether the running pull is alive',
});

/** A further try is needed only if another pull took the id the moment that it was free. */
const MOST_TRIES = 100;

/** A Schedule's workflow ids carry a timestamp, so the pull is a child, under the one id that manual runs use too. */
export async function scheduledPull(source: string): Promise<PullSummary | { skipped: string }> {
  const ours = workflowInfo()
    .typedSearchAttributes.getAll()
    .filter(({ key }) => key.name.startsWith('Quayside'));
  for (let tries = 0; tries < MOST_TRIES; tries++) {
    try {
      return await executeChild(pull, {
        workflowId: pullWorkflowId(source),
        args: [{ source, scheduled: true }],
        staticSummary: `Pull ${source}`,
        typedSearchAttributes: ours,
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
    }
    if (!(await freePullId(source))) break;
  }
  return { skipped: `${source} is being pulled already` };
}
