import { statSync } from 'node:fs';
import { withWriter, withWriters, type ByteWriter } from '../records/byte-writer.js';
import { withIndex, type IndexCursor } from '../records/index-entry.js';
import { forEachEntry, hashOf } from './key-table.js';

// A hash table of millions of keys misses the processor's cache for each. These two passes leave out the entries that a join
// would find nothing about, so that its table stays small.

/** Of the filter, whose two bits for each slot make 128 MB at most. */
const MOST_SLOTS = 2 ** 29;
/** An entry has about 32 bytes, so about one key in eight shares its slot. */
const INDEX_BYTES_PER_SLOT = 4;
/** How far two indexes may be out of step, in entries, and still be found to go on alike. */
const RECENT_SLOTS = 2 ** 16;

/** Writes an index with every entry whose key repeats, and a few others. Returns its path. */
export function mayRepeat(index: string): string {
  const slots = Math.min(MOST_SLOTS, 2 ** Math.ceil(Math.log2(16 + statSync(index).size / INDEX_BYTES_PER_SLOT)));
  // The lower bit of a slot says that a key has come, and the higher that another has.
  const filter = new Int32Array(slots / 16);
  const [mask, to] = [slots - 1, `${index}.suspects`];
  withIndex(index, (entry) => {
    while (entry.next()) {
      const slot = hashOf(entry) & mask;
      const [word, seen] = [filter[slot >> 4]!, 1 << (2 * (slot & 15))];
      filter[slot >> 4] = word | seen | ((word & seen) << 1);
    }
  });
  withWriter(to, (out) =>
    forEachEntry(index, (entry) => {
      const slot = hashOf(entry) & mask;
      if (filter[slot >> 4]! & (2 << (2 * (slot & 15)))) entry.copyTo(out);
    }),
  );
  return to;
}

/** One of two indexes that are walked in step. */
class Side {
  hasEntry: boolean;
  /** The number of the current entry, from 1. */
  number = 1;
  private lastDropped = 0;
  /** Pairs of a hash and a number, for the last entries that differed from the other side's. */
  private readonly recent = new Int32Array(2 * RECENT_SLOTS);

  constructor(
    readonly entry: IndexCursor,
    private readonly out: ByteWriter,
  ) {
    this.hasEntry = entry.next();
  }

  drop(): void {
    this.lastDropped = this.number;
    this.advance();
  }

  keep(count: number): void {
    for (; count > 0 && this.hasEntry; count--) {
      this.entry.copyTo(this.out);
      this.advance();
    }
  }

  /** Returns the hash of the current entry. */
  remember(): number {
    const hash = hashOf(this.entry);
    const slot = 2 * (hash & (RECENT_SLOTS - 1));
    this.recent[slot] = hash;
    this.recent[slot + 1] = this.number;
    return hash;
  }

  /** How many entries ago it had a key with this hash, or 0. One from before the sides were last in step has only moved. */
  leadOver(hash: number): number {
    const slot = 2 * (hash & (RECENT_SLOTS - 1));
    const number = this.recent[slot + 1]!;
    return this.recent[slot] === hash && number > this.lastDropped ? this.number - number : 0;
  }

  private advance(): void {
    this.hasEntry = this.entry.next();
    this.number++;
  }
}

/**
 * Writes both indexes without the records that are the same in both. Partners keep their order, so it looks for those only
 * in step, and may leave any of them in. Where that is most of them, it returns the indexes as they are.
 */
export function mayDiffer(indexes: Record<'fresh' | 'loaded', string>, stem: string): typeof indexes {
  const sifted = { fresh: `${stem}.fresh`, loaded: `${stem}.loaded` };
  const isSifted = withWriters(sifted, (out) =>
    withIndex(indexes.fresh, (fresh) =>
      withIndex(indexes.loaded, (loaded) => walkInStep(new Side(fresh, out.fresh), new Side(loaded, out.loaded))),
    ),
  );
  return isSifted ? sifted : indexes;
}

function walkInStep(one: Side, other: Side): boolean {
  let dropped = 0;
  while (one.hasEntry && other.hasEntry) {
    const isInStep = one.entry.hasSameKey(other.entry);
    if (isInStep && one.entry.hasSameFingerprint(other.entry)) {
      one.drop();
      other.drop();
      dropped++;
      continue;
    }
    if (one.number > 2 * (dropped + RECENT_SLOTS)) return false;
    let [oneLag, otherLag] = [0, 0];
    if (!isInStep) {
      const [oneHash, otherHash] = [one.remember(), other.remember()];
      oneLag = other.leadOver(oneHash);
      if (oneLag === 0) otherLag = one.leadOver(otherHash);
    }
    one.keep(1 + oneLag);
    other.keep(1 + otherLag);
  }
  one.keep(Infinity);
  other.keep(Infinity);
  return true;
}
