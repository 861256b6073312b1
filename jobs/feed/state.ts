import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import type { Outcome } from '../../domain/outcome.js';
import type { Resend } from '../../formats/diff/change.js';
import type { FeedMemory } from '../../formats/records/reading.js';
import type { VersionSettings } from '../sources/feed-schema.js';
import type { Gap, PlacedFile } from './gaps.js';

/**
 * What the target holds: a version's records, and the earlier ones that it kept, but for the changes that were refused.
 * Fields that end in `Key` name internal objects.
 */
export interface Loaded {
  at: Timestamp;
  file?: PlacedFile;
  endsInLineEnd?: boolean;
  /** In the version's `json` object, or under `recordsKey`. */
  versionRecords: number;
  /** The version's records, where they are not those of its `json` object. */
  recordsKey?: string;
  keptRecords: number;
  indexKey: string;
  keptKey?: string;
  /** Under `deletes: false`, the files that the index names as having set each record. */
  filesKey?: string;
  refused?: { changesKey: string; count: number; failure?: Failure };
  /** The settings that the index's keys were made by. */
  keyedBy: string;
  /** Under `deletes: false`, the fields that some update has changed. As a key, they would have kept those records apart. */
  updatedFields?: string[];
  /** In XML and JSON, the fields that have been missing from a version that was loaded as it came. */
  sparseFields?: string[];
  ignored?: string[];
  /** The file's name for each field that `columns` renamed. */
  renamed?: Record<string, string>;
  /** Tells one target from another. Empty where there is none. */
  target: string;
  /** A fingerprint of the connection string by which the table was last seen. */
  seenBy?: string;
  isUsersTable?: boolean;
  /** The fields that the table had no column for. */
  unmatched?: string[];
  /** The last reload that this has settled. */
  reloadNumber?: number;
  memory: FeedMemory;
}

/** Records that a target may or may not hold: the feed has left it, or gave up a load halfway. */
export interface Doubt {
  target: string;
  recordsKey: string;
}

/** What becomes true, beside `Loaded`, once a version or a load is finished. */
export interface Conclusion {
  /** What it leaves undone. */
  gap?: Gap;
  /** The gaps that it closes. A whole file, which gives no list, closes every one that can be. */
  mends?: Timestamp[];
  /** In place of the state's. */
  doubts?: Doubt[];
}

/** A load that has begun. Nothing else is compared until it is finished. */
export interface Plan {
  at: Timestamp;
  /** A version may be planned twice, and a target must not take the second's changes for repeats. By default `at`. */
  id?: string;
  kind: 'version' | 'retry';
  changesKey: string;
  errorsKey?: string;
  changes: number;
  /** How many records the target holds from before the load to after it. */
  survivors?: number;
  /** It sends every record, and not only the changed ones. */
  resend?: Resend;
  /** How many changes, from the first on, the target has answered. */
  sent: number;
  /** Changes past `sent` that the target has applied. */
  applied?: number[];
  refusalKeys: string[];
  /** The attempt that may send. Once there has been one, changes past `sent` may have arrived. */
  sender?: string;
  /** The attempts that did not end in the target's refusal. With none, only what it answered has arrived. */
  unanswered?: number;
  wasStopped?: boolean;
  /** It carries the target and the key that the plan was made for. */
  next: Loaded;
  report?: Pick<Outcome, 'records' | 'outdated'>;
  conclusion?: Conclusion;
}

export interface FeedRetryState {
  at: Timestamp;
  failure: Failure;
  /** In a row. */
  attempts: number;
  /** When the first of those failed. */
  sinceMs?: number;
  retryAtMs: number;
  /** Nobody should wait for the next try: it is far off, and likely to fail too. */
  isStopped: boolean;
  /** Of the source's settings. Changing them is a reason to try at once. */
  fingerprint: string;
}

/** Under `deletes: false`, a version that is unreadable or held. It stays pending, and the later ones wait behind it. */
export interface Block extends Gap {
  /** Of the source's settings. Changing them is a reason to read it again. */
  fingerprint: string;
  /** What a person has decided. */
  decision?: 'retry' | 'load' | 'skip';
}

/** `lost` is a missing table or an empty one of our own, and `drained` an empty one of the user's. */
export type ReloadCause = 'asked' | 'lost' | 'drained' | 'columns';

export interface FeedState {
  /** Counts what was finished or given up. Work that began in one turn cannot be committed in another. */
  turn: number;
  loaded?: Loaded;
  /** This version may have objects in history, which are never written again: so it is finished by the same settings. */
  begun?: { at: Timestamp; settings: VersionSettings };
  /** This version was begun by settings that were given up, so its `json` object may not be what is read now. */
  rereadAt?: Timestamp;
  plan?: Plan;
  setback?: FeedRetryState;
  block?: Block;
  /** Oldest first. */
  gaps: Gap[];
  doubts?: Doubt[];
  /** The last sign that the target needs every record again. */
  reload?: { number: number; cause: ReloadCause };
  /** The version that `json/<feed>/latest.json` is to hold. No older one is the feed's present state. */
  latest?: Timestamp;
  /** The target is to be brought in line with what was loaded, although no version is pending. */
  isRetryWanted: boolean;
  /** The newest versions that are done with, in order. */
  finished: Timestamp[];
  outcomes: Outcome[];
}

export type FeedEvent =
  | { type: 'begun'; at: Timestamp; settings: VersionSettings }
  | { type: 'transformed'; at: Timestamp }
  | { type: 'blocked'; block: Block }
  | { type: 'decided'; decision: Block['decision'] }
  | { type: 'dismissed'; times: Timestamp[]; refusedKey?: string }
  | { type: 'planned'; plan: Plan }
  | { type: 'claimed'; sender: string }
  | { type: 'sent'; sent: number; refusalKey?: string; applied?: number[] }
  | { type: 'restarted' }
  | { type: 'abandoned'; doubt?: Doubt }
  | { type: 'setback'; setback: FeedRetryState }
  | { type: 'retryWanted'; mayBeBehind?: boolean }
  | { type: 'reloadWanted'; cause: ReloadCause }
  | { type: 'inLine'; loaded?: Loaded; doubts?: Doubt[] }
  | { type: 'pullFailed'; outcome: Outcome }
  | ({ type: 'finished'; outcome: Outcome; loaded?: Loaded } & Conclusion);

export const hasNoPlan = ({ plan }: FeedState): boolean => !plan;

export const KEPT_FINISHED = 500;

/** `undefined` for a version older than all that are remembered. */
export function isFinished({ finished }: FeedState, at: Timestamp): boolean | undefined {
  return finished.length === KEPT_FINISHED && at < (finished[0] ?? '') ? undefined : finished.includes(at);
}

/** The internal objects that the state needs. */
export function keysInUse({ loaded, plan, doubts = [] }: FeedState): Set<string | undefined> {
  const keysOf = (each?: Loaded) => [
    each?.indexKey,
    each?.recordsKey,
    each?.keptKey,
    each?.filesKey,
    each?.refused?.changesKey,
  ];
  return new Set([
    ...keysOf(loaded),
    ...keysOf(plan?.next),
    plan?.changesKey,
    plan?.errorsKey,
    ...(plan?.refusalKeys ?? []),
    ...[...doubts, ...(plan?.conclusion?.doubts ?? [])].map(({ recordsKey }) => recordsKey),
  ]);
}
