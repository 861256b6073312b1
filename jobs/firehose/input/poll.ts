import type { Input, InputReading, PollStep, Rows, RunsReport } from '../../../connectors/contracts/input.js';
import { failureOf, isTransient, type Failure } from '../../../domain/failures.js';
import { redact } from '../../../domain/redaction.js';
import { guardLogin } from '../../../platform/login-guard.js';
import type { Services, StoreServices } from '../../../platform/services.js';
import { cachedPerStore, Journal } from '../../../platform/store/journal.js';
import type { Store } from '../../../platform/store/store.js';
import { nextTimeOf } from '../../../platform/temporal/cron.js';
import { findFirehose, type Firehose } from '../firehoses.js';
import { homePrefix } from '../keys.js';
import type { SealedRun } from '../ledger.js';
import { ledgerOf } from '../ledger-journal.js';
import type { InputStatus, RunSummary } from '../reports.js';
import { fileSettingsOf, inputOfFirehose } from '../schema.js';

/** Why an input is not being read. It applies only until the configuration changes. */
interface InputRetryState {
  failure: Failure;
  configVersion: string;
  sinceMs: number;
  /** When the step began that failed last. Absent in what 0.1.0 stored. */
  atMs?: number;
  /** How many have failed in a row. Absent in what 0.1.0 stored. */
  attempts?: number;
  /** Absent if only a person starts another. */
  nextTryMs?: number;
}

/** An input's journal holds its connector's cursor, and these beside it. */
interface PollState {
  /** The retry state. The field is stored, so its name must not change. */
  trouble?: InputRetryState;
  lastPollMs?: number;
}
type PollEntry = { type: 'polled'; atMs: number } | { type: 'trouble'; trouble?: InputRetryState };
type InputJournal = Journal<PollState, PollEntry | { type: string }, object>;

const MOST_FILES_SHOWN = 100;

/** One for each firehose in a process, so that a poll does not read the whole cursor again. */
const journals = cachedPerStore((): { journal?: InputJournal } => ({}));

export function journalOf(store: Store, id: string, { cursorRules, cursorFolder }: Input): InputJournal {
  const prefix = `${homePrefix(id)}${cursorFolder}/`;
  return (journals(store, prefix).journal ??= new Journal<PollState, { type: string }, object>(store, prefix, {
    ...cursorRules,
    apply(state, given) {
      const entry = given as PollEntry;
      if (entry.type === 'polled') state.lastPollMs = entry.atMs;
      else if (entry.type === 'trouble') state.trouble = entry.trouble;
      else cursorRules.apply(state, given);
    },
  }));
}

export const liveInputOf = (firehose: Firehose | undefined): Input | undefined =>
  firehose && !firehose.deletedMs ? inputOfFirehose(firehose.config) : undefined;

export const retryStateOf = ({ trouble }: PollState, { version }: Firehose) =>
  trouble?.configVersion === version ? trouble : undefined;

const clearRetryState = (journal: InputJournal) => journal.append(({ trouble }) => trouble && { type: 'trouble' });

/** An input with runs tries again at its next scheduled time, because a table or a row may have been mended by then. */
function isParked({ runs, timing }: Input, retry: InputRetryState | undefined): boolean {
  if (!retry || isTransient(retry.failure)) return false;
  return !runs || !timing || Date.now() < nextTimeOf(timing, retry.atMs ?? retry.sinceMs);
}

/** `retryInMs` is the workflow's wait after a transient failure. It has none once it leaves the input to its schedule. */
function nextTryMsOf({ runs, timing }: Input, failure: Failure, retryInMs: number | undefined): number | undefined {
  if (isTransient(failure) && retryInMs !== undefined) return Date.now() + retryInMs;
  return timing && (runs || isTransient(failure)) ? nextTimeOf(timing, Date.now()) : undefined;
}

const lastRunOf = async (store: Store, id: string) => (await ledgerOf(store, id).refresh()).inputRuns?.at(-1);

function readingOf(services: StoreServices, firehose: Firehose, signal: AbortSignal, isAsked: boolean): InputReading {
  const advice = `Correct connection_string, or run \`quayside firehose run ${firehose.id}\` to try now.`;
  return {
    signal,
    timezone: fileSettingsOf(firehose.config).timezone,
    guardLogin: (login, logIn) => guardLogin(services, { ...login, isAsked, advice, signal }, logIn),
    lastRun: () => lastRunOf(services.store, firehose.id),
  };
}

/** The first rows that a run now would send. Undefined if the firehose has no input that can tell. */
export const previewInput = async (
  services: StoreServices,
  firehose: Firehose,
  mostRows: number,
  signal: AbortSignal,
): Promise<Rows | undefined> =>
  inputOfFirehose(firehose.config)?.preview?.(readingOf(services, firehose, signal, true), mostRows);

export const checkInput = async (services: StoreServices, firehose: Firehose, signal: AbortSignal) =>
  liveInputOf(firehose)?.check?.(readingOf(services, firehose, signal, true));

