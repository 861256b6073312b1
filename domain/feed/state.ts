import type { Failure } from '../failures.js';
import type { Timestamp } from '../layout.js';
import type { ReadSettings } from '../schemas/feed.js';
import type { Outcome } from './outcome.js';

/** What reading one version tells the next. */
export interface FeedMemory {
  /** The records' fields, as they were first spelled. */
  names: string[];
  /** Those of `names` that this version lacks. */
  absent?: string[];
  recordsPath?: string;
}

/**
 * What the target holds: a version's records, and the earlier ones that it kept, but for the changes that were refused.
 * Fields that end in `Key` name internal objects.
 */
export interface Loaded {
  at: Timestamp;
  /** In the version's `json` object. */
  versionRecords: number;
  keptRecords: number;
  indexKey: string;
  keptKey?: string;
  refused?: { changesKey: string; count: number };
  /** The settings that the index's keys were made by. */
  keyedBy: string;
  /** Tells one target from another. Empty where there is none. */
  target: string;
  memory: FeedMemory;
}

/** A load that has begun. Nothing else is compared until it is finished. */
export interface Plan {
  at: Timestamp;
  /** For a version that is planned again, so that a target does not take its changes for repeats. By default `at`. */
  id?: string;
  kind: 'version' | 'retry';
  changesKey: string;
  errorsKey?: string;
  changes: number;
  /** How many changes, from the first on, the target has answered. */
  sent: number;
  /** Changes past `sent` that the target has applied. */
  applied?: number[];
  refusalKeys: string[];
  /** The attempt that may send. Once there has been one, changes past `sent` may have arrived. */
  sender?: string;
  next: Loaded;
}

export interface Setback {
  at: Timestamp;
  failure: Failure;
  /** In a row. */
  attempts: number;
  retryAtMs: number;
  /** Nobody should wait for the next try: it is far off, and likely to fail too. */
  isStopped: boolean;
  /** Of the source's settings. Changing them is a reason to try at once. */
  fingerprint: string;
}

export interface FeedState {
  /** Counts what was finished. Work that began in one turn cannot be committed in another. */
  turn: number;
  loaded?: Loaded;
  /** This version may have objects in history, which are never written again: so it is finished by the same settings. */
  begun?: { at: Timestamp; settings: ReadSettings };
  plan?: Plan;
  setback?: Setback;
  held?: { at: Timestamp; failure: Failure };
  /** The version that `json/<feed>/latest.json` is to hold. No older one is the feed's present state. */
  latest?: Timestamp;
  isRetryWanted: boolean;
  /** The newest versions that are done with, in order. */
  finished: Timestamp[];
  outcomes: Outcome[];
}

export type FeedEvent =
  | { type: 'begun'; at: Timestamp; settings: ReadSettings }
  | { type: 'transformed'; at: Timestamp }
  | { type: 'planned'; plan: Plan }
  | { type: 'claimed'; sender: string }
  | { type: 'sent'; sent: number; refusalKey?: string; applied?: number[] }
  | { type: 'setback'; setback: Setback }
  | { type: 'retryWanted' }
  | { type: 'pullFailed'; outcome: Outcome }
  | { type: 'finished'; outcome: Outcome; loaded?: Loaded };

const KEPT_OUTCOMES = 30;
const KEPT_FINISHED = 500;

export const emptyState = (): FeedState => ({ turn: 0, isRetryWanted: false, finished: [], outcomes: [] });

export function applyEvent(state: FeedState, event: FeedEvent): void {
  const { plan } = state;
  if ('outcome' in event) state.outcomes = [...state.outcomes, event.outcome].slice(-KEPT_OUTCOMES);
  switch (event.type) {
    case 'begun':
      state.begun = { at: event.at, settings: event.settings };
      break;
    case 'transformed':
      state.latest = event.at;
      break;
    case 'planned':
      state.plan = structuredClone(event.plan);
      state.setback = undefined;
      break;
    case 'claimed':
      if (plan) plan.sender = event.sender;
      break;
    case 'sent':
      if (plan) plan.sent = event.sent;
      if (plan) plan.applied = [...(plan.applied ?? []), ...(event.applied ?? [])].filter((at) => at >= event.sent);
      if (event.refusalKey) plan?.refusalKeys.push(event.refusalKey);
      state.setback = undefined;
      break;
    case 'setback':
      state.setback = event.setback;
      break;
    case 'retryWanted':
      state.isRetryWanted = Boolean(state.loaded?.refused);
      state.setback = undefined;
      break;
    case 'finished':
      finish(state, event.outcome, event.loaded);
  }
}

function finish(state: FeedState, { at, kind, failure, superseded }: Outcome, loaded: Loaded | undefined): void {
  state.turn++;
  state.begun = state.plan = state.setback = undefined;
  if (loaded) [state.loaded, state.isRetryWanted] = [loaded, false];
  if (kind !== 'version') return;
  state.finished = [...state.finished, at].sort().slice(-KEPT_FINISHED);
  if (failure?.type === 'TooManyDeletions') state.held = { at, failure };
  else if (loaded && !superseded) state.held = undefined;
}

export const hasNoPlan = ({ plan }: FeedState): boolean => !plan;

/** `undefined` for a version older than all that are remembered. */
export function isFinished({ finished }: FeedState, at: Timestamp): boolean | undefined {
  return finished.length === KEPT_FINISHED && at < (finished[0] ?? '') ? undefined : finished.includes(at);
}

/** The internal objects that the state needs. */
export function keysInUse({ loaded, plan }: FeedState): Set<string | undefined> {
  const keysOf = (each?: Loaded) => [each?.indexKey, each?.keptKey, each?.refused?.changesKey];
  return new Set([
    ...keysOf(loaded),
    ...keysOf(plan?.next),
    plan?.changesKey,
    plan?.errorsKey,
    ...(plan?.refusalKeys ?? []),
  ]);
}
