import type { Client } from '@temporalio/client';
import pLimit from 'p-limit';
import { failureOf, isFailure } from '../../domain/failures.js';
import { pullWorkflowId, retryInMemo, type PullProgress, type PullRetry } from '../../domain/pull-run.js';
import { addressOfTemporal, explainTls } from '../../platform/temporal/connect.js';
import { HOW_TO_START_A_WORKER, requireWorker } from '../../platform/temporal/wake.js';
import { describeSchedule, stateOfSchedule, type ScheduleState } from '../pull/operate.js';
import { pullScheduleId, runningPull } from '../pull/pull-workflows.js';
import type { Source } from '../sources/schema.js';
import { systemProblem } from './problems.js';
import type { Problem } from './schema.js';

interface RunningPull {
  runId: string;
  startedAt: Date;
  progress?: PullProgress;
  retry?: PullRetry;
}

/** What only Temporal knows. The maps are by source, and absent if it does not answer. */
export interface TemporalView {
  problems: Problem[];
  schedules?: Map<string, ScheduleState | undefined>;
  running?: Map<string, RunningPull | undefined>;
}

const FIRST_ANSWER_MS = 3_000;
const ALL_ANSWERS_MS = 15_000;
/** Listings lag by a moment, and show no progress. Asking about each one is exact, but only quick for a few. */
const MOST_DESCRIBED = 20;

/** Never fails. */
export async function viewTemporal(temporal: Client, sources: Source[]): Promise<TemporalView> {
  const within = <T>(limitMs: number, ask: () => Promise<T>) =>
    temporal.connection.withDeadline(Date.now() + limitMs, ask);
  try {
    const problems = await within(FIRST_ANSWER_MS, () => workerProblems(temporal));
    const [schedules, running] = await within(ALL_ANSWERS_MS, () =>
      Promise.all([schedulesOf(temporal, sources), pullsOf(temporal, sources)]),
    );
    return { problems, schedules, running };
  } catch (error) {
    const outlook = 'Messages are still accepted, but nothing is pulled, loaded or delivered until it is back.';
    const { message } = failureOf(explainTls(error, addressOfTemporal(temporal)));
    return { problems: systemProblem('temporal_down', `${outlook} (${message})`) };
  }
}

function workerProblems(temporal: Client): Promise<Problem[]> {
  return requireWorker(temporal).then(
    () => [],
    (error: unknown) => {
      if (!isFailure(error, 'NotRunning')) throw error;
      return systemProblem('no_worker', HOW_TO_START_A_WORKER);
    },
  );
}

async function schedulesOf(temporal: Client, sources: Source[]): Promise<TemporalView['schedules']> {
  const names = sources.flatMap(({ name, schedule }) => (schedule ? name : []));
  const listed = new Map<string, ScheduleState>();
  if (names.length > MOST_DESCRIBED)
    for await (const schedule of temporal.schedule.list()) listed.set(schedule.scheduleId, stateOfSchedule(schedule));
  return byName(names, async (name) => listed.get(pullScheduleId(name)) ?? describeSchedule(temporal, name));
}

async function pullsOf(temporal: Client, sources: Source[]): Promise<TemporalView['running']> {
  const names = sources.map(({ name }) => name);
  if (names.length <= MOST_DESCRIBED) return byName(names, (name) => runningPull(temporal, name));
  const listed = new Map<string, RunningPull>();
  for await (const { workflowId, runId, startTime, memo } of temporal.workflow.list({
    query: "WorkflowType = 'pull' AND ExecutionStatus = 'Running'",
  }))
    listed.set(workflowId, { runId, startedAt: startTime, retry: retryInMemo(memo) });
  return byName(
    names.filter((name) => listed.has(pullWorkflowId(name))),
    async (name) => (listed.size <= MOST_DESCRIBED ? runningPull(temporal, name) : listed.get(pullWorkflowId(name))),
  );
}

async function byName<T>(names: string[], find: (name: string) => Promise<T>): Promise<Map<string, T>> {
  return new Map(await pLimit(8).map(names, async (name) => [name, await find(name)] as const));
}
