import type { Timestamp } from './layout.js';

export const EVENT_TYPES = [
  'file.received',
  'version.loaded',
  'version.held',
  'version.failed',
  'file.delivered',
  'problem.began',
  'problem.ended',
  'apply',
  'run',
  'cancel',
  'pause',
  'resume',
  'replay',
  'dismiss',
  'forget',
  'flush',
  'retry',
  'resend',
  'reseal',
  'config.created',
  'config.updated',
  'config.deleted',
  'token.created',
  'token.updated',
  'token.revoked',
] as const;

/** The `by` of whatever no person asked for. */
export const SCHEDULE = 'schedule';

/** What happened, in names and numbers. It has no field for a message, because a message may quote a row. */
export interface EventFacts {
  type: (typeof EVENT_TYPES)[number];
  /** The name of a source, a feed or a receiver, or the id of a firehose or a token. */
  subject: string;
  /** `schedule`, `admin`, `token:<name or id>` or `user:<login name>`. */
  by: string;
  /** What the subject is, where the type does not say. */
  about?: 'source' | 'feed' | 'firehose' | 'receiver' | 'system';
  version?: Timestamp;
  /** The version whose file a replay took. */
  replay_of?: Timestamp;
  /** A received file's name, or a delivered file's path. */
  file?: string;
  /** Of a firehose's file, or of a problem's alert. */
  number?: number;
  sha256?: string;
  /** Of a forwarded file. */
  source?: string;
  /** Of a file that was forwarded, or sent with `records: all`. */
  feed?: string;
  counts?: Record<string, number | undefined>;
  /** Objects in the bucket. */
  keys?: Record<string, string>;
  /** The type of the failure. */
  reason?: string;
  /** The options that a person gave, such as `allow_deletions`. */
  options?: string[];
  change?: 'created' | 'updated' | 'removed';
  /** Of a token, or of a problem's subject. */
  name?: string;
  role?: string;
  /** Of a problem. */
  kind?: string;
  since?: Timestamp;
  /** The time that `forget` was given. */
  before?: Timestamp;
}

export interface TimedFacts extends EventFacts {
  atMs: number;
}

export interface QuaysideEvent extends EventFacts {
  /** Ids sort as text, in the order of the log. */
  id: string;
  time: string;
}

/** The names of the options that are set. */
export function optionsIn(given: Record<string, boolean | undefined>): string[] | undefined {
  const names = Object.keys(given).filter((name) => given[name]);
  return names.length > 0 ? names : undefined;
}

/** `*` stands for any text, slashes too. It takes linear time, because a request's pattern may be anything. */
export function matchesPattern(pattern: string, text: string): boolean {
  const [first = '', ...rest] = pattern.split('*');
  const last = rest.pop();
  if (last === undefined) return text === first;
  if (!text.startsWith(first)) return false;
  let at = first.length;
  for (const part of rest) {
    const found = text.indexOf(part, at);
    if (found < 0) return false;
    at = found + part.length;
  }
  return text.length - at >= last.length && text.endsWith(last);
}

/** A list that is absent lets every event pass. */
export const eventFilter =
  (types: string[] | undefined, subjects: string[] | undefined) =>
  ({ type, subject }: EventFacts): boolean =>
    (types?.some((pattern) => matchesPattern(pattern, type)) ?? true) &&
    (subjects?.some((pattern) => matchesPattern(pattern, subject)) ?? true);
