import { SCHEDULE, type EventFacts } from '../../domain/events.js';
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

interface IncidentState {
  /** Counts the changes to `open`. A look at the status that began before the last one is out of date. */
  turn: number;
  open: Incident[];
  /** The latest, oldest first. An event holds no message, so an alert that is sent late finds it here. */
  ended?: Incident[];
  lastNumber: number;
  /** The notices that release 0.1.0 had yet to send. The next look makes events of them. */
  outbox: Notice[];
  /** The last event before alerts were first turned on. */
  alertsAfter?: string;
}

interface Observation {
  type: 'observed';
  opened: Incident[];
  resolved: string[];
  /** Absent in release 0.1.0. */
  hasEvents?: true;
}

type IncidentEntry = Observation | { type: 'sent'; through: number } | { type: 'alerting'; after: string };

const MOST_ENDED = 1_000;
const LONGEST_MESSAGE = 600;

const idOf = ({ kind, subject }: Problem): string => `${kind}/${subject}`;

export const noIncidents = (): IncidentState => ({ turn: 0, open: [], lastNumber: 0, outbox: [] });

export function applyIncidentEntry(state: IncidentState, entry: IncidentEntry): void {
  if (entry.type === 'sent') state.outbox = state.outbox.filter(({ number }) => number > entry.through);
  if (entry.type === 'alerting') state.alertsAfter = entry.after;
  if (entry.type !== 'observed') return;
  const notices = noticesOf(entry, state);
  const ended = notices.filter((notice) => notice.state === 'resolved');
  const resolved = new Set(entry.resolved);
  state.lastNumber = notices.at(-1)?.number ?? state.lastNumber;
  state.outbox = entry.hasEvents ? [] : notices;
  state.ended = [...(state.ended ?? []), ...ended].slice(-MOST_ENDED);
  state.open = [...state.open.filter(({ problem }) => !resolved.has(idOf(problem))), ...entry.opened];
  state.turn++;
}

function noticesOf({ opened, resolved }: Observation, { open, outbox, lastNumber }: IncidentState): Notice[] {
  const ids = new Set(resolved);
  let number = lastNumber;
  const notices = (incidents: Incident[], state: Notice['state']) =>
    incidents.map((incident) => ({ ...incident, number: ++number, state }));
  const ended = open.filter(({ problem }) => ids.has(idOf(problem)));
  return [...outbox, ...notices(ended, 'resolved'), ...notices(opened, 'firing')];
}

export const eventsOfObservation = (entry: IncidentEntry, incidents: IncidentState): EventFacts[] =>
  (entry.type === 'observed' ? noticesOf(entry, incidents) : []).map(
    ({ number, state, since, problem: { kind, about, subject, label } }) => ({
      type: state === 'firing' ? 'problem.began' : 'problem.ended',
      subject,
      by: SCHEDULE,
      kind,
      about,
      name: label,
      since,
      number,
    }),
  );

export const isAbout =
  ({ kind, subject, since }: EventFacts) =>
  (incident: Incident): boolean =>
    incident.since === since && incident.problem.kind === kind && incident.problem.subject === subject;

/** What has begun and what has ended since the last look, if anything. */
export function observe({ open, outbox }: IncidentState, status: Status): Observation | undefined {
  const known = new Set(open.map(({ problem }) => idOf(problem)));
  const present = new Set(status.problems.map(idOf));
  const opened = status.problems
    .filter((problem) => raisesAlert(problem) && !known.has(idOf(problem)))
    .map((problem) => ({ problem: { ...problem, message: shortened(problem.message) }, since: status.at }));
  const resolved = open
    .filter((incident) => !present.has(idOf(incident.problem)) && hasRecovered(incident, status))
    .map(({ problem }) => idOf(problem));
  return opened.length + resolved.length + outbox.length > 0
    ? { type: 'observed', opened, resolved, hasEvents: true }
    : undefined;
}

/** Other system problems either stop alerts from being sent, or have their own alarm. */
const raisesAlert = ({ about, kind }: Problem): boolean =>
  about !== 'system' || kind === 'config_unreadable' || kind === 'notify_failing';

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

const cachedIncidents = cachedPerStore(
  (store) =>
    new Journal<IncidentState, IncidentEntry>(store, `${INTERNAL}alerts/`, {
      restore: (saved) => saved ?? noIncidents(),
      save: (state) => state,
      apply: applyIncidentEntry,
    }),
);

/** The open incidents, which all workers share. */
export const incidentJournal = (store: Store) => cachedIncidents(store, '');
