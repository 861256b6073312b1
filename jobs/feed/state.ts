import type { Failure } from '../../domain/failures.js';
import type { Timestamp } from '../../domain/layout.js';
import type { ChangeCounts, Outcome } from '../../domain/outcome.js';
import type { Resend } from '../../formats/diff/change.js';
import type { KeyRange } from '../../formats/diff/layers.js';
import type { QueryMemory } from '../../formats/sql/query-memory.js';
import type { VersionSettings } from '../sources/feed-schema.js';
import type { Gap, OrderedFile } from './gaps.js';
import type { ChangeSlot } from './recent-changes.js';

/**
 * What the target holds: a version's records, plus the earlier records that were not deleted, minus the refused
 * changes. Fields that end in `Key` are keys of internal objects.
 */
export interface Loaded {
  at: Timestamp;
  /** For a replay, the version that was received. */
  replayOf?: Timestamp;
  file?: OrderedFile;
  endsInLineEnd?: boolean;
  /** In the version's `json` object, or under `recordsKey`. */
  versionRecords: number;
  /** The version's records, where they are not those of its `json` object. */
  recordsKey?: string;
  keptRecords: number;
  /** Absent under `append`. */
  indexKey?: string;
  keptKey?: string;
  /** Under `deletes: false`: the key of a list of `Layer`s, oldest first, and how many records only they have. */
  layers?: { listKey: string; records: number };
  /** Under `append`, what the last load added, and in which turn. `appendedBatches` has the earlier ones. */
  added?: { turn: number; batches: Batch[] };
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
  /** The number of the last reload that was done. */
  reloadNumber?: number;
  memory: QueryMemory;
}

/** Kept records that are set apart, in the objects `records`, `index` and `hashes` under `prefix`. */
export interface Layer {
  prefix: string;
  records: number;
  range: KeyRange;
}

/** Under `append`, the rows that one file has added. A version that extends or corrects the file makes the batch anew. */
export interface Batch {
  /** The version that first sent its rows. It is in the keys of the batch's changes. */
  id: Timestamp;
  name: string;
  /** The received version that began it. */
  since: Timestamp;
  /** The received version that it is now, and that version's hash. */
  until: Timestamp;
  sha256: string;
  /** When the partner wrote that version, or else when it came. */
  sentMs: number;
  /** The object that has all its records. */
  recordsKey: string;
  records: number;
  /** It differs if equal rows would give different records. */
  shape: string;
  /** The `id` of the batch whose place it takes. */
  replaces?: Timestamp;
}

/** Records that a target may or may not hold: the feed has left it, or gave up a load halfway. */
export interface Doubt {
  target: string;
  /** Absent under `append`, where a doubted target gets every file again. */
  recordsKey?: string;
  /** Under `append`, one change of each file that may have been sent. */
  sampleKey?: string;
}

/** What a finished version or load changes in the state, apart from `Loaded`. */
export interface Conclusion {
  /** The data that it did not load. */
  gap?: Gap;
  /** The gaps that it closes. A full snapshot gives no list, and closes every gap that is not lasting. */
  mends?: Timestamp[];
  /** Replaces the doubts in the state. */
  doubts?: Doubt[];
  /** Under `records: all`, the received version whose file it gave to the firehose. */
  sentVersion?: Timestamp;
}

/** Under `append`, a version whose rows are sent in the load of an earlier one. */
export interface Follower {
  at: Timestamp;
  /** Its changes: how many they are, and the byte at which they start. */
  count: number;
  start: number;
}

/** A load that has begun. Nothing else is compared until it is finished. */
export interface Plan {
  at: Timestamp;
  /** A version may be planned twice, and a target must not take the second's changes for repeats. By default `at`. */
  id?: string;
  kind: 'version' | 'retry';
  changesKey: string;
  /** It creates each of the version's records, in order. `changesKey` then holds only their index. */
  isAllNew?: boolean;
  errorsKey?: string;
  changes: number;
  /** How many records are in the target both before and after the load. */
  survivors?: number;
  /** It sends every record, and not only the changed ones. */
  resend?: Resend;
  /** Under `append`, one change of each file whose rows a table must lose first. */
  clearKey?: string;
  followers?: Follower[];
  /** Under `append`, how many rows of an earlier file it deletes. */
  replaced?: number;
  /** How many changes, from the first on, the target has answered. */
  sent: number;
  /** Changes past `sent` that the target has applied. */
  applied?: number[];
  refusalKeys: string[];
  /** The attempt that may send. Once there has been one, changes past `sent` may have arrived. */
  sender?: string;
  /** How many attempts did not end in a refusal by the target. If 0, only the answered changes have arrived. */
  unanswered?: number;
  wasStopped?: boolean;
  /** Its changes by kind. They are counted only once an attempt has failed. */
  counts?: ChangeCounts;
  /** It carries the target and the key that the plan was made for. */
  next: Loaded;
  report?: Pick<Outcome, 'records' | 'outdated'>;
  conclusion?: Conclusion;
}

