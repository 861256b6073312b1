import { Readable } from 'node:stream';
import { DateTime } from 'luxon';
import { unlessAborted } from '../../domain/concurrency.js';
import { failureOf, isTransient, QuaysideError } from '../../domain/failures.js';
import { timestampOf } from '../../domain/layout.js';
import type { InputCheck, InputPoll, InputReading, PollStep, Rows, Run } from '../contracts/input.js';
import { boundAt, momentOf } from './bounds.js';
import { timeoutError, type Database } from './database.js';
import { checkColumns, JsonRows } from './json-rows.js';
import { hasBound, type Dialect } from './query-text.js';
import {
  endOfManualRun,
  planOf,
  SECOND_MS,
  secondBefore,
  withStarts,
  type Cursor,
  type CursorEntry,
  type Plan,
} from './runs.js';
import type { SqlSettings } from './schema.js';
import { faultsIfDates, includesTo } from './window-conditions.js';

interface Source {
  settings: SqlSettings;
  dialect: Dialect;
  name: string;
  account: unknown;
  /** Undefined if the query has no window. */
  settleMs: number | undefined;
}

type Poll = InputPoll<Cursor, CursorEntry>;

/** Temporal's clock may be a little ahead of the worker's, and it skips a time that comes while a poll is ending. */
const STAY_FOR_NEXT_MS = 2_000;
const WATCH_EVERY_MS = 2_000;
const LOOK_LIMIT_MS = 2 * 60_000;
const CHECK_LIMIT_MS = 30_000;

export const findRun = (source: Source, poll: Poll): Promise<PollStep> =>
  droppingFailedRequest(poll, async () => {
    let plan = await planNow(source, poll);
    if (plan.isDue && source.settleMs !== undefined)
      plan = await withDatabase(source, poll, (database) => lookAndPlan(source, poll, database));
    return plan.ready ? 'more' : stepAfter(plan);
  });

export const sendRun = (source: Source, poll: Poll): Promise<PollStep> =>
  droppingFailedRequest(poll, async () => {
    const changed = new AbortController();
    const watch = async () => (await poll.hasChanged()) && changed.abort();
    const watching = setInterval(() => void watch().catch(() => {}), WATCH_EVERY_MS);
    const reading = { ...poll, signal: AbortSignal.any([poll.signal, changed.signal]) };
    try {
      await withDatabase(source, reading, async (database) => {
        // This connection may have reached another replica than the last one did.
        const { ready } = await (source.settleMs === undefined ? planNow : lookAndPlan)(source, poll, database);
        if (ready) await poll.sendRows([await rowsOf(source, reading, database, ready)]);
      });
    } catch (error) {
      if (changed.signal.aborted) return 'changed';
      throw error;
    } finally {
      clearInterval(watching);
    }
    return stepAfter(await planNow(source, poll));
  });

const chunksOf = (rows: Rows): Promise<Buffer[]> => Readable.from(rows.open()).toArray();

export const previewRun = (source: Source, reading: InputReading, mostRows: number): Promise<Rows> =>
  withDatabase(source, reading, async (database) => {
    const rows = await rowsOf(source, reading, database, await runNow(source, reading, database), mostRows);
    const chunks = await chunksOf(rows);
    return {
      ...rows,
      isChunked: false,
      async *open() {
        for (const chunk of chunks) yield Buffer.from(chunk);
      },
    };
  });

export const checkQuery = (source: Source, reading: InputReading): Promise<InputCheck> =>
  withDatabase(source, reading, async (database) => {
    const blindSpot = hasFrom(source) ? (await safeLook(source, reading, database)).blindSpot : undefined;
    const rows = await rowsOf(source, reading, database, await runNow(source, reading, database), 1);
    const warnings = [blindSpot, noteOn(source, rows.run!)].filter(Boolean);
    const patience = AbortSignal.timeout(CHECK_LIMIT_MS);
    const hasAnswered = await unlessAborted(chunksOf(rows), patience).catch((error: unknown) =>
      patience.aborted ? undefined : Promise.reject(error),
    );
    const steps = ['database login', hasAnswered ? 'query' : "query's syntax"];
    return { steps, columns: rows.columns, warning: warnings.join(' ') || undefined };
  });

