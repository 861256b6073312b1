import type { z } from 'zod';
import type { ColumnSettings, ReadSettings } from '../../formats/read-settings.js';
import type { Partner } from '../../platform/partner-watch.js';
import type { Change } from '../../formats/diff/change.js';

/**
 * A target is where a feed's changes go. Its connector sends a batch, and answers for each change. The feed owns the rest:
 * the plan, its progress, retries and results.
 */

/** One kind of target. Its module is loaded by every command, so it imports its driver only on use. */
export interface TargetConnector<Settings extends z.ZodType = z.ZodType> {
  /** The schema of this target's setting under `load`. */
  schema: Settings;
  /** A target that cannot take `all` records ignores that, and the feed's settings are then refused. */
  targetOf(settings: z.output<Settings>, records?: 'changes' | 'all'): Target;
}

export interface Target {
  /**
   * The identity is stored. When it changes, Quayside treats the target as empty. Leave the address out of it: a server
   * that moved still has its records, and an API would create them all twice.
   */
  identity: string;
  /** Names it to people. It holds no secret. */
  name: string;
  partner?: Partner;
  /** Whether the feed must have a `key`, or else `append`. */
  needsKey: boolean;
  /** The firehose that gets every record of each version as one file. Such a target takes no changes, and is not opened. */
  versionsTo?: string;
  /** Present if the target is a table. Only a table can be inspected, and can safely get the same change twice. */
  table?: TargetTable;
  /** Changes nothing. Resolves to what it found, or rejects with what a load would meet. */
  check(feed: string, reading: ReadSettings, requireFirehose: (id: string) => Promise<unknown>): Promise<string>;
  open(reading: ReadSettings, context: LoadContext): Promise<TargetWriter>;
}

export interface TargetTable {
  name: string;
  /** Equal for two feeds that load one table, however they spell it. It is never stored. */
  location: string;
  /** A secret. Tables with an equal `connection` can be inspected over one connection. */
  connection: string;
  isShared: boolean;
  whenEmptied: 'reload' | 'ignore' | undefined;
  /** Inspects the table. Each step times out after `patienceMs`, so a lock or a silent server cannot block the status. */
  look(reading: ReadSettings, fields: string[], patienceMs: number): Promise<TableLook>;
  /** Like `look`, for several tables in the same database. If the database is gone, every table is reported as missing. */
  lookAtMany<T>(patienceMs: number, work: (look: Looker) => Promise<T>): Promise<T>;
}

export type Looker = (table: string, reading: ReadSettings, fields: string[]) => Promise<TableLook>;

/** A table as it stands now. */
export interface TableLook {
  state: 'missing' | 'empty' | 'filled';
  /** Quayside made it, or will. */
  isOurs: boolean;
  /** For each column that fields fill, their spellings. */
  columns: string[][];
  /** The fields that have no column now. A table of our own gets one with the next load. */
  unmatched: string[];
  /** Under `append`, whether a row tells the name of its file, or its feed too. */
  traces?: 'file' | 'feed';
}

export interface Delivery extends Pick<Change, 'key' | 'before' | 'after'> {
  /** The position of this change in the load. */
  number: number;
  /** Set by the target: `true` once the change is applied, or else why it was refused. */
  answer?: true | string;
}

/** What the target holds for the feed, as of the last batch that was recorded. Each can be read once. */
export interface Holdings {
  /** The feed's records as they will be after the load, in JSON. Earlier states of them may come too. */
  records: AsyncIterable<string>;
  /** The load's changes that were refused, or are not answered yet. */
  unapplied: AsyncIterable<Pick<Change, 'before' | 'after'>>;
}

/** What a table needs to know of a load under `append`. */
export interface AppendContext {
  /** It is higher for each later load of the feed. A load that starts again keeps it, and adds to the end of its `id`. */
  turn: number;
  changes: number;
  /** It sends every record, and the target may have them. */
  isReload: boolean;
  /** How many of the changes delete the rows of an earlier file. */
  replaced: number;
  /** One change of each file whose rows the table must lose, with the load's first batch. */
  filesToClear: Pick<Change, 'key' | 'before' | 'after'>[];
  /** Of all the files that the feed has loaded, or is loading. */
  fileNames: () => Promise<string[]>;
  /** The other declared feeds that load the table. */
  otherFeeds: () => Promise<string[]>;
}

/** One attempt at one load. */
export interface LoadContext {
  feed: string;
  /** The same for every attempt at this load, and for no other load of the feed. */
  id: string;
  append?: AppendContext;
  /** The tables of the feeds that need this one. A deletion must not cascade to them. */
  childTables?: string[];
  /** The top-level fields that the records have, or once had. */
  names: string[];
  /** Those of `names` that this version lacks. */
  absent?: string[];
  /** In a feed with `sql`, the fields' types. `columns` then describes only what the query reads. */
  types?: Record<string, ColumnSettings['type']>;
  /** Those of `names` that no earlier load had. */
  newNames?: string[];
  isXml: boolean;
  /** Some of the deletions may be of records that never reached the target. */
  hasDoubts: boolean;
  /** This reads every record, and so is for rare cases. */
  holdings(): Promise<Holdings>;
  /** An earlier attempt may have applied changes without noting it. */
  isResumed: boolean;
  signal: AbortSignal;
  /** Sends NDJSON to a firehose, which ignores a repeated idempotency key. Rejects with `NotFound` or `BadData`. */
  sendMessages(firehose: string, ndjson: Buffer, idempotencyKey: string): Promise<void>;
  /** Rejects if another attempt has taken over this load. It may reuse a check that is at most `ageMs` old. */
  confirmTurn(ageMs: number): Promise<void>;
}

/** For `confirmTurn`. Well under the time that Temporal takes to give the load to another worker. */
export const TURN_CHECK_MAX_AGE_MS = 3_000;

/** A version's `json` object, in a local file. It has a line for each bracket, and one for each record. */
export interface AllRecords {
  path: string;
  count: number;
}

/** Sends one load to a target. */
export interface TargetWriter {
  readonly batchSize: number;
  /**
   * Comes before any `send`, if the load creates every record and none has been sent. Resolves to whether it applied them all.
   * If not, it has changed nothing, and they come in batches. After a crash they may come in batches too.
   */
  fill?(records: AllRecords): Promise<boolean>;
  /**
   * Answers every delivery, or rejects: with a transient failure if trying again may help. A batch has at most one
   * change for a key, and holds only deletions or none. It may be sent again.
   *
   * It is called while the batch before may still be on its way, unless only that one holds deletions. `earlier` resolves
   * once the answers to all earlier batches are recorded. What is applied before then may be repeated with them after a
   * crash. If it rejects, the load stops.
   */
  send(batch: Delivery[], earlier: Promise<void>): Promise<void>;
  close(): Promise<void>;
}