export interface FeedRetryState {
  at: Timestamp;
  failure: Failure;
  /** Failed attempts in a row. */
  attempts: number;
  /** When the first of those failed. */
  sinceMs?: number;
  retryAtMs: number;
  /** Commands do not wait for the next attempt, because it is far off and likely to fail too. */
  isStopped: boolean;
  /** A fingerprint of the source's settings. If they change, the feed retries at once. */
  fingerprint: string;
}

/** Under `deletes: false`, a version that is unreadable or held. It stays pending, and the later ones wait behind it. */
export interface Block extends Gap {
  /** A fingerprint of the source's settings. If they change, the version is read again. */
  fingerprint: string;
  /** What a person has decided. */
  decision?: 'retry' | 'load' | 'skip';
}

/** `lost`: the table is missing, or it is ours and empty. `drained`: the user created the table, and it is empty. */
export type ReloadCause = 'asked' | 'lost' | 'drained' | 'columns';

export interface FeedState {
  /** Increases whenever work is finished or abandoned. Work that began in one turn cannot be committed in another. */
  turn: number;
  loaded?: Loaded;
  /** This version may have objects in history, which are never rewritten. So it must finish with these settings. */
  begun?: { at: Timestamp; settings: VersionSettings };
  /** The settings changed after this version was begun, so its `json` object may differ from what is read now. */
  rereadAt?: Timestamp;
  plan?: Plan;
  /** The retry state. The field is stored, so its name must not change. */
  setback?: FeedRetryState;
  block?: Block;
  /** Oldest first. */
  gaps: Gap[];
  doubts?: Doubt[];
  /** The latest request to send every record again. */
  reload?: { number: number; cause: ReloadCause; wasEmptied?: boolean };
  /** The version that `json/<feed>/latest.json` is to hold. No older one is the feed's present state. */
  latest?: Timestamp;
  /** The target is to be brought in line with what was loaded, although no version is pending. */
  isRetryWanted: boolean;
  /** The newest versions that are done with, in order. */
  finished: Timestamp[];
  /** Every version before this time is done with. It stands in for their `_error` files, which may be removed. */
  finishedBefore?: Timestamp;
  /** Under `records: all`, the newest received versions that have been sent, in order. */
  sent?: Timestamp[];
  outcomes: Outcome[];
  recentChanges: ChangeSlot[];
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
  | { type: 'expired'; before: Timestamp }
  | { type: 'abandoned'; doubt?: Doubt }
  | { type: 'setback'; setback: FeedRetryState; sentNothing?: boolean; counts?: ChangeCounts }
  | { type: 'retryWanted'; mayBeBehind?: boolean }
  | { type: 'reloadWanted'; cause: ReloadCause }
  | { type: 'inLine'; loaded?: Loaded; doubts?: Doubt[] }
  | { type: 'pullFailed'; outcome: Outcome }
  | ({ type: 'finished'; outcome: Outcome; followers?: Outcome[]; loaded?: Loaded } & Conclusion);

export const KEPT_FINISHED = 500;

export const hasNoPlan = ({ plan }: FeedState): boolean => !plan;

/** `undefined` for a version older than all that are remembered. */
export function isFinished({ finished, finishedBefore = '' }: FeedState, at: Timestamp): boolean | undefined {
  if (finished.length < KEPT_FINISHED || at >= finished[0]!) return finished.includes(at);
  return at < finishedBefore || undefined;
}

/** A version that is older than all that are remembered counts as sent, so that it is not sent twice. */
export const wasSent = ({ sent = [] }: FeedState, at: Timestamp): boolean =>
  sent.includes(at) || (sent.length === KEPT_FINISHED && at < sent[0]!);

/** The internal objects that the state needs. */
export function keysInUse({ loaded, plan, doubts = [] }: FeedState): Set<string | undefined> {
  const keysOf = (each?: Loaded) => [
    each?.indexKey,
    each?.recordsKey,
    each?.keptKey,
    each?.filesKey,
    each?.layers?.listKey,
    each?.refused?.changesKey,
  ];
  return new Set([
    ...keysOf(loaded),
    ...keysOf(plan?.next),
    plan?.changesKey,
    plan?.errorsKey,
    plan?.clearKey,
    ...(plan?.refusalKeys ?? []),
    ...[...doubts, ...(plan?.conclusion?.doubts ?? [])].map(({ recordsKey, sampleKey }) => recordsKey ?? sampleKey),
  ]);
}

/** Release 0.1.0 stored a table without its database. */
export const isSameTarget = (stored: string, now: string): boolean => stored === now || now.startsWith(`${stored}\0`);

export const recordsIn = (loaded: Loaded): number =>
  loaded.versionRecords + loaded.keptRecords + (loaded.layers?.records ?? 0);

/** At least this many records are in the target. */
export const recordsTaken = (loaded: Loaded): number => recordsIn(loaded) - (loaded.refused?.count ?? 0);

/** The reload that was asked for or found necessary, and has not happened yet. */
export const dueReload = ({ reload, loaded }: FeedState): ReloadCause | undefined =>
  reload && reload.number !== loaded?.reloadNumber ? reload.cause : undefined;

export const doubtsAbout = ({ doubts = [] }: FeedState, target: string) =>
  doubts.filter((doubt) => isSameTarget(doubt.target, target));