const hasFrom = ({ settings, dialect }: Source): boolean => hasBound(settings.query, dialect, ':from');

function noteOn(source: Source, { window, reached }: Run): string | undefined {
  if (!window) return undefined;
  if (!hasFrom(source))
    return 'The query has :to and no :from, so each run sends the earlier rows again. For only the new rows, add >= :from.';
  return reached.toMs === undefined ? `No rows are sent until since, ${source.settings.since}, has passed.` : undefined;
}

/** Refuses to go on where a window could miss rows. */
async function safeLook(source: Source, reading: InputReading, database: Database): ReturnType<Database['look']> {
  const look = await database.look();
  if (!hasFrom(source)) return look;
  if (look.blindSpot && !source.settings.trust_settle)
    throw new QuaysideError(
      'BadConfiguration',
      `${look.blindSpot} Or, if no row can be that late, set trust_settle: true under sql.`,
    );
  const { toMs = 0 } = (await reading.lastRun())?.reached ?? {};
  if (toMs > look.atMs + SECOND_MS)
    throw new QuaysideError(
      'BadConfiguration',
      `The database's clock shows ${timestampOf(look.atMs)}, but the last window ended at ${timestampOf(toMs)}, so rows ` +
        'that are written now would never be sent. Correct the clock, or give the firehose a new name and a since.',
    );
  return look;
}

/** A manual run that has failed for good is over. It must not start again when the settings are mended. */
async function droppingFailedRequest({ journal, signal }: Poll, step: () => Promise<PollStep>): Promise<PollStep> {
  try {
    return await step();
  } catch (error) {
    if (!signal.aborted && !isTransient(failureOf(error)))
      await journal.append(({ request }) =>
        request && !request.hasFailed ? { type: 'fail', requestMs: request.atMs } : undefined,
      );
    throw error;
  }
}

const planNow = async ({ settleMs }: Source, poll: Poll): Promise<Plan> =>
  planOf(poll.journal.state, await poll.lastRun(), settleMs, Date.now());

async function lookAndPlan(source: Source, poll: Poll, database: Database): Promise<Plan> {
  const { request, look: earlier } = poll.journal.state;
  const { blindSpot: _blindSpot, ...seen } = await safeLook(source, poll, database);
  // With `<= :to`, a column that drops fractions puts the rows of one more second in the window.
  const isInclusive = includesTo(source.settings.query, source.dialect);
  const look = { ...withStarts(isInclusive ? secondBefore(seen) : seen, earlier), seenMs: Date.now() };
  await poll.journal.append(() => ({ type: 'look', look, requestMs: request?.atMs }));
  return planOf({ ...poll.journal.state, look }, await poll.lastRun(), source.settleMs, Date.now());
}

function stepAfter({ isDue, waiting, sleepMs = 0, nextMs = Infinity }: Plan): PollStep {
  if (isDue) return { sleepMs, waitsFor: waiting?.cause ?? 'the next run' };
  const untilNextMs = Math.max(0, nextMs - Date.now());
  return untilNextMs < STAY_FOR_NEXT_MS ? { sleepMs: untilNextMs, waitsFor: 'the next run' } : 'done';
}

/** What a manual run would be, if it had to wait for nothing. */
async function runNow({ settleMs }: Source, reading: InputReading, database: Database): Promise<Run> {
  const { number = 0, reached = {} } = (await reading.lastRun()) ?? {};
  const run = { number: number + 1, dateMs: Date.now(), isManual: true, reached };
  if (settleMs === undefined) return run;
  const toMs = endOfManualRun((await database.look()).atMs, settleMs);
  const window = { fromMs: reached.toMs, toMs: Math.max(toMs, reached.toMs ?? toMs) };
  return { ...run, window, reached: { ...reached, toMs: window.toMs } };
}

