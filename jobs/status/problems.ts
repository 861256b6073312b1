import { groupBy } from '../../domain/grouping.js';
import { shortTime } from '../../domain/layout.js';
import { counted, quotedList } from '../../domain/text.js';
import type { InputStatus } from '../firehose/reports.js';
import type { Facts, FeedReport, FirehoseReport, Problem, SourceStatus } from './schema.js';

type Finding = Pick<Problem, 'kind' | 'message'>;

export const TITLES: Record<Problem['kind'], string> = {
  run_failed: 'Run failed',
  source_waiting: 'Server does not answer',
  file_overdue: 'File did not come',
  done_file_missing: 'Done-file did not come',
  schedule_missing: 'Schedule is missing',
  forward_failed: 'Files are not forwarded',
  load_held: 'Load is held',
  load_failed: 'Load failed',
  load_incomplete: 'Load is incomplete',
  file_out_of_order: 'File is out of order',
  target_behind: 'Target lacks records',
  table_shared: 'Table has two feeds',
  firehose_parked: 'Firehose is parked',
  firehose_lagging: 'Firehose is lagging',
  files_held: 'Files need a decision',
  input_failing: 'Input is failing',
  store_unwritable: 'The bucket takes no writes',
  config_unreadable: 'Configuration cannot be read',
  temporal_down: 'Temporal does not answer',
  no_worker: 'No worker is running',
  notify_failing: 'Events do not get through',
  alerts_failing: 'Alerts do not get through',
};

/** However many attempts a source allows, a target that has been away for this long is a problem. */
const RETRY_QUIETLY_MS = 60_000;

/** Longer than any upload, and short enough that the second run of a daily source reports it. */
const UNMARKED_QUIETLY_MS = 12 * 3_600_000;

/** By the failure's type. Any other is `load_failed`. */
const FEED_PROBLEMS: Record<string, Problem['kind']> = {
  TooManyDeletions: 'load_held',
  FileIncomplete: 'load_held',
  FileResent: 'load_held',
  NeedsFeed: 'load_held',
  PartlyLoaded: 'load_incomplete',
  FileOutOfOrder: 'file_out_of_order',
  TargetEmptied: 'target_behind',
};

const explain = ({ type, message }: { type: string; message: string }): string => `${type}: ${message}`;

/** Decides what counts as a problem, for the command, the page, the alerts and the metrics alike. */
export function findProblems({ at, sources, feeds, firehoses }: Facts, lagLimitMs: number): Problem[] {
  const nowMs = Date.parse(at);
  return [
    ...sources.flatMap((source) => named('source', source.name, source.name, ofSource(source, nowMs, lagLimitMs))),
    ...feeds.flatMap((feed) => named('feed', feed.name, feed.name, ofFeed(feed, nowMs))),
    ...firehoses.flatMap((one) => named('firehose', one.id, one.name ?? one.path, ofFirehose(one, nowMs - lagLimitMs))),
  ];
}

export const systemProblem = (kind: Problem['kind'], message: string): Problem[] =>
  named('system', 'quayside', 'Quayside', [{ kind, message }]);

const named = (about: Problem['about'], subject: string, label: string, findings: Iterable<Finding>): Problem[] =>
  Array.from(findings, ({ kind, message }) => ({ kind, about, subject, label, title: TITLES[kind], message }));

function* ofSource(source: SourceStatus, nowMs: number, lagLimitMs: number): Generator<Finding> {
  const { last_run: run, last_version: last, expected_by: due, schedule, waiting, unmarked } = source;
  const { failure: cause } = source.failed_run ?? run ?? {};
  if (cause && cause.type !== 'Cancelled') yield { kind: 'run_failed', message: explain(cause) };
  if (waiting)
    yield { kind: 'source_waiting', message: `No answer since ${waiting.since}. ${explain(waiting.failure)}` };
  if (due && Date.parse(due) < nowMs) {
    const before = last ? `The last one came at ${last}.` : 'None has come yet.';
    yield { kind: 'file_overdue', message: `A new file was expected by ${due}. ${before}` };
  }
  // Only a run can tell that the done-file has still not come.
  if (unmarked && run && !run.failure && Date.parse(run.started) - Date.parse(unmarked.since) >= UNMARKED_QUIETLY_MS) {
    const advice = 'Check ready.done_file, ask the partner, or leave the file out with exclude.';
    const message = `Since ${unmarked.since}, ${unmarked.path} waits for ${unmarked.marker}. ${advice}`;
    yield { kind: 'done_file_missing', message };
  }
  const unsent = (source.forward ?? []).flatMap(({ firehose, waiting: files, oldest, failure }) => {
    if (!failure && !(oldest && Date.parse(oldest) < nowMs - lagLimitMs)) return [];
    const backlog = oldest ? `Waiting for the firehose ${firehose} since ${oldest}: ${counted(files, 'file')}. ` : '';
    return backlog + (failure?.message ?? `See \`quayside firehose show ${firehose}\`.`);
  });
  if (unsent.length > 0) yield { kind: 'forward_failed', message: unsent.join(' ') };
  if (schedule?.state === 'missing')
    yield { kind: 'schedule_missing', message: 'Temporal has no schedule for this source. Run `quayside apply`.' };
}

