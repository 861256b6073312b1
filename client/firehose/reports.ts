import { shortTime } from '../../domain/layout.js';
import { counted, formatBytes } from '../../domain/text.js';
import type { CheckReport, FirehoseStatus, InputStatus, RunSummary } from '../../jobs/firehose/reports.js';
import { firehosePath } from '../library/firehoses.js';
import { printResult, table, type JsonOption } from '../output.js';
import { callApi } from './call-api.js';
import { fileTable } from './files.js';

export async function list(options: JsonOption): Promise<void> {
  printResult(options, await callApi<FirehoseStatus[]>('GET', '/v1/firehoses'), firehoseTable);
}

export const checkLines = ({ host_key, steps, left_behind, warning }: CheckReport): string[] => [
  ...(host_key ? [`Host key: ${host_key.type} ${host_key.fingerprint}`] : []),
  `Works: ${steps.join(', ')}`,
  ...(left_behind
    ? [`The key may not delete, so the empty test file ${left_behind} stays. The partner can delete it.`]
    : []),
  ...(warning ? [warning] : []),
];

export function firehoseTable(statuses: FirehoseStatus[]): string[] {
  return table(
    ['ID', 'NAME', 'TARGET', 'PERIOD', 'STATE', 'OPEN', 'BACKLOG', 'HELD', 'LAST DELIVERY'],
    statuses.map((status) => [
      status.id,
      status.name ?? status.path,
      status.target,
      status.period,
      stateOf(status),
      status.window.messages,
      status.backlog.files,
      status.set_aside_count + status.unconfirmed_count,
      status.recent[0] && shortTime(status.recent[0].at),
    ]),
  );
}

export async function show(id: string, options: JsonOption): Promise<void> {
  printResult(options, await callApi<FirehoseStatus>('GET', firehosePath(id, '/status')), (status) => {
    const { problem, window, backlog, totals } = status;
    const facts = [
      ['Name', status.name],
      ['Delivers', `${status.path} to ${status.target}${status.input?.runs ? '' : `, every ${status.period}`}`],
      ['State', stateOf(status)],
      ['Cause', problem && `${problem.failure.type}: ${problem.failure.message}`],
      ['Attempts', problem?.attempts ? `${problem.attempts} failed` : undefined],
      ['Next try', problem?.next_try && shortTime(problem.next_try)],
      ['Open window', `${counted(window.messages, 'message')}, until ${shortTime(window.end)}`],
      ['Backlog', backlog.oldest ? describeBacklog(backlog, backlog.oldest) : 'none'],
      ['Counts', status.partial_counts ? 'more is waiting than is counted here' : undefined],
      ['Delivered', `${counted(totals.files, 'file')}, ${counted(totals.rows, 'row')}, ${formatBytes(totals.bytes)}`],
      ...(status.input ? inputFacts(status.input) : []),
    ];
    const files = fileTable([...status.set_aside, ...status.unconfirmed, ...status.waiting, ...status.recent]);
    return [
      ...facts.flatMap(([label, fact]) => (fact ? `${`${label}:`.padEnd(13)}${fact}` : [])),
      ...(files.length > 0 ? ['', ...files] : []),
    ];
  });
}

function inputFacts(input: InputStatus): (string | undefined)[][] {
  const { table, state, problem, last_poll: lastPoll, files_taken: taken, files_waiting: waiting } = input;
  const counts = `${taken} taken, ${waiting} waiting, ${input.held_count} held, ${input.set_aside_count} set aside`;
  const condition = [
    ['Input', `${table}: ${state}`],
    ['Input cause', problem && `${problem.failure.type}: ${problem.failure.message}`],
    ['Input tries', problem?.attempts ? `${problem.attempts} failed` : undefined],
    ['Input retry', problem?.next_try && shortTime(problem.next_try)],
  ];
  if (input.runs) {
    const { last, next, due, waiting: wait } = input.runs;
    return [
      ...condition,
      ['Last run', last ? describeRun(last) : 'none'],
      ['Due run', due ? (wait ? `waits for ${wait.for}` : 'not yet finished') : undefined],
      ['Next run', next ? shortTime(next) : 'only when you start it'],
    ];
  }
  return [
    ...condition,
    ['Last poll', lastPoll ? shortTime(lastPoll) : 'none'],
    ['Input files', counts],
    ...input.held.map(({ id, partition, reason }) => ['Held', `${id} ${partition}: ${reason}`]),
    ...input.set_aside.map(({ id, partition, reason }) => ['Set aside', `${id} ${partition}: ${reason}`]),
  ];
}

export function describeRun({ number, time, manual, from, to, rows, files }: RunSummary): string {
  const window = to ? ` from ${from ? shortTime(from) : 'the beginning'} to ${shortTime(to)}` : '';
  const cause = `${manual ? 'started' : 'scheduled'} at ${shortTime(time)}`;
  return `${number}, ${cause}: ${counted(rows, 'row')}${window}, in ${counted(files, 'file')}`;
}

/** A firehose whose input has trouble is not shown as ok, though its deliveries are. */
function stateOf({ state, deleted, input }: FirehoseStatus): string {
  const hasFailed = input?.runs && input.state === 'parked';
  const trouble = hasFailed ? 'query failed' : input && input.state !== 'ok' && `input ${input.state}`;
  return [trouble && state === 'ok' ? '' : state, deleted && 'deleted', trouble].filter(Boolean).join(', ');
}

const describeBacklog = (
  { files, unsealed_messages: messages, bytes }: FirehoseStatus['backlog'],
  oldest: string,
): string =>
  `${counted(files, 'file')} and ${counted(messages, 'unsealed message')}, ${formatBytes(bytes)}, since ${shortTime(oldest)}`;
