import type { Change } from '../formats/diff/change.js';

export interface Delivery extends Pick<Change, 'key' | 'before' | 'after'> {
  /** Its place in the load. */
  number: number;
  /** Set by the target: `true` once the change is applied, or else why it was refused. */
  answer?: true | string;
}

/** What the target holds for the feed, as of the last batch that was answered. Each can be read once. */
export interface Holdings {
  /** The feed's records as they will be after the load, in JSON. */
  records: AsyncIterable<string>;
  /** The load's changes that were refused, or are not answered yet. */
  unapplied: AsyncIterable<Pick<Change, 'before' | 'after'>>;
}

/** One attempt at one load. */
export interface LoadContext {
  feed: string;
  /** The same for every attempt at this load, and for no other load of the feed. */
  id: string;
  /** The top-level fields that the records have, or once had. */
  names: string[];
  /** Those of `names` that this version lacks. */
  absent?: string[];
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
  /** Rejects once another attempt has taken over. It trusts an answer that is at most `ageMs` old. */
  confirmTurn(ageMs: number): Promise<void>;
}

export interface Target {
  readonly batchSize: number;
  /** Comes before each `send`, while the batch before is still being sent. */
  prepare?(batch: Delivery[]): Promise<void>;
  /**
   * Answers every delivery, or rejects: with a transient failure if trying again may help. A batch has at most one
   * change for a key, and holds only deletions or none. It may be sent again.
   */
  send(batch: Delivery[]): Promise<void>;
  close(): Promise<void>;
}
