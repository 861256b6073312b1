import { renameSync, rmSync, statSync } from 'node:fs';
import { SLACK_BYTES, withWriter, withWriters, type ByteWriter } from '../records/byte-writer.js';
import { Entry, IndexCursor, withIndex } from '../records/index-entry.js';
import { release } from '../release.js';

/** About this much of an index is held in memory at once. A table takes up to twice as much. */
const PART_BYTES = 80_000_000;
const NOTE_BYTES = 8;
const USUAL_ENTRY_BYTES = 32;
const MOST_LOAD = 0.7;
/** They are random, so that no file can be made whose keys all collide. */
const [TABLE_SEED, PART_SEED] = [Math.random() * 2 ** 32, Math.random() * 2 ** 32].map((seed) => seed | 0) as [
  number,
  number,
];

export const hashOf = ({ view, identityStart, end }: Entry, seed?: number): number =>
  hashOfBytes(view, identityStart, end, seed);

export function hashOfBytes(view: DataView, start: number, end: number, seed = TABLE_SEED): number {
  let hash = seed ^ (end - start);
  for (let at = start; at < end; at += 4) {
    const word = view.getInt32(at, true);
    hash = Math.imul(hash ^ (end - at >= 4 ? word : word & ((1 << ((end - at) << 3)) - 1)), 0xcc9e2d51);
    hash = Math.imul(hash ^ (hash >>> 15), 0x1b873593);
    hash ^= hash >>> 13;
  }
  return hash;
}

/** A hash table of index entries, with the first that came for each key. It is its own current entry. */
export class KeyTable extends Entry {
  count = 0;
  /** `bytes` holds a note and then an entry for each key, in the order in which they came. */
  private used = 0;
  private nextAt = NOTE_BYTES;
  /** Pairs of a hash and the place of an entry. No entry is at 0. */
  private slots: Int32Array;

  constructor(indexBytes: number) {
    const entries = Math.ceil(Math.min(indexBytes, PART_BYTES) / USUAL_ENTRY_BYTES) + 1;
    super(Buffer.allocUnsafeSlow(entries * (USUAL_ENTRY_BYTES + NOTE_BYTES) + SLACK_BYTES));
    this.slots = new Int32Array(2 * 2 ** Math.ceil(Math.log2(entries / MOST_LOAD)));
  }

  /** A number that the table's user keeps with the entry. It starts as -1. */
  get note(): number {
    return this.view.getFloat64(this.at - NOTE_BYTES, true);
  }

  set note(note: number) {
    this.view.setFloat64(this.at - NOTE_BYTES, note, true);
  }

  /** Returns whether the key is new. Either way, it moves to the entry that has the key. */
  add(entry: Entry): boolean {
    if (2 * this.count >= this.slots.length * MOST_LOAD) this.addSlots();
    const hash = hashOf(entry);
    const slot = this.slotOf(entry, hash);
    if (this.slots[slot + 1] !== 0) return false;
    const { view: source, at: start, end } = entry;
    this.at = this.used + NOTE_BYTES;
    this.used = this.at + end - start;
    if (this.used + SLACK_BYTES > this.bytes.length) this.use(Buffer.concat([this.bytes], 2 * this.used));
    const { view } = this;
    for (let from = start, to = this.at; from < end; from += 4, to += 4)
      view.setInt32(to, source.getInt32(from, true), true);
    this.note = -1;
    this.slots[slot] = hash;
    this.slots[slot + 1] = this.at;
    this.count++;
    return true;
  }

  /** Moves to the entry with the same key, if there is one. Partners keep their order, so it is usually the next. */
  find(entry: Entry): boolean {
    if (this.count === 0) return false;
    this.at = this.nextAt;
    const isNext = this.at < this.used && this.hasSameKey(entry);
    if (!isNext && this.slots[this.slotOf(entry, hashOf(entry)) + 1] === 0) return false;
    this.nextAt = this.end + NOTE_BYTES;
    return true;
  }

  /** Moves to each entry, in the order in which they came. */
  forEach(visit: () => void): void {
    for (let at = NOTE_BYTES; at < this.used;) {
      this.at = at;
      at = this.end + NOTE_BYTES;
      visit();
    }
  }

  release(): void {
    release([this.bytes, new Uint8Array(this.slots.buffer)]);
  }

  /** The slot that has the key, or else the free one where it belongs. */
  private slotOf(entry: Entry, hash: number): number {
    const { slots } = this;
    const mask = slots.length - 2;
    for (let slot = hash & mask; ; slot = (slot + 2) & mask) {
      const at = slots[slot + 1]!;
      if (at === 0) return slot;
      if (slots[slot] !== hash) continue;
      this.at = at;
      if (this.hasSameKey(entry)) return slot;
    }
  }