/** The connection is closed when `work` ends or is cancelled, so nothing is held while a run waits. */
async function withDatabase<T>(
  { settings, dialect, name, account }: Source,
  { signal, guardLogin }: InputReading,
  work: (database: Database) => Promise<T>,
): Promise<T> {
  const driver = await (dialect === 'postgres' ? import('./postgres.js') : import('./mysql.js'));
  const raw = driver.databaseOf(settings);
  /** The drivers do not all give up a request when its connection is closed or goes quiet. */
  function guarded<Result>(request: Promise<Result>): Promise<Result> {
    const patience = AbortSignal.timeout(LOOK_LIMIT_MS);
    return unlessAborted(request, AbortSignal.any([signal, patience])).catch((error: unknown) => {
      signal.throwIfAborted();
      if (patience.aborted)
        throw new QuaysideError('Stalled', `${name} does not answer, or a lock holds up the query.`);
      throw raw.explain(error);
    });
  }
  try {
    await guardLogin({ host: name, account }, () => guarded(raw.open()));
    return await work({
      ...raw,
      look: () => guarded(raw.look()),
      offsetsAt: (timesMs) => guarded(raw.offsetsAt(timesMs)),
      givesDate: (select) => guarded(raw.givesDate(select)),
      prepare: (bounds) => guarded(raw.prepare(bounds)),
    });
  } finally {
    await raw.close();
  }
}

async function rowsOf(
  { settings, dialect }: Source,
  { signal, timezone }: InputReading,
  database: Database,
  planned: Run,
  mostRows?: number,
): Promise<Rows> {
  const offsetsAt = (timesMs: number[]) => database.offsetsAt(timesMs);
  const run = { ...planned };
  if (run.window && run.window.fromMs === undefined && settings.since) {
    const fromMs = await momentOf(settings.since, offsetsAt);
    const { toMs } = run.window;
    run.window = { fromMs: Math.min(fromMs, toMs), toMs };
    // Until its time has come, `since` may still be corrected.
    if (fromMs >= toMs) run.reached = { ...run.reached, toMs: undefined };
  }
  const boundOf = async (timeMs?: number) => (timeMs === undefined ? undefined : boundAt(timeMs, offsetsAt));
  const statement = await database.prepare({
    from: await boundOf(run.window?.fromMs),
    to: await boundOf(run.window?.toMs),
  });
  checkColumns(statement.columns);
  for (const { probe, fault } of faultsIfDates(settings.query, dialect))
    if (await database.givesDate(probe)) throw new QuaysideError('BadConfiguration', `The query ${fault}.`);

  async function* open(): AsyncGenerator<Buffer> {
    signal.throwIfAborted();
    const rows = new JsonRows(statement.columns, mostRows);
    const fail = (error: unknown) => void rows.chunks.destroy(error as Error);
    const cancel = () => fail(signal.reason);
    const timer = setTimeout(() => fail(timeoutError()), settings.timeout).unref();
    signal.addEventListener('abort', cancel);
    void statement.run(rows).then(
      () => rows.isFull || rows.end(),
      (error: unknown) => rows.isFull || fail(database.explain(error)),
    );
    try {
      yield* rows.chunks;
    } finally {
      clearTimeout(timer);
      signal.removeEventListener('abort', cancel);
    }
  }

  return {
    // Two attempts at one run may have different windows. They share this key, so only one of them is sealed.
    key: `run-${run.number}`,
    label: DateTime.fromMillis(run.dateMs, { zone: timezone }).toFormat("yyyy-MM-dd'T'HH-mm-ss"),
    columns: statement.columns.map(({ name }) => name),
    types: statement.columns.map(({ type }) => type),
    dateMs: run.dateMs,
    run,
    isChunked: true,
    open,
  };
}
