import { setTimeout as sleep } from 'node:timers/promises';
import type { Services } from '../../platform/services.js';
import { readFirehose, type Firehose } from './firehoses.js';
import type { Ledger } from './ledger.js';
import { leaveNote, ledgerOf, wakeLane } from './ledger-journal.js';
import { isClaimed, listPending } from './pending.js';
import type { FlushReport } from './reports.js';
import { conditionOf, reportOf, reportOfWaiting } from './status.js';

const LOOK_EVERY_MS = { least: 20, most: 500 };
const MOST_FILES_SHOWN = 100;

/**
 * Seals everything accepted so far, and waits until it is delivered, something stops it, or the wait is over. The
 * flush goes on in any case.
 */
export async function flushFirehose(
  services: Services,
  id: string,
  { waitMs, signal }: { waitMs: number; signal?: AbortSignal },
): Promise<FlushReport> {
  const { store, vault } = services;
  const firehose = await readFirehose(vault, id, { evenDeleted: true });
  const journal = ledgerOf(store, id);
  const before = await journal.refresh();
  // A file that was set aside before the flush has not arrived either.
  const setAside = [...before.held.values()].filter(({ fate }) => fate === 'set_aside');
  const earlier = [...setAside, ...before.outbox.values()].map(({ number }) => number);
  const firstNew = before.fileCount + 1;
  const { segments: documents } = await listPending(store, id, 'documents', Infinity);
  const note = await leaveNote(store, id, 'messages');
  const startedMs = Date.now();
  let isAwake = false;
  let lastNew: number | undefined;

  for (;;) {
    isAwake ||= await wakeLane(services, id, 'messages');
    const isSealed = lastNew !== undefined || !(await store.stat(note));
    const ledger = await journal.refresh();
    if (isSealed && documents.every((one) => isClaimed(ledger.lanes.documents, one))) lastNew ??= ledger.fileCount;
    const added = Array.from({ length: (lastNew ?? ledger.fileCount) - firstNew + 1 }, (_, index) => firstNew + index);
    const report = reportOn(ledger, firehose, [...earlier, ...added], isSealed, lastNew !== undefined);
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
    failure: isDone ? undefined : problem?.failure,
    delivered_count: numbers.length - waiting.length - held.length,
    files: [
      ...ledger.recent.filter(({ number }) => wanted.has(number)).map(reportOf),
      ...held.slice(0, MOST_FILES_SHOWN).map(reportOf),
      ...waiting.slice(0, MOST_FILES_SHOWN).map(reportOfWaiting),
    ],
  };
}