  private addSlots(): void {
    const former = this.slots;
    const slots = (this.slots = new Int32Array(2 * former.length));
    const mask = slots.length - 2;
    for (let from = 0; from < former.length; from += 2) {
      if (former[from + 1] === 0) continue;
      let slot = former[from]! & mask;
      while (slots[slot + 1] !== 0) slot = (slot + 2) & mask;
      slots[slot] = former[from]!;
      slots[slot + 1] = former[from + 1]!;
    }
  }
}

/** An index's path. Without one, there are no entries. */
type Index = string | undefined;

export function forEachEntry(index: Index, visit: (entry: Entry) => void): void {
  if (index === undefined) return;
  withIndex(index, (entry) => {
    while (entry.next()) visit(entry);
  });
}

export interface Join {
  /** The indexes whose entries may go into tables. */
  held: Index[];
  /** Those that are only walked. */
  walked?: Index[];
  /** The indexes that are written, each in the order of `start`. */
  results?: string[];
  /** For tests. */
  partBytes?: number;
}

export interface Part extends Required<Omit<Join, 'partBytes'>> {
  /** Makes a table with these indexes' entries. */
  tableOf: (index: Index) => KeyTable;
  /** Makes an empty table that is large enough for them. */
  tableFor: (...indexes: Index[]) => KeyTable;
}

const bytesOf = (indexes: Index[]): number =>
  indexes.reduce((sum, index) => sum + (index === undefined ? 0 : statSync(index).size), 0);

/**
 * Runs a join in bounded memory. Indexes that are too large are split by the hash of their keys, so all the entries of
 * one key are in one part, still in their order. `work` runs for each part, and the parts' results are merged.
 */
export function inParts({ held, walked = [], results = [], partBytes }: Join, work: (part: Part) => void): void {
  const count = Math.ceil(bytesOf(held) / (partBytes ?? PART_BYTES));
  if (count <= 1) return runPart({ held, walked, results }, work);
  const partsOf = (path: string) => Array.from({ length: count }, (_, part) => `${path}.${part}`);
  const inputs = [...new Set([...held, ...walked])].filter((index) => index !== undefined);
  for (const index of inputs) split(index, partsOf(index));
  for (let part = 0; part < count; part++) {
    const pathOf = <Path extends Index>(path: Path) => (path && `${path}.${part}`) as Path;
    runPart({ held: held.map(pathOf), walked: walked.map(pathOf), results: results.map(pathOf) }, work);
    for (const index of inputs) rmSync(pathOf(index));
  }
  for (const result of results) merge(partsOf(result), result);
}

function runPart(paths: Omit<Part, 'tableOf' | 'tableFor'>, work: (part: Part) => void): void {
  const tables: KeyTable[] = [];
  const tableFor = (...indexes: Index[]) => tables[tables.push(new KeyTable(bytesOf(indexes))) - 1]!;
  function tableOf(index: Index): KeyTable {
    const table = tableFor(index);
    forEachEntry(index, (entry) => table.add(entry));
    return table;
  }
  try {
    work({ ...paths, tableOf, tableFor });
  } finally {
    for (const table of tables) table.release();
  }
}

function split(index: string, parts: string[]): void {
  withWriters(
    Object.fromEntries(parts.entries()),
    (writers) => {
      const outs = Object.values(writers);
      forEachEntry(index, (entry) => entry.copyTo(outs[(hashOf(entry, PART_SEED) >>> 1) % outs.length]!));
    },
    false,
  );
}

function merge(parts: string[], to: string): void {
  const cursors: IndexCursor[] = [];
  try {
    for (const part of parts) cursors.push(new IndexCursor(part));
    withWriter(to, (out) => {
      for (const open = cursors.filter((cursor) => cursor.next()); open.length > 0;) {
        let first = open[0]!;
        for (const cursor of open) if (cursor.start < first.start) first = cursor;
        first.copyTo(out);
        if (!first.next()) open.splice(open.indexOf(first), 1);
      }
    });
  } finally {
    for (const cursor of cursors) cursor.close();
  }
  for (const part of parts) rmSync(part);
}

/** Writes an index again, by default in its place. `rewrite` writes what becomes of each entry. */
export function rewriteIndex(index: string, rewrite: (entry: Entry, out: ByteWriter) => void, to = index): void {
  withWriter(`${to}.new`, (out) => forEachEntry(index, (entry) => rewrite(entry, out)));
  renameSync(`${to}.new`, to);
}
