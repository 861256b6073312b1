import type { Timestamp } from '../../domain/layout.js';
import type { Fields } from '../../formats/values/value.js';
import type { RecordChange } from './record-reports.js';

/** An entry of a result file that is about the record. */
export interface Entry {
  at: Timestamp;
  kind: 'created' | 'updated' | 'deleted' | 'refused' | 'bad_row';
  before?: Fields;
  /** For a refusal, the record that was sent, even to be deleted. */
  after?: Fields;
  changed?: string[];
  reason?: string;
  /** It came from a line of a file. */
  hasLine?: boolean;
}

export interface Step extends Pick<RecordChange, 'at' | 'change' | 'changed' | 'refused' | 'reason'> {
  before?: Fields;
  after?: Fields;
}

/** What the entries alone do not tell. */
export interface Circumstances {
  isAppended: boolean;
  /** A file that lacks a record deletes it. */
  isSnapshot: boolean;
  hasKey(record: Fields): boolean;
  differences(before: Fields, after: Fields): string[];
  isVersion(at: Timestamp): boolean;
  /** Whether this load listed all its records as created. */
  isReload(at: Timestamp): Promise<boolean>;
}

/**
 * Follows one key through its entries. Result files say what was sent: a reload lists an old record as created, and a
 * refusal does not say what kind of change it was. What the record was until then tells.
 */
export class RecordTrail {
  readonly steps: Step[] = [];
  /** Several records can have one key under `append`, or if the feed had another `key` then. */
  wasShared = false;
  private living: { record: Fields; since: Timestamp }[];

  constructor(
    private readonly facts: Circumstances,
    start: Fields | undefined,
  ) {
    this.living = start ? [{ record: start, since: '' }] : [];
  }

  get record(): Fields | undefined {
    return this.living.at(-1)?.record;
  }

  /** Call it oldest first. */
  async add(entry: Entry): Promise<void> {
    const { at, kind, reason } = entry;
    const change = await this.changeIn(entry);
    this.steps.push({ at, changed: [], ...change, refused: kind === 'refused', reason });
    if (kind === 'refused' || kind === 'bad_row') return;
    const { before, after } = change;
    if (before && this.facts.hasKey(before)) this.living.splice(Math.max(0, this.placeOf(before)), 1);
    if (after && this.facts.hasKey(after)) this.living.push({ record: after, since: at });
    this.wasShared ||= this.living.length > 1;
  }

  private async changeIn(entry: Entry): Promise<Pick<Step, 'change' | 'before' | 'after'> & { changed?: string[] }> {
    const { at, kind, before, after, changed = [] } = entry;
    if (kind === 'updated') return { change: changed.length > 0 ? 'updated' : 'reloaded', before, after, changed };
    if (kind === 'deleted' || kind === 'bad_row') return { change: kind, before, after };
    const last = this.steps.findLast(({ change }) => change !== 'bad_row');
    if (kind === 'refused' && this.isDeletion(entry, last)) return { change: 'deleted', before: after };
    const earlier = await this.replacedBy(entry);
    // After a refused deletion was dismissed, the feed takes the record for gone.
    if (!earlier && kind === 'created' && last?.refused && last.change === 'deleted' && last.at < at) this.living.pop();
    if (!earlier) return { change: 'created', after };
    const fields = this.facts.differences(earlier, after!);
    return { change: fields.length > 0 ? 'updated' : 'reloaded', before: earlier, after, changed: fields };
  }

  /** A record from no line of a file is deleted, unless it is sent again. */
  private isDeletion({ at, after, hasLine }: Entry, last: Step | undefined): boolean {
    if (hasLine) return false;
    const { facts } = this;
    const isRepeat = last?.refused && facts.differences(last.after ?? last.before!, after!).length === 0;
    if (isRepeat && last.change !== 'reloaded') return last.change === 'deleted';
    if (!facts.isVersion(at)) return !this.record && facts.isSnapshot;
    const isKept = this.steps.some((step) => step.at === at && step.change === 'bad_row');
    return facts.isAppended || (facts.isSnapshot && !isKept);
  }

  /** The record whose place is taken by one that is listed as created, or was refused. */
  private async replacedBy({ at, kind, after }: Entry): Promise<Fields | undefined> {
    const { facts } = this;
    const earlier = this.living.filter(({ since }) => since < at).map(({ record }) => record);
    const same = earlier.find((record) => facts.differences(record, after!).length === 0);
    if (facts.isAppended) return facts.isVersion(at) ? undefined : same;
    if (same || earlier.length !== 1) return same;
    return kind === 'refused' || (await facts.isReload(at)) ? earlier[0] : undefined;
  }

  private placeOf(wanted: Fields): number {
    return this.living.findIndex(({ record }) => this.facts.differences(record, wanted).length === 0);
  }
}
