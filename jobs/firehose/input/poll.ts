import type { Input, PollStep } from '../../../connectors/contracts/input.js';
import { failureOf, isTransient, type Failure } from '../../../domain/failures.js';
import { redact } from '../../../domain/redaction.js';
import type { Services } from '../../../platform/services.js';
import { cachedPerStore, Journal } from '../../../platform/store/journal.js';
import { Store } from '../../../platform/store/store.js';
import { findFirehose, type Firehose } from '../firehoses.js';
import { homePrefix } from '../keys.js';
import type { InputStatus } from '../reports.js';
import { fileSettingsOf, inputOfFirehose } from '../schema.js';

/** Why an input is not being read. It applies only until the configuration changes. */
interface InputRetryState {
  failure: Failure;
  configVersion: string;
  sinceMs: number;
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

function journalOf(store: Store, id: string, { cursorRules }: Input): InputJournal {
  return (journals(store, id).journal ??= new Journal<PollState, { type: string }, object>(
    store,
    `${homePrefix(id)}input/`,
    {
      ...cursorRules,
      apply(state, given) {
        const entry = given as PollEntry;
        if (entry.type === 'polled') state.lastPollMs = entry.atMs;
        else if (entry.type === 'trouble') state.trouble = entry.trouble;
        else cursorRules.apply(state, given);
      },
    },
  ));
}

export const liveInputOf = (firehose: Firehose | undefined): Input | undefined =>
  firehose && !firehose.deletedMs ? inputOfFirehose(firehose.config) : undefined;

const retryStateOf = ({ trouble }: PollState, { version }: Firehose) =>
  trouble?.configVersion === version ? trouble : undefined;

const clearRetryState = (journal: InputJournal) => journal.append(({ trouble }) => trouble && { type: 'trouble' });

/** Runs one step of a poll unless the input is gone or parked, and records how it failed. A lasting failure parks the input. */
export async function pollInput(
  services: Services,
  id: string,
  step: 'findNew' | 'sendNew',
  signal: AbortSignal,
): Promise<PollStep | 'parked' | 'no input'> {
  const { store, vault, settings, log } = services;
  const firehose = await findFirehose(vault, id);
  const input = liveInputOf(firehose);
  if (!firehose || !input) return 'no input';
  const journal = journalOf(store, id, input);
  const earlier = retryStateOf(await journal.refresh(), firehose);
  if (earlier && !isTransient(earlier.failure)) return 'parked';
  try {
    const next = await input[step]({
      journal,
      signal,
      home: settings.home,
      timezone: fileSettingsOf(firehose.config).timezone,
      warn: (message) => log.warn({ firehose: id }, `Firehose ${id} ${message}`),
      async hasChanged() {
        const current = await findFirehose(vault, id);
        return !liveInputOf(current) || current?.version !== firehose.version;
      },
      sendRows: async (files) => (await import('../seal/seal-rows.js')).sendRows(services, firehose, files, signal),
    });
    if (step === 'findNew') await journal.append(() => ({ type: 'polled', atMs: Date.now() }));
    if (next === 'done') await clearRetryState(journal);
    await journal.checkpoint();
    return next;
  } catch (error) {
    signal.throwIfAborted();
    const { type, message } = failureOf(error);
    const retryState = {
      failure: { type, message: redact(message) },
      configVersion: firehose.version,
      sinceMs: earlier?.sinceMs ?? Date.now(),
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
  await journal.append((cursor) => input.retryEntry(cursor));
}

export async function inputStatusOf(store: Store, firehose: Firehose): Promise<InputStatus | undefined> {
  const input = inputOfFirehose(firehose.config);
  if (!input) return undefined;
  const state = await journalOf(store, firehose.id, input).refresh();
  const retry = retryStateOf(state, firehose);
  const { version, historyShared, taken, waiting, held, setAside } = input.reportOn(state);
  const restingState = held.length + setAside.length > 0 ? 'incomplete' : 'ok';
  return {
    table: input.name,
    state: retry ? (isTransient(retry.failure) ? 'retrying' : 'parked') : restingState,
    problem: retry && { failure: retry.failure, since: new Date(retry.sinceMs).toISOString() },
    last_poll: state.lastPollMs ? new Date(state.lastPollMs).toISOString() : undefined,
    version,
    history_shared: historyShared,
    files_taken: taken,
    files_waiting: waiting,
    held_count: held.length,
    set_aside_count: setAside.length,
    held: held.slice(0, MOST_FILES_SHOWN),
    set_aside: setAside.slice(0, MOST_FILES_SHOWN),
  };
}
