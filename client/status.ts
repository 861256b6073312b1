import { isFailure } from '../domain/failures.js';
import { timestampOf } from '../domain/layout.js';
import { lastLoadOf } from '../domain/outcome.js';
import { counted } from '../domain/text.js';
import type { FeedReport, Retry, SourceStatus, Status } from '../jobs/status/schema.js';
import { withUnappliedNotice } from './config/unapplied-notice.js';
import { firehoseTable } from './firehose/reports.js';
import { interruption } from './interruption.js';
import { ApiCaller } from './library/api-caller.js';
import { apiOnSameServers } from './library/home-api.js';
import { printResult, table, type JsonOption } from './output.js';

const API_TIMEOUT_MS = 30_000;

type StatusOptions = JsonOption & { check?: boolean };

export const status = (options: StatusOptions): Promise<void> => withUnappliedNotice(showStatus(options));

async function showStatus(options: StatusOptions): Promise<void> {
  const found = await findStatus();
  printResult(options, found, asLines);
  if (options.check && found.problems.length > 0) process.exitCode = 1;
}

/** Prefers a running API, which has most of the status cached. */
async function findStatus(): Promise<Status> {
  const { QUAYSIDE_URL, MINIO_ENDPOINT } = process.env;
  if (!QUAYSIDE_URL && !(await apiOnSameServers())) return fromBucket();
  try {
    return await new ApiCaller().call('GET', '/v1/status', { signal: interruption(), timeoutMs: API_TIMEOUT_MS });
  } catch (error) {
    // The local bucket does not belong to that API, so its status could wrongly show no problems.
    if ((QUAYSIDE_URL && !MINIO_ENDPOINT) || isFailure(error, 'Cancelled')) throw error;
    return fromBucket();
  }
}

async function fromBucket(): Promise<Status> {
  const [{ withServices }, { readStatus }] = await Promise.all([
    import('./with-services.js'),
    import('../jobs/status/read-status.js'),
  ]);
  return withServices((services) => readStatus(services, services.temporal));
}

function asLines({ at, problems, retrying, sources, feeds, firehoses }: Status): string[] {
  const isEmpty = sources.length + firehoses.length === 0 && !problems.some(({ kind }) => kind === 'config_unreadable');
  const sections = [
    sources.length > 0 && table(['SOURCE', 'LAST RUN', 'RESULT', 'LAST NEW FILE', 'NEXT RUN'], sources.map(sourceRow)),
    feeds.length > 0 &&
      table(
        ['FEED', 'LAST VERSION', 'STATE', 'RECORDS', 'CREATED', 'UPDATED', 'DELETED', 'ERRORS'],
        feeds.map(feedRow),
      ),
    firehoses.length > 0 && firehoseTable(firehoses),
    isEmpty && ['There are no sources or firehoses yet. `quayside apply` stores those of quayside.yaml.'],
    retrying.length > 0 && ['Being retried:', ...retrying.flatMap((one) => indented(describeRetry(one, at)))],
    // Problems come last, so that they stay on the screen after a long listing.
    problems.length > 0 && [
      `${counted(problems.length, 'problem')}:`,
      ...problems.flatMap((one) => indented(`${one.label}: ${one.title}. ${one.message}`)),
    ],
    !isEmpty && problems.length + retrying.length === 0 && ['No problems.'],
  ];
  return sections.flatMap((lines) => (lines ? ['', ...lines] : [])).slice(1);
}

const indented = (text: string): string[] => `  ${text}`.replaceAll('\n', '\n    ').split('\n');

function describeRetry(
  { label, work, failure, attempt, max_attempts: most, next_try: next }: Retry,
  now: string,
): string {
  const isLater = next !== undefined && Date.parse(next) > Date.parse(now);
  const outlook = isLater ? `The next try is at ${timestampOf(Date.parse(next))}` : 'The next try is due now';
  return `${label}: the ${work} failed on attempt ${attempt}${most ? ` of ${most}` : ''}. ${outlook}. ${failure.type}: ${failure.message}`;
}

function sourceRow({ name, running, last_run: run, failed_run: failed, last_version, schedule }: SourceStatus) {
  const notReady = run?.not_ready ? `, ${run.not_ready} not ready` : '';
  const result = run && (run.failure?.type ?? `${counted(run.files, 'file')}, ${run.versions} new${notReady}`);
  const ended = failed ? `${failed.failure?.type}, then cancelled` : result;
  const state = running?.retry ? `retrying after ${running.retry.failure.type}` : running ? 'running' : ended;
  const next = schedule?.state === 'active' ? schedule.next : schedule?.state;
  return [name, (running ?? run)?.started, state, last_version, next];
}

function feedRow(feed: FeedReport) {
  const last = lastLoadOf(feed);
  const cause = feed.failing ?? feed.waiting ?? feed.gaps.at(-1) ?? feed.waits_for;
  const failure = cause?.failure ?? feed.loaded?.refusal;
  const problem = feed.held ? 'held' : (failure?.type ?? (feed.target?.reason && 'target behind'));
  const { changes, sent } = feed.failing ?? {};
  const progress = changes && `${sent} of ${changes.created + changes.updated + changes.deleted} sent`;
  const state =
    [problem, progress, feed.pending > 0 && `${feed.pending} pending`].filter(Boolean).join(', ') || (last && 'loaded');
  if (feed.failing) {
    const { at, records } = feed.failing;
    return [feed.name, at, state, records, changes?.created, changes?.updated, changes?.deleted, undefined];
  }
  return [feed.name, last?.at, state, feed.loaded?.records, last?.created, last?.updated, last?.deleted, last?.errors];
}
