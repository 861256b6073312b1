import { SEALED, timestampOf } from '../../domain/layout.js';
import { pullWorkflowId, type EndedRun, type LastRun, type PullRetry } from '../../domain/pull-run.js';
import type { PartnerQueue } from '../../platform/partner-queues.js';
import type { StoreServices } from '../../platform/services.js';
import type { Store } from '../../platform/store/store.js';
import { forwardStates } from '../firehose/forwarding.js';
import { receivedMs, feedsOfSource, sourceStatePrefix } from '../history/source-journal.js';
import { getLastRun } from '../pull/last-run.js';
import { describeTiming } from '../pull/operate.js';
import { kindOfSource, type Source } from '../sources/schema.js';
import type { SourceStatus } from './schema.js';
import type { TemporalView } from './temporal-view.js';

const timeOf = (timeMs: number | undefined) => (timeMs === undefined ? undefined : timestampOf(timeMs));

/** What the bucket knows of a source. */
export async function sourceStatus(
  services: StoreServices,
  source: Source,
  queues: Promise<PartnerQueue[]>,
): Promise<SourceStatus> {
  const { store } = services;
  const { name, expect_every: everyMs } = source;
  const kind = kindOfSource(source) ?? 'ingest';
  const [run, recordedMs, forward] = await Promise.all([
    getLastRun(store, name),
    everyMs || kind === 'ingest' ? lastRecordedMs(store, name) : undefined,
    source.forward && forwardStates(services, source),
  ]);
  const lastVersionMs = Math.max(run?.lastVersionMs ?? 0, recordedMs ?? 0) || undefined;
  const unmarked = run?.unmarked;
  return {
    name,
    kind,
    waiting: waitOf(pullWorkflowId(name), run, await queues),
    last_run: run && reportOn(run),
    failed_run: run?.failedRun && reportOn(run.failedRun),
    unmarked: unmarked && { path: unmarked.path, marker: unmarked.marker, since: timestampOf(unmarked.sinceMs) },
    forward: forward?.map(({ oldestMs, ...state }) => ({ ...state, oldest: timeOf(oldestMs) })),
    last_success: timeOf(run?.lastSuccessMs),
    last_version: timeOf(lastVersionMs),
    expected_by: everyMs ? timeOf((lastVersionMs ?? (await expectedSinceMs(store, name))) + everyMs) : undefined,
  };
}

/** The parts of a source's status that come from Temporal. */
export function plansOf(
  { name, schedule }: Source,
  { schedules, running }: TemporalView,
): Pick<SourceStatus, 'schedule' | 'running'> {
  const [found, pull] = [schedules?.get(name), running?.get(name)];
  const state = found ? (found.paused ? 'paused' : 'active') : schedules ? 'missing' : 'unknown';
  return {
    schedule: schedule && { when: describeTiming(schedule), state, next: found?.next },
    running: pull && {
      run_id: pull.runId,
      started: timestampOf(pull.startedAt.getTime()),
      attempt: pull.progress?.attempt,
      files: pull.progress?.files,
      total_files: pull.progress?.totalFiles,
      retry: pull.retry && reportOnRetry(pull.retry),
    },
  };
}

const reportOnRetry = ({ failure, attempt, attempts, sinceMs, nextTryMs }: PullRetry) => ({
  failure,
  attempt,
  max_attempts: attempts,
  since: timestampOf(sinceMs),
  next_try: timestampOf(nextTryMs),
});

/** A worker does not learn that a run has ended while it waited. */
function waitOf(workflowId: string, run: LastRun | undefined, queues: PartnerQueue[]): SourceStatus['waiting'] {
  const found = queues.find(({ silence, askedMs }) => silence && (askedMs[workflowId] ?? 0) > (run?.finishedMs ?? 0));
  return found?.silence && { since: timestampOf(found.silence.sinceMs), failure: found.silence.cause };
}

function reportOn(run: EndedRun): SourceStatus['last_run'] {
  const { files = 0, bytes = 0, versions = 0, notReady } = run.summary ?? {};
  const [started, finished] = [timestampOf(run.startedMs), timestampOf(run.finishedMs)];
  return {
    run_id: run.runId,
    started,
    finished,
    attempts: run.attempts,
    files,
    bytes,
    versions,
    not_ready: notReady || undefined,
    failure: run.failure,
  };
}

/** The source's journal includes ingested files. It leaves out replays, which are not new files from the partner. */
async function lastRecordedMs(store: Store, source: string): Promise<number | undefined> {
  let newestMs = 0;
  for (const { files } of (await feedsOfSource(store, source)).values())
    for (const file of files.values()) newestMs = Math.max(newestMs, receivedMs(file));
  return newestMs || undefined;
}

/** For a source that never had a file: when it was applied. That is noted, since each `apply` writes the source anew. */
async function expectedSinceMs(store: Store, source: string): Promise<number> {
  const key = `${sourceStatePrefix(source)}expected-since.json`;
  const noted = await store.getJson<number>(key);
  if (noted) return noted;
  const appliedMs = (await store.stat(`${SEALED}sources/${source}`))?.modifiedMs ?? Date.now();
  await store.create(key, JSON.stringify(appliedMs));
  return appliedMs;
}
