import { timestampOf } from '../domain/layout.js';
import { MOST_PATHS, namedFiles, withoutRows, type SomeFiles, type StepFailure } from '../domain/workflow-steps.js';
import type { DeliverStep } from '../jobs/firehose/delivery/deliver.js';
import type { Firehose } from '../jobs/firehose/firehoses.js';
import type { DeliveryRetryState, Ledger } from '../jobs/firehose/ledger.js';
import { retryStateOf } from '../jobs/firehose/ledger-journal.js';
import { remotePathOf, type OutboxFile } from '../jobs/firehose/outbox-file.js';

export interface Delivered {
  /** Its name, or else its id. */
  firehose: string;
  files: number;
  rows: number;
  bytes: number;
  /** Of the last few files. */
  paths: string[];
}

/** What one try at an outbox did, for the workflow's history. */
export interface DeliveryReport extends Pick<DeliverStep, 'next'> {
  /** Absent if the try got no turn at the server. */
  delivered?: Delivered;
  /** The last attempt that failed, for as long as none has succeeded. */
  retry?: { attempt: number; type: string; waiting: SomeFiles };
  /** Some files are set aside or unconfirmed. */
  hasHeld?: boolean;
  failure?: StepFailure;
}

const LONGEST_CAUSE = 2_000;

const someOf = (files: OutboxFile[]): SomeFiles => ({
  count: files.length,
  paths: files.slice(0, MOST_PATHS).map(remotePathOf),
});

/** Call it with the ledger before a try. The function that it returns compares that with the ledger after the try. */
export function reporterFrom(firehose: Firehose, before: Ledger): (after: Ledger, step: DeliverStep) => DeliveryReport {
  const name = firehose.config.name ?? firehose.id;
  const [totals, earlierRetry] = [{ ...before.totals }, retryStateOf(before, firehose)];
  const settledMs = new Map([...before.recent, ...before.held.values()].map((file) => [file.number, file.settledMs]));

  return (after, { next }) => {
    const settled = [...after.recent, ...after.held.values()].filter(
      (one) => settledMs.get(one.number) !== one.settledMs,
    );
    const held = settled.filter(({ number }) => after.held.has(number));
    const retry = retryStateOf(after, firehose);
    const waiting = someOf([...after.outbox.values()]);
    // A wake-up during a wait makes no attempt.
    const hasFailed = retry && (retry.nextTryMs === undefined || retry.nextTryMs !== earlierRetry?.nextTryMs);
    const { failure: blocking } = after.lanes.documents;
    return {
      next,
      delivered: {
        firehose: name,
        files: after.totals.files - totals.files,
        rows: after.totals.rows - totals.rows,
        bytes: after.totals.bytes - totals.bytes,
        paths: someOf(settled.filter(({ fate }) => fate === 'delivered')).paths,
      },
      retry: retry && { attempt: retry.attempts, type: retry.failure.type, waiting },
      hasHeld: after.held.size > 0,
      failure: hasFailed
        ? failureOfAttempt(name, retry, waiting)
        : held.length > 0
          ? failureOfHeld(name, held)
          : blocking && withoutRows(`${name} cannot put its files in the outbox`, blocking),
    };
  };
}

function failureOfAttempt(name: string, retry: DeliveryRetryState, waiting: SomeFiles): StepFailure {
  const { failure, attempts, nextTryMs } = retry;
  const what = nextTryMs ? `${name}: attempt ${attempts} failed` : `${name} is parked after attempt ${attempts}`;
  const files = waiting.count > 0 ? `, with ${namedFiles(waiting)} waiting` : '';
  const outlook = nextTryMs ? ` The next try is at ${timestampOf(nextTryMs)}.` : '';
  return { type: failure.type, message: `${what}${files}.${outlook} ${failure.message.slice(0, LONGEST_CAUSE)}` };
}

const failureOfHeld = (name: string, held: OutboxFile[]): StepFailure => ({
  type: 'FilesHeld',
  message: `${name}: set aside or unconfirmed: ${namedFiles(someOf(held))}. \`quayside status\` says why.`,
});
