import { proxyActivities } from '@temporalio/workflow';
import type { FirehoseActivities } from '../activities/firehose.js';
import type { Delivered, DeliveryReport } from '../activities/delivery-report.js';
import { timestampOf } from '../domain/layout.js';
import { counted } from '../domain/text.js';
import { MOST_PATHS, namedFiles, shortName, type StepFailure } from '../domain/workflow-steps.js';
import { HEAVY, PATIENT } from './activity-options.js';
import { announce, conclude, drain, reportOf } from './drain.js';
import { WAITING_FOR_TURN } from './in-turn.js';

const activities = (options: typeof PATIENT, label: string) =>
  proxyActivities<FirehoseActivities>({ ...options, ...announce(label) });

/** Sleeps until a firehose's window ends or is flushed, and makes its messages into files. */
export async function aggregate(id: string, name = id): Promise<string> {
  await drain(
    () => [id, name],
    async () => {
      let step = await reportOf(activities(PATIENT, `Seal the due windows of ${shortName(name)}`).sealDueWindows(id));
      if (step === 'heavy')
        step = await reportOf(activities(HEAVY, 'Seal or compact a large window').sealLargeWindows(id));
      if (typeof step === 'string') return step === 'heavy' ? 'again' : step;
      const until = timestampOf(Date.now() + step.waitMs);
      const summary = step.failure
        ? `Wait until ${until} after ${step.failure.type}`
        : `Gather messages until ${until}`;
      return { waitMs: step.waitMs, summary };
    },
  );
  const done = `No messages of ${name} are waiting.`;
  return conclude(done, done, undefined);
}

/**
 * Sends a firehose's outbox, and waits out a partner that is down. It fails if the firehose is parked, or if the run
 * leaves files that need a decision. `retry` carries the count of attempts into a continued run.
 */
export async function deliver(id: string, name = id, retry?: DeliveryReport['retry']): Promise<Delivered> {
  const total: Delivered = { firehose: name, files: 0, rows: 0, bytes: 0, paths: [] };
  let failure: StepFailure | undefined;
  let dueMs = 0;
  await drain(
    () => [id, total.firehose, retry],
    async () => {
      const report = await reportOf(activities(PATIENT, labelOfAttempt(total.firehose, retry, dueMs)).sendOutbox(id));
      const { next, delivered } = report;
      if (delivered) {
        add(total, delivered);
        retry = report.retry;
        failure = report.failure ?? (failure?.type === 'FilesHeld' && report.hasHeld ? failure : undefined);
      }
      dueMs = typeof next === 'object' ? Date.now() + next.waitMs : next === 'idle' ? Infinity : 0;
      if (typeof next === 'string') return next;
      const waiting =
        retry && `Wait ${Math.ceil(next.waitMs / 1000)} s after attempt ${retry.attempt} failed: ${retry.type}`;
      return { waitMs: next.waitMs, summary: (delivered && waiting) ?? WAITING_FOR_TURN };
    },
  );
  const files = total.files > 0 ? namedFiles({ count: total.files, paths: total.paths }) : counted(0, 'file');
  return conclude(total, `${total.firehose}: delivered ${files}.`, failure);
}

/** A wake-up during a wait brings an attempt only if a person has asked for one, or has changed the settings. */
function labelOfAttempt(name: string, retry: DeliveryReport['retry'], dueMs: number): string {
  if (!retry) return `Send the outbox of ${shortName(name)}, attempt 1`;
  if (Date.now() < dueMs) return `See whether ${shortName(name)} has new files or may try again`;
  const files = retry.waiting.count > 0 ? namedFiles(retry.waiting) : `the outbox of ${shortName(name)}`;
  return `Send ${files}, attempt ${retry.attempt + 1}`;
}

function add(total: Delivered, { firehose, files, rows, bytes, paths }: Delivered): void {
  total.firehose = firehose;
  total.files += files;
  total.rows += rows;
  total.bytes += bytes;
  total.paths = [...total.paths, ...paths].slice(-MOST_PATHS);
}
