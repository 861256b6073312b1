import { statSync } from 'node:fs';
import { withCursors, type LineCursor } from '../line-cursor.js';
import { isSameBytes, withWriter, withWriters, type ByteWriter } from '../records/byte-writer.js';
import { withIndex, type IndexCursor } from '../records/index-entry.js';
import { endOfItem } from '../records/json-array.js';
import { forEachEntry, hashOf, hashOfBytes } from './key-table.js';

// A hash table of millions of keys misses the processor's cache for each. These passes leave out the entries that a join
// would find nothing about, so that its table stays small.

/** Of the filter, whose two bits for each slot make 128 MB at most. */
const MOST_SLOTS = 2 ** 29;
/** An entry has about 32 bytes, so about one key in eight shares its slot. */
const INDEX_BYTES_PER_SLOT = 4;
/** How far two versions may be out of step, in records, and still be found to go on alike. */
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

type Versions = Record<'fresh' | 'loaded', string>;

/** One of two versions that are walked in step. */
abstract class Side {
  /** The number of the current record, from 1. */
  number = 0;
  hasRecord = false;
  private lastDropped = 0;
  /** Pairs of a hash and a number, for the last records that were kept. */
  private readonly recent = new Int32Array(2 * RECENT_SLOTS);

  constructor(protected readonly out: ByteWriter) {}

  abstract isSameAs(other: this): boolean;
  protected abstract next(): boolean;
  protected abstract hash(): number;
  protected abstract copy(): void;

  advance(): void {
    this.hasRecord = this.next();
    this.number++;
  }

  drop(): void {
    this.lastDropped = this.number;
    this.advance();
  }

  keep(count: number): void {
    for (; count > 0 && this.hasRecord; count--) {
      this.copy();
      this.advance();
    }
  }

  /** Returns the hash of the current record. */
  remember(): number {
    const hash = this.hash();
    const slot = 2 * (hash & (RECENT_SLOTS - 1));
    this.recent[slot] = hash;
    this.recent[slot + 1] = this.number;
    return hash;
  }

  /** How many records ago it had this hash, or 0. A record from before the sides were last in step has only moved. */
  leadOver(hash: number): number {
    const slot = 2 * (hash & (RECENT_SLOTS - 1));
    const number = this.recent[slot + 1]!;
    return this.recent[slot] === hash && number > this.lastDropped ? this.number - number : 0;
  }
}

class IndexSide extends Side {
  constructor(
    private readonly entry: IndexCursor,
    out: ByteWriter,
  ) {
    super(out);
  }

  isSameAs({ entry }: this): boolean {
    return this.entry.hasSameFingerprint(entry) && this.entry.hasSameKey(entry);
  }

  protected next(): boolean {
    return this.entry.next();
  }

  protected hash(): number {
    return hashOf(this.entry);
  }

  protected copy(): void {
    this.entry.copyTo(this.out);
  }
}

class LineSide extends Side {
  constructor(
    private readonly line: LineCursor,
    out: ByteWriter,
  ) {
    super(out);
  }

  isSameAs({ line: other }: this): boolean {
    const { view, start } = this.line;
    const [end, shift] = [endOfItem(this.line), other.start - start];
    return endOfItem(other) === end + shift && isSameBytes(view, start, end, other.view, shift);
  }

  protected next(): boolean {
    return this.line.next();
  }

  protected hash(): number {
    return hashOfBytes(this.line.view, this.line.start, endOfItem(this.line));
  }

  protected copy(): void {
    this.line.copyTo(this.out, this.line.start, this.line.end);
    this.out.endLine();
  }
}

/**
 * Writes two indexes without the records that are the same in both. Partners keep their order, so it looks for those only
 * in step, and may leave any of them in. Where that is most of them, it returns the indexes as they are.
 */
export const mayDiffer = (indexes: Versions, stem: string): Versions =>
  sifted(indexes, stem, (out) =>
    withIndex(indexes.fresh, (fresh) =>
      withIndex(indexes.loaded, (loaded) =>
        walkInStep(new IndexSide(fresh, out.fresh), new IndexSide(loaded, out.loaded)),
      ),
    ),
  );

/** The same for two files of records that have no index. No key may repeat in either. */
export const recordsThatMayDiffer = ({ records, stem }: { records: Versions; stem: string }): Versions =>
  sifted(records, stem, (out) =>
    withCursors(records, ({ fresh, loaded }) =>
      walkInStep(new LineSide(fresh, out.fresh), new LineSide(loaded, out.loaded)),
    ),
  );

function sifted(whole: Versions, stem: string, sift: (out: Record<keyof Versions, ByteWriter>) => boolean): Versions {
  const paths = { fresh: `${stem}.fresh`, loaded: `${stem}.loaded` };
  return withWriters(paths, sift) ? paths : whole;
}

/** Returns false if it gives up. */
function walkInStep<Kind extends Side>(one: Kind, other: Kind): boolean {
  one.advance();
  other.advance();
  let dropped = 0;
  while (one.hasRecord && other.hasRecord) {
    if (one.isSameAs(other)) {
      one.drop();
      other.drop();
      dropped++;
      continue;
    }
    if (one.number > 2 * (dropped + RECENT_SLOTS)) return false;
    const [oneHash, otherHash] = [one.remember(), other.remember()];
    const oneLag = other.leadOver(oneHash);
    const otherLag = oneLag > 0 ? 0 : one.leadOver(otherHash);
    one.keep(1 + oneLag);
    other.keep(1 + otherLag);
  }
  one.keep(Infinity);
  other.keep(Infinity);
  return true;
}