/** What is wrong with a feed's versions. `at` and `file` are absent if the cause is not one version. */
export interface FeedCause {
  kind: Problem['kind'];
  failure: { type: string; message: string };
  at?: string;
  file?: string;
  /** The feed has gone on without this version. */
  isGap?: true;
}

/** The first cause of each kind is the one that its problem tells of. */
export function causesOf({ waiting, gaps, failing, loaded, waits_for }: FeedReport, nowMs: number): FeedCause[] {
  const isLasting = failing?.since !== undefined && nowMs - Date.parse(failing.since) >= RETRY_QUIETLY_MS;
  return [
    ...(failing && (failing.stopped || isLasting) ? [failing] : []),
    ...(waiting ? [waiting] : []),
    ...gaps.toReversed().map((gap) => ({ ...gap, isGap: true as const })),
    ...(waits_for?.failure ? [{ failure: waits_for.failure }] : []),
    ...(loaded?.refusal ? [{ failure: loaded.refusal }] : []),
  ].map((cause) => ({ ...cause, kind: FEED_PROBLEMS[cause.failure.type] ?? 'load_failed' }));
}

/** A feed has at most one problem of each kind, because an alert is identified by feed and kind. */
function* ofFeed(feed: FeedReport, nowMs: number): Generator<Finding> {
  const { target, shares_table_with: sharers = [] } = feed;
  const causes = causesOf(feed, nowMs);
  for (const [first, ...others] of groupBy(causes, ({ kind }) => kind)) {
    const files = others.flatMap(({ isGap, file, at }) => (isGap ? (file ?? at!) : []));
    const more = files.length > 0 ? ` Also not loaded in full: ${quotedList(files)}.` : '';
    yield { kind: first.kind, message: explain(first.failure) + more };
  }
  if (target?.reason && !causes.some(({ kind }) => kind === 'target_behind'))
    yield { kind: 'target_behind', message: target.reason };
  if (sharers.length > 0) {
    const advice = 'Give each feed a table of its own, or `shared: true` if their keys never overlap';
    yield { kind: 'table_shared', message: `${sharers.join(', ')} can overwrite and delete its rows. ${advice}.` };
  }
}

function* ofFirehose(firehose: FirehoseReport, lagsBeforeMs: number): Generator<Finding> {
  const { state, problem, backlog, set_aside_count: setAside, unconfirmed_count: unconfirmed } = firehose;
  const cause = problem ? explain(problem.failure) : '';
  if (state === 'parked' || state === 'blocked') yield { kind: 'firehose_parked', message: cause };
  else if (backlog.stalled_since) {
    const since = `No progress since ${shortTime(backlog.stalled_since)}`;
    yield { kind: 'firehose_lagging', message: `${since}, with ${counted(backlog.files, 'file')} waiting. ${cause}` };
  } else if (backlog.oldest && Date.parse(backlog.oldest) < lagsBeforeMs) {
    const waiting = `${counted(backlog.files, 'file')} and ${counted(backlog.unsealed_messages, 'unsealed message')}`;
    yield { kind: 'firehose_lagging', message: `Due since ${shortTime(backlog.oldest)}: ${waiting}. ${cause}`.trim() };
  }
  const held = [
    setAside > 0 && `${counted(setAside, 'file')} set aside: ${firehose.set_aside[0]?.reason}`,
    unconfirmed > 0 && `${counted(unconfirmed, 'file')} unconfirmed: ask the partner, then resend or dismiss.`,
  ].filter(Boolean);
  if (held.length > 0) yield { kind: 'files_held', message: held.join(' ') };
  if (firehose.input) yield* ofInput(firehose.input, lagsBeforeMs);
}

function* ofInput(
  { table, state, problem, held, set_aside, ...input }: InputStatus,
  lagsBeforeMs: number,
): Generator<Finding> {
  const isLasting = state === 'parked' || (problem?.since !== undefined && Date.parse(problem.since) < lagsBeforeMs);
  const unsent = input.held_count + input.set_aside_count;
  if (problem && isLasting) yield { kind: 'input_failing', message: `${table}: ${explain(problem.failure)}` };
  else if (input.runs?.waiting && Date.parse(input.runs.waiting.since) < lagsBeforeMs) {
    const { for: cause, since } = input.runs.waiting;
    yield { kind: 'input_failing', message: `${table}: a run has waited since ${shortTime(since)} for ${cause}.` };
  } else if (unsent > 0)
    yield {
      kind: 'input_failing',
      message: `${table}: ${counted(unsent, 'file')} not sent. ${(held[0] ?? set_aside[0])?.reason}`,
    };
}