/** Whether a poll now would find a run to make. */
export async function isRunDue(store: Store, firehose: Firehose, input: Input): Promise<boolean> {
  if (!input.runs) return false;
  const state = await journalOf(store, firehose.id, input).refresh();
  const { isDue } = input.runs.reportOn(state, await lastRunOf(store, firehose.id));
  return isDue && !isParked(input, retryStateOf(state, firehose));
}

/** Runs one step of a poll unless the input is gone or parked, and records how it failed. A lasting failure parks the input. */
export async function pollInput(
  services: Services,
  id: string,
  step: 'findNew' | 'sendNew',
  signal: AbortSignal,
  retryInMs?: number,
): Promise<PollStep | 'parked' | 'no input'> {
  const { store, vault, settings, log } = services;
  const firehose = await findFirehose(vault, id);
  const input = liveInputOf(firehose);
  if (!firehose || !input) return 'no input';
  const journal = journalOf(store, id, input);
  const earlier = retryStateOf(await journal.refresh(), firehose);
  if (isParked(input, earlier)) return 'parked';
  const atMs = Date.now();
  try {
    const next = await input[step]({
      ...readingOf(services, firehose, signal, false),
      journal,
      home: settings.home,
      warn: (message) => log.warn({ firehose: id }, `Firehose ${id} ${message}`),
      async hasChanged() {
        const current = await findFirehose(vault, id);
        return !liveInputOf(current) || current?.version !== firehose.version;
      },
      sendRows: async (files) => (await import('../seal/seal-rows.js')).sendRows(services, firehose, files, signal),
    });
    if (step === 'findNew') await journal.append(() => ({ type: 'polled', atMs: Date.now() }));
    // A run that waits has not yet shown that the last one's lasting failure is over.
    const isWaitAfterFailure = step === 'findNew' && earlier && !isTransient(earlier.failure);
    if (next === 'done' || (typeof next === 'object' && !isWaitAfterFailure)) await clearRetryState(journal);
    await journal.checkpoint();
    return next;
  } catch (error) {
    signal.throwIfAborted();
    const { type, message } = failureOf(error);
    const retryState = {
      failure: { type, message: redact(message) },
      configVersion: firehose.version,
      sinceMs: earlier?.sinceMs ?? Date.now(),
      atMs,
      attempts: (earlier?.attempts ?? 0) + 1,
      nextTryMs: nextTryMsOf(input, { type, message }, retryInMs),
    };
    await journal.append(() => ({ type: 'trouble', trouble: retryState }));
    throw error;
  }
}

/** Resumes a parked input. The next poll retries the files that were set aside. */
export async function resetInput(store: Store, id: string, input: Input): Promise<void> {
  const journal = journalOf(store, id, input);
  await journal.refresh();
  await clearRetryState(journal);
  await journal.append((cursor) => input.retryEntry?.(cursor));
}

export async function inputStatusOf(store: Store, firehose: Firehose): Promise<InputStatus | undefined> {
  const input = inputOfFirehose(firehose.config);
  if (!input) return undefined;
  const state = await journalOf(store, firehose.id, input).refresh();
  const retry = retryStateOf(state, firehose);
  const { version, historyShared, taken = 0, waiting = 0, held = [], setAside = [] } = input.reportOn?.(state) ?? {};
  // The firehose's own status has just read the ledger.
  const { inputRuns = [] } = ledgerOf(store, firehose.id).state;
  const restingState = held.length + setAside.length > 0 ? 'incomplete' : 'ok';
  return {
    table: input.name,
    state: retry ? (isTransient(retry.failure) ? 'retrying' : 'parked') : restingState,
    problem: retry && problemOf(retry),
    last_poll: state.lastPollMs ? iso(state.lastPollMs) : undefined,
    version,
    history_shared: historyShared,
    files_taken: taken,
    files_waiting: waiting,
    held_count: held.length,
    set_aside_count: setAside.length,
    held: held.slice(0, MOST_FILES_SHOWN),
    set_aside: setAside.slice(0, MOST_FILES_SHOWN),
    runs:
      input.runs &&
      runsStatusOf(firehose.deletedMs ? { isDue: false } : input.runs.reportOn(state, inputRuns.at(-1)), inputRuns),
  };
}

const iso = (timeMs: number): string => new Date(timeMs).toISOString();

export const problemOf = ({ failure, sinceMs, attempts, nextTryMs }: InputRetryState): InputStatus['problem'] => ({
  failure,
  since: iso(sinceMs),
  attempts,
  next_try: nextTryMs ? iso(nextTryMs) : undefined,
});

const runsStatusOf = ({ nextMs, isDue, waiting }: RunsReport, sealed: SealedRun[]): InputStatus['runs'] => ({
  last: sealed.slice(-1).map(summaryOf)[0],
  recent: sealed.map(summaryOf).reverse(),
  next: nextMs === undefined ? undefined : iso(nextMs),
  due: isDue,
  waiting: waiting && { for: waiting.cause, since: iso(waiting.sinceMs) },
});

export const summaryOf = ({ number, dateMs, isManual, window, sealedMs, rows, files }: SealedRun): RunSummary => ({
  number,
  time: iso(dateMs),
  manual: isManual,
  from: window?.fromMs === undefined ? undefined : iso(window.fromMs),
  to: window && iso(window.toMs),
  sealed: iso(sealedMs),
  rows,
  files,
});
