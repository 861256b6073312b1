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
 * Tells a delivery that is slow from one that is stuck. The ledger shows only files that are settled and tries that
 * have failed, so a try that lasts also writes a report now and then. One that is over in seconds writes none.
 */

interface Report {
  atMs: number;
  /** When this try or an earlier one last got anywhere, if one did. */
  movedMs?: number;
  /** What is in the way, if it gets nowhere. */
  cause?: Failure;
}

export type Step = 'sealing' | 'logging in' | 'sending';

/** The limit leaves time for a killed worker to be noticed, and for the next one's first report. */
const REPORTS_PER_LIMIT = 9;
/** An upload that is begun this often gets nowhere, however its bytes move. */
const HOPELESS_TRIES = 4;
/** A session says each second that it waits for a connection. */
const QUEUED_WITHIN_MS = 2_000;

export const progressLimitMsOf = (settings: Settings): number =>
  durationSetting(settings, 'QUAYSIDE_PROGRESS_LIMIT', '45s');

const reportKey = (id: string): string => `${homePrefix(id)}progress.json`;
const stalled = (message: string): Failure => ({ type: 'Stalled', message });

/** When any delivery of this process last got anywhere, by its target. */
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
    // A server that opens a file and then goes quiet answers at the start of every try.
    if (this.step === 'sending' && this.heardMs - this.stepMs > this.everyMs / 2) this.moved();
    // A queue for a connection moves while the deliveries at its head do.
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

  /** Never fails: a store that takes no writes is a problem of its own. */
  private async report(cause: Failure): Promise<void> {
    const store = this.services.store.with({ attempts: 1 });
    const key = reportKey(this.firehose.id);
    try {
      const movedMs = this.movedMs ?? (await store.getJson<Report>(key))?.movedMs;
      await store.putJson(key, { atMs: Date.now(), movedMs, cause } satisfies Report);
    } catch {}
  }
}

/** Gives a delivery that an operator has just started afresh the time to get going. */
export function restartProgress(store: Store, id: string): Promise<void> {
  return store.putJson(reportKey(id), { atMs: Date.now(), movedMs: Date.now() } satisfies Report);
}

/**
 * Since when and why the files that wait have got nowhere, if that is longer than the limit. It asks the store only
 * if the ledger shows no progress. `documents` are those that are not in the outbox yet.
 */
export async function findStall(
  { store, settings }: StoreServices,
  firehose: Firehose,
  ledger: Ledger,
  documents: Stored[],
): Promise<{ sinceMs: number; cause: Failure } | undefined> {
  const limitMs = progressLimitMsOf(settings);
  const isLongAgo = (timeMs: number) => Date.now() - timeMs > limitMs;
  const trouble = retryStateOf(ledger, firehose);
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
  // A large window is stamped long before it is in the outbox, which is when its note is written.
  const announcedMs = earliest([...notes.map(({ modifiedMs }) => modifiedMs), trouble?.sinceMs ?? Infinity]);
  const isHopeless = trouble !== undefined && (outbox[0]?.tries ?? 0) > HOPELESS_TRIES;
  const movedMs = isHopeless ? 0 : (report?.movedMs ?? 0);
  const sinceMs = Math.max(Math.min(Math.max(sealedMs, announcedMs), acceptedMs), settledMs, movedMs);
  if (!isLongAgo(sinceMs)) return undefined;
  const reported = report && !isLongAgo(report.atMs) ? report.cause : undefined;
  const unattended = stalled('No worker is sending the files. Check that one runs, and look at its log.');
  return { sinceMs, cause: trouble?.failure ?? reported ?? unattended };
}

const earliest = (timesMs: number[]): number => timesMs.reduce((one, other) => Math.min(one, other), Infinity);
