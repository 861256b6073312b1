import { failureOf, type Failure } from '../../../domain/failures.js';
import { redact } from '../../../domain/redaction.js';
import { durationSetting } from '../../../platform/schemas/duration.js';
import type { StoreServices } from '../../../platform/services.js';
import type { Settings } from '../../../platform/settings.js';
import type { Store } from '../../../platform/store/store.js';
import type { Firehose } from '../firehoses.js';
import { homePrefix, notesPrefix, type Stored } from '../keys.js';
import type { Ledger } from '../ledger.js';
import { retryStateOf } from '../ledger-journal.js';
import { placeOfFirehose } from '../schema.js';

/**
 * Tells a slow delivery from a stalled one. The ledger shows only settled files and failed attempts, so a long attempt
 * also writes a progress report at intervals. An attempt that takes seconds writes none.
 */

interface Report {
  atMs: number;
  /** When this attempt or an earlier one last made progress. */
  movedMs?: number;
  /** The cause to show if there is no progress. */
  cause?: Failure;
}

type Step = 'sealing' | 'logging in' | 'sending';

/** The limit leaves time for a killed worker to be noticed, and for the next one's first report. */
const REPORTS_PER_LIMIT = 9;
/** After this many tries of one file, uploaded bytes no longer count as progress. */
const MOST_TRIES_WITH_PROGRESS = 4;
/** A session that waits for a connection calls `onProgress` every second. */
const QUEUED_WITHIN_MS = 2_000;

export const progressLimitMsOf = (settings: Settings): number =>
  durationSetting(settings, 'QUAYSIDE_PROGRESS_LIMIT', '45s');

const reportKey = (id: string): string => `${homePrefix(id)}progress.json`;
const stalled = (message: string): Failure => ({ type: 'Stalled', message });

/** When any delivery of this process last made progress, by its target. */
const targetMovedMs = new Map<string, number>();

/** Watches one try at a firehose's outbox, until `stop`. */
export class ProgressWatch {
  private readonly everyMs: number;
  private readonly timer: NodeJS.Timeout;
  private readonly startedMs = Date.now();
  private readonly target: string;
  private step: Step | undefined;
  private stepMs = 0;
  private heardMs = 0;
  private movedMs: number | undefined;
  private writing: Promise<void> | undefined;

  constructor(
    private readonly services: StoreServices,
    private readonly firehose: Firehose,
  ) {
    this.target = placeOfFirehose(firehose.config).name;
    this.everyMs = progressLimitMsOf(services.settings) / REPORTS_PER_LIMIT;
    this.timer = setInterval(() => {
      if (this.step) this.writing ??= this.report(this.cause()).finally(() => (this.writing = undefined));
    }, this.everyMs);
  }

  get quietSinceMs(): number {
    return this.movedMs ?? this.startedMs;
  }

  async during<Result>(step: Step, work: () => Promise<Result>): Promise<Result> {
    [this.step, this.stepMs] = [step, Date.now()];
    try {
      return await work();
    } finally {
      this.step = undefined;
    }
  }

  /** For the session's `onProgress`. */
  readonly heard = (): void => {
    this.heardMs = Date.now();
    // Some servers open a file and then hang. So a reply at the start of an attempt does not count as progress.
    if (this.step === 'sending' && this.heardMs - this.stepMs > this.everyMs / 2) this.moved();
    // Waiting for a connection counts as progress while other deliveries to the same server make progress.
    else if (this.step === 'logging in' && this.heardMs - (targetMovedMs.get(this.target) ?? 0) < this.everyMs)
      this.movedMs = this.heardMs;
  };

  moved(): void {
    targetMovedMs.set(this.target, (this.movedMs = Date.now()));
  }

  /** `error` is what ended the try, if the ledger does not have it. */
  async stop(error?: unknown): Promise<void> {
    clearInterval(this.timer);
    await this.writing;
    const failure = error === undefined ? undefined : failureOf(error);
    if (failure && failure.type !== 'StoreUnavailable' && failure.type !== 'Cancelled')
      await this.report({ type: failure.type, message: redact(failure.message) });
  }

  private cause(): Failure {
    const { step, target } = this;
    if (step === 'sealing') return stalled('The worker is still reading and packing the files that were accepted.');
    if (step === 'sending') return stalled(`${target} has stopped answering during an upload.`);
    return Date.now() - this.heardMs < QUEUED_WITHIN_MS
      ? stalled(
          `All connections to ${target} are in use by other work. If the server allows it, raise max_connections.`,
        )
      : stalled(`${target} does not answer the login.`);
  }

  /** Never fails. The status reports a bucket that refuses writes separately. */
  private async report(cause: Failure): Promise<void> {
    const store = this.services.store.with({ attempts: 1 });
    const key = reportKey(this.firehose.id);
    try {
      const movedMs = this.movedMs ?? (await store.getJson<Report>(key))?.movedMs;
      await store.putJson(key, { atMs: Date.now(), movedMs, cause } satisfies Report);
    } catch {}
  }
}

/** Resets the stall timer after an operator's retry. */
export function restartProgress(store: Store, id: string): Promise<void> {
  return store.putJson(reportKey(id), { atMs: Date.now(), movedMs: Date.now() } satisfies Report);
}

/**
 * Since when and why the waiting files have made no progress, if that is longer than the limit. It reads the bucket
 * only if the ledger shows no progress. `documents` are those that are not in the outbox yet.
 */
export async function findStall(
  { store, settings }: StoreServices,
  firehose: Firehose,
  ledger: Ledger,
  documents: Stored[],
): Promise<{ sinceMs: number; cause: Failure } | undefined> {
  const limitMs = progressLimitMsOf(settings);
  const isLongAgo = (timeMs: number) => Date.now() - timeMs > limitMs;
  const retryState = retryStateOf(ledger, firehose);
  const outbox = [...ledger.outbox.values()];
  const sealedMs = earliest(outbox.map((file) => file.sealedMs));
  const acceptedMs = earliest(documents.map((one) => one.acceptedMs));
  const settledMs = [...ledger.recent, ...ledger.held.values()]
    .filter(({ fate }) => fate !== 'dismissed')
    .reduce((latest, file) => Math.max(latest, file.settledMs), 0);
  if (!isLongAgo(Math.max(Math.min(sealedMs, acceptedMs), settledMs))) return undefined;

  const [report, notes] = await Promise.all([
    store.getJson<Report>(reportKey(firehose.id)),
    store.listAll(notesPrefix(firehose.id, 'documents'), { limit: 1_000 }),
  ]);
  // A large window's `sealedMs` is long before it reaches the outbox. The time of its note says when it did.
  const announcedMs = earliest([...notes.map(({ modifiedMs }) => modifiedMs), retryState?.sinceMs ?? Infinity]);
  const hasTooManyTries = retryState !== undefined && (outbox[0]?.tries ?? 0) > MOST_TRIES_WITH_PROGRESS;
  const movedMs = hasTooManyTries ? 0 : (report?.movedMs ?? 0);
  const sinceMs = Math.max(Math.min(Math.max(sealedMs, announcedMs), acceptedMs), settledMs, movedMs);
  if (!isLongAgo(sinceMs)) return undefined;
  const reported = report && !isLongAgo(report.atMs) ? report.cause : undefined;
  const unattended = stalled('No worker is sending the files. Check that one runs, and look at its log.');
  return { sinceMs, cause: retryState?.failure ?? reported ?? unattended };
}

export const earliest = (timesMs: number[]): number => timesMs.reduce((one, other) => Math.min(one, other), Infinity);
