import type { Change } from '../../formats/diff/change.js';

export interface Delivery extends Pick<Change, 'key' | 'before' | 'after'> {
  /** Its place in the load. */
  number: number;
  /** Set by the target: `true` once the change is applied, or else why it was refused. */
  answer?: true | string;
}

/** One attempt at one load. */
export interface LoadContext {
  feed: string;
  /** The same for every attempt at this load, and for no other load of the feed. */
  id: string;
  /** The top-level fields that the records have, or once had. */
  names: string[];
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
