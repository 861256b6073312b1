/** Where everything lies in the bucket. What users may read is under `raw/`, `json/` and `result/`. */

export const FORMAT_VERSION = 2;
export const INTERNAL = '_quayside/';
export const FORMAT_KEY = `${INTERNAL}format.json`;
/** Where format 1 kept sealed documents. */
export const SEALED = `${INTERNAL}sealed/`;
export const PENDING = `${INTERNAL}pending/`;

/** The workflows that drain a folder under `PENDING`. Each name is also its workflow's type. */
export const DRAINERS = ['feed', 'aggregate', 'deliver'] as const;
export type Drainer = (typeof DRAINERS)[number];

export type Stage = 'raw' | 'json' | 'result';
export const RESULT_KINDS = ['created', 'updated', 'deleted', 'error'] as const;
export type ResultKind = (typeof RESULT_KINDS)[number];

/** A version's time, such as `2027-01-02T06:00:00Z`. These sort as text. */
export type Timestamp = string;

/** While any object exists under this prefix, the sweep wakes the workflow `<drainer>/<id>`. */
export const pendingPrefix = (drainer: Drainer, id: string): string =>
  `${PENDING}${drainer}/${encodeURIComponent(id)}/`;

export const timestampOf = (epochMs: number): Timestamp => new Date(epochMs).toISOString().replace(/\.\d+Z$/, 'Z');
export const shortTime = (iso: string): Timestamp => timestampOf(Date.parse(iso));

export const historyPrefix = (stage: Stage, feed: string): string => `${stage}/${feed}/history/`;

/** `extension` is empty or starts with its dot. */
export const rawKey = (feed: string, at: Timestamp, extension: string): string =>
  `${historyPrefix('raw', feed)}${at}${extension}`;
export const rawLatestKey = (feed: string, extension: string): string => `raw/${feed}/latest${extension}`;
export const jsonKey = (feed: string, at: Timestamp): string => `${historyPrefix('json', feed)}${at}.json`;
export const jsonLatestKey = (feed: string): string => `json/${feed}/latest.json`;
export const resultKey = (feed: string, at: Timestamp, kind: ResultKind): string =>
  `${historyPrefix('result', feed)}${at}_${kind}.json`;

/** The version that a history object belongs to. */
export const timestampInKey = (key: string): Timestamp | undefined =>
  /\/history\/(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ)[^/]*$/.exec(key)?.[1];

/** Source names hold no slash, so a feed's name starts with its source's. */
export const sourceOfFeed = (feed: string): string => feed.replace(/\/.*/s, '');
