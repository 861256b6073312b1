import { setTimeout as sleep } from 'node:timers/promises';
import { isTransient, QuaysideError } from '../../domain/failures.js';
import type { Services } from '../../platform/services.js';
import { recordEvent } from '../events/record-events.js';
import { readFirehose, type Firehose } from './firehoses.js';
import { journalOf, liveInputOf, problemOf, retryStateOf, summaryOf } from './input/poll.js';
import { retryInput } from './input/schedule.js';
import type { Ledger, SealedRun } from './ledger.js';
import { leaveNote, ledgerOf, wakeLane } from './ledger-journal.js';
import { isClaimed, listPending } from './pending.js';
import type { FlushReport, RunReport } from './reports.js';
import { conditionOf, reportOf, reportOfWaiting } from './status.js';

const LOOK_EVERY_MS = { least: 20, most: 500 };
const MOST_FILES_SHOWN = 100;

interface Wait {
  waitMs: number;
  signal?: AbortSignal;
}

/**
 * Seals everything accepted so far, and waits until it is delivered, something stops it, or the wait is over. The
 * flush goes on in any case.
 */
export async function flushFirehose(services: Services, id: string, wait: Wait): Promise<FlushReport> {
  const { store, vault } = services;
  const firehose = await readFirehose(vault, id, { evenDeleted: true });
  const journal = ledgerOf(store, id);
  const before = await journal.refresh();
  // A file that was set aside before the flush has not arrived either.
  const setAside = [...before.held.values()].filter(({ fate }) => fate === 'set_aside');
  const earlier = [...setAside, ...before.outbox.values()].map(({ number }) => number);
  const firstNew = before.fileCount + 1;
  const { segments: documents } = await listPending(store, id, 'documents', Infinity);
  await recordEvent(services, { type: 'flush', subject: id, about: 'firehose' });
  const note = await leaveNote(store, id, 'messages');
  let isAwake = false;
  let lastNew: number | undefined;

  return untilSettled(wait, async () => {
    isAwake ||= await wakeLane(services, id, 'messages');
    const isSealed = lastNew !== undefined || !(await store.stat(note));
    const ledger = await journal.refresh();
    if (isSealed && documents.every((one) => isClaimed(ledger.lanes.documents, one))) lastNew ??= ledger.fileCount;
    const added = Array.from({ length: (lastNew ?? ledger.fileCount) - firstNew + 1 }, (_, index) => firstNew + index);
    return reportOn(ledger, firehose, [...earlier, ...added], isSealed, lastNew !== undefined);
  });
}

/** Runs the firehose's query now, and waits as a flush does for the files of that run. The run goes on in any case. */
export async function runFirehose(services: Services, id: string, wait: Wait): Promise<RunReport> {
  const { store, vault } = services;
  const firehose = await readFirehose(vault, id);
  const input = liveInputOf(firehose);
  if (!input?.runs)
    throw new QuaysideError('BadConfiguration', `The firehose ${id} has no sql input to run. Use flush for messages.`);
  const { runs } = input;
  const journal = journalOf(store, id, input);
  await journal.refresh();
  await recordEvent(services, { type: 'run', subject: id, about: 'firehose' });
  const { atMs } = await journal.append((cursor) => runs.requestEntry(cursor));
  await retryInput(services, firehose);
  let sealed: SealedRun | undefined;

  return untilSettled<RunReport>(wait, async () => {
    const cursor = sealed ? journal.state : await journal.refresh();
    const ledger = await ledgerOf(store, id).refresh();
    sealed ??= ledger.inputRuns?.find(({ reached }) => (reached.requestMs ?? 0) >= atMs);
    if (sealed) {
      const numbers = Array.from({ length: sealed.files }, (_, index) => sealed!.firstFile + index);
      return { ...reportOn(ledger, firehose, numbers, true, true), run: summaryOf(sealed) };
    }
    const retryState = retryStateOf(cursor, firehose);
    return {
      state: retryState && !isTransient(retryState.failure) ? 'failed' : 'waiting',
      ...(retryState && problemOf(retryState)),
      waiting_for: runs.reportOn(cursor, ledger.inputRuns?.at(-1)).waiting?.cause,
      delivered_count: 0,
      files: [],
    };
  });
}

async function untilSettled<Report extends { state: string }>({ waitMs, signal }: Wait, look: () => Promise<Report>) {
  const startedMs = Date.now();
  for (;;) {
    const report = await look();
    if (report.state !== 'waiting' || signal?.aborted || Date.now() - startedMs >= waitMs) return report;
    await sleep(Math.min(LOOK_EVERY_MS.most, LOOK_EVERY_MS.least + (Date.now() - startedMs) / 50));
  }
}

function reportOn(
  ledger: Ledger,
  firehose: Firehose,
  numbers: number[],
  isSealed: boolean,
  isAll: boolean,
): FlushReport {
  const waiting = numbers.flatMap((number) => ledger.outbox.get(number) ?? []);
  const held = numbers.flatMap((number) => ledger.held.get(number) ?? []);
  const wanted = new Set(numbers);
  const { state: condition, problem } = conditionOf(ledger, firehose);
  const isDone = isAll && waiting.length === 0;
  const isStopped = condition === 'blocked' || (condition === 'parked' && isSealed);
  return {
    state: isDone ? (held.length > 0 ? 'incomplete' : 'delivered') : isStopped ? condition : 'waiting',
    ...(!isDone && problem),
    delivered_count: numbers.length - waiting.length - held.length,
    files: [
      ...ledger.recent.filter(({ number }) => wanted.has(number)).map(reportOf),
      ...held.slice(0, MOST_FILES_SHOWN).map(reportOf),
      ...waiting.slice(0, MOST_FILES_SHOWN).map(reportOfWaiting),
    ],
  };
}
