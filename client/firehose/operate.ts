import { setTimeout as sleep } from 'node:timers/promises';
import { QuaysideError, type FailureType } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import { counted } from '../../domain/text.js';
import type { CheckReport, FirehoseStatus, RunReport } from '../../jobs/firehose/reports.js';
import type { Status } from '../../jobs/status/schema.js';
import { firehosePath } from '../library/firehoses.js';
import { printNotice, printResult, type JsonOption } from '../output.js';
import { callApi } from './call-api.js';
import { fileTable } from './files.js';
import { checkLines, describeRun } from './reports.js';

const POLL_EVERY_MS = 1_000;
/** The whole status costs far more than one firehose's status, so it is requested less often. */
const WHOLE_STATUS = { firstPoll: 3, everyPolls: 30 };

export async function check(id: string, options: JsonOption & { acceptHostKey?: boolean }): Promise<void> {
  const path = firehosePath(id, `/check${options.acceptHostKey ? '?accept_host_key=true' : ''}`);
  printResult(options, await callApi<CheckReport>('POST', path), checkLines);
}

export async function retry(id: string, options: JsonOption & { skipMissing?: boolean }): Promise<void> {
  const path = firehosePath(id, options.skipMissing ? '/retry?skip_missing=true' : '/retry');
  printResult(options, await callApi<{ files: number }>('POST', path), ({ files }) => [
    `${counted(files, 'file')} to send.`,
  ]);
}

type WaitOptions = JsonOption & { wait: string };

export const flush = (id: string, options: WaitOptions): Promise<void> => deliverAndWait('flush', id, options);
export const run = (id: string, options: WaitOptions): Promise<void> => deliverAndWait('run', id, options);

async function deliverAndWait(action: 'flush' | 'run', id: string, options: WaitOptions): Promise<void> {
  const answered = new AbortController();
  void printCausesOfDelay(id, answered.signal);
  const path = firehosePath(id, `/${action}?wait=${encodeURIComponent(options.wait)}`);
  const report = await callApi<RunReport>('POST', path).finally(() => answered.abort());
  const { state, failure, files, delivered_count, waiting_for } = report;
  printResult(options, report, () => [
    ...(report.run ? [`Run ${describeRun(report.run)}`] : []),
    ...fileTable(files),
    ...(state === 'delivered' || delivered_count > 0 ? [`Delivered ${counted(delivered_count, 'file')}.`] : []),
  ]);
  if (state === 'delivered') return;
  if (state === 'incomplete')
    throw new QuaysideError(
      'FileRefused',
      `Some files were set aside or are unconfirmed. See \`quayside firehose show ${id}\`.`,
    );
  const outlook =
    state === 'waiting'
      ? `Not delivered within ${options.wait}. ${action === 'run' ? 'The run' : 'Delivery'} continues in the background.`
      : state === 'failed'
        ? 'Nothing was sent.'
        : `The firehose is ${state}.`;
  const isQuerying = action === 'run' && !report.run;
  const guess = waiting_for
    ? `It waits for ${waiting_for}.`
    : isQuerying
      ? 'The query has not ended.'
      : 'Is a worker running?';
  throw new QuaysideError((failure?.type ?? 'Stalled') as FailureType, `${outlook} ${failure?.message ?? guess}`);
}

/** Prints each cause once. A failed status request is ignored, because the flush itself reports an API that is down. */
async function printCausesOfDelay(id: string, signal: AbortSignal): Promise<void> {
  const printed = new Set<string>();
  for (let poll = 1; await sleep(POLL_EVERY_MS, true, { signal }).catch(() => false); poll++) {
    const causes = await findCauses(id, poll % WHOLE_STATUS.everyPolls === WHOLE_STATUS.firstPoll, signal).catch(
      () => [],
    );
    printNotice(causes.filter((cause) => !printed.has(cause)));
    for (const cause of causes) printed.add(cause);
  }
}

async function findCauses(id: string, mayAskForAll: boolean, signal: AbortSignal): Promise<string[]> {
  const { state, problem, input } = await callApi<FirehoseStatus>('GET', firehosePath(id, '/status'), { signal });
  if (state === 'stalled' && problem && !mayAskForAll) return [`No progress. ${problem.failure.message}`];
  const nextTryMs = Date.parse(problem?.next_try ?? '');
  const causes =
    problem && nextTryMs
      ? [
          `Attempt ${problem.attempts} failed; next try at ${timestampOf(nextTryMs)}. ${problem.failure.type}: ${problem.failure.message}`,
        ]
      : [];
  const { waiting } = input?.runs ?? {};
  if (waiting && Date.parse(waiting.since) < Date.now()) causes.push(`The query waits for ${waiting.for}.`);
  if (input?.state === 'retrying') causes.push(`The input is tried again. ${input.problem?.failure.message}`);
  if (!mayAskForAll || nextTryMs > Date.now()) return causes;
  const { problems } = await callApi<Status>('GET', '/v1/status', { signal });
  const stoppages = problems.filter(({ kind }) => kind === 'no_worker' || kind === 'temporal_down');
  return [...causes, ...stoppages.map(({ title, message }) => `${title}. ${message}`)];
}
