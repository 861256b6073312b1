import { lastLoadOf } from '../../domain/outcome.js';
import { INTERNAL } from '../../domain/layout.js';
import { cachedPerStore, Journal } from '../../platform/store/journal.js';
import type { Store } from '../../platform/store/store.js';
import type { Problem, Status } from './schema.js';

export interface Incident {
  problem: Problem;
  /** When it was first seen. */
  since: string;
}

export interface Notice extends Incident {
  /** Counts all notices from 1. */
  number: number;
  state: 'firing' | 'resolved';
}

interface AlertState {
  /** Counts the changes to `open`. A look at the status that began before the last one is out of date. */
  turn: number;
  open: Incident[];
  lastNumber: number;
  /** What the webhook has yet to take, oldest first. */
  outbox: Notice[];
  /** Until then, one worker is sending. */
  claimedUntilMs: number;
  failure?: { message: string; atMs: number };
}

type AlertEvent =
  | { type: 'observed'; opened: Incident[]; resolved: string[] }
  | { type: 'claimed'; untilMs: number }
  | { type: 'sent'; through: number }
  | { type: 'failed'; message: string; atMs: number };

export type AlertJournal = Journal<AlertState, AlertEvent>;

const MOST_WAITING = 5_000;
const LONGEST_MESSAGE = 600;

const idOf = ({ kind, subject }: Problem): string => `${kind}/${subject}`;

export const noAlerts = (): AlertState => ({ turn: 0, open: [], lastNumber: 0, outbox: [], claimedUntilMs: 0 });

export function applyAlertEvent(state: AlertState, event: AlertEvent): void {
  if (event.type === 'observed') {
    const resolved = new Set(event.resolved);
    const isResolved = ({ problem }: Incident) => resolved.has(idOf(problem));
    const notices = (incidents: Incident[], as: Notice['state']) =>
      incidents.map((incident) => ({ ...incident, number: ++state.lastNumber, state: as }));
    state.outbox = [
      ...state.outbox,
      ...notices(state.open.filter(isResolved), 'resolved'),
      ...notices(event.opened, 'firing'),
    ].slice(-MOST_WAITING);
    state.open = [...state.open.filter((incident) => !isResolved(incident)), ...event.opened];
    state.turn++;
    return;
  }
  state.claimedUntilMs = event.type === 'claimed' ? event.untilMs : 0;
  if (event.type === 'failed') state.failure = { message: event.message, atMs: event.atMs };
  if (event.type === 'sent') {
    state.outbox = state.outbox.filter(({ number }) => number > event.through);
    state.failure = undefined;
  }
}

/** What has begun and what has ended since the last look, if anything. */
export function observe({ open }: AlertState, status: Status): AlertEvent | undefined {
  const known = new Set(open.map(({ problem }) => idOf(problem)));
  const present = new Set(status.problems.map(idOf));
  const opened = status.problems
    .filter((problem) => raisesAlert(problem) && !known.has(idOf(problem)))
    .map((problem) => ({ problem: { ...problem, message: shortened(problem.message) }, since: status.at }));
  const resolved = open
    .filter((incident) => !present.has(idOf(incident.problem)) && hasRecovered(incident, status))
    .map(({ problem }) => idOf(problem));
  return opened.length + resolved.length > 0 ? { type: 'observed', opened, resolved } : undefined;
}

/** Other system problems either stop alerts from being sent, or have their own alarm. */
const raisesAlert = ({ about, kind }: Problem): boolean => about !== 'system' || kind === 'config_unreadable';

const shortened = (text: string): string =>
  text.length > LONGEST_MESSAGE ? `${text.slice(0, LONGEST_MESSAGE)}…` : text;

/** A problem leaves the status during a retry. It is resolved only once the waiting work has succeeded. */
function hasRecovered({ problem: { kind, about, subject }, since }: Incident, status: Status): boolean {
  const isWaitingSinceThen = (oldest?: string) => oldest !== undefined && Date.parse(oldest) <= Date.parse(since);
  if (kind === 'run_failed' || kind === 'done_file_missing')
    return !status.sources.find(({ name }) => name === subject)?.last_run?.failure;
  const feed = about === 'feed' ? status.feeds.find(({ name }) => name === subject) : undefined;
  if (kind === 'target_behind')
    return !feed || (!feed.failing && !feed.oldest_pending && feed.target?.state !== 'unknown');
  if (kind === 'load_failed') {
    return !feed || (lastLoadOf(feed) !== undefined && !feed.failing && !isWaitingSinceThen(feed.oldest_pending));
  }
  if (about !== 'firehose') return true;
  const firehose = status.firehoses.find(({ id }) => id === subject);
  if (kind === 'input_failing') {
    const input = firehose?.input;
    return !input || (input.state === 'ok' && input.last_poll !== undefined && !isWaitingSinceThen(input.last_poll));
  }
  return !firehose || (firehose.state === 'ok' && !isWaitingSinceThen(firehose.backlog.oldest));
}

/** The open incidents and the notices still to be sent, which all workers share. */
export const alertJournal = (store: Store): AlertJournal =>
  new Journal(store, `${INTERNAL}alerts/`, {
    restore: (saved) => saved ?? noAlerts(),
    save: (state) => state,
    apply: applyAlertEvent,
  });

const cachedAlerts = cachedPerStore(alertJournal);

export const readAlertState = (store: Store) => cachedAlerts(store, '').refresh();
