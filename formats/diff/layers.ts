import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { appendContents } from '../file-chunks.js';
import { withCursors } from '../line-cursor.js';
import { viewOf, withWriter, withWriters } from '../records/byte-writer.js';
import { Fingerprint } from '../records/fingerprint.js';
import type { Baseline } from './baseline.js';
import { forEachEntry, inParts, rewriteIndex } from './key-table.js';

// A layer is a former baseline that is never written again. If several layers have a key, the newest one counts.

/** The first and the last of some keys, in an order that suits counters. */
export type KeyRange = [first: string, last: string];

export interface PickRequest {
  baseline: Baseline;
  /** Their indexes, newest first. */
  layers: string[];
  /** For the baseline and for the layers, an index whose keys alone are taken. Without one, all the records are. */
  only: { baseline?: string; layers?: string };
  folder: string;
}

interface Picked {
  index: string;
  count: number;
}

interface CopyRequest {
  from: string;
  /** The index of the records to copy. */
  list: string;
  to: Pick<Baseline, 'records' | 'index'>;
}

const SORTED_KEY_BYTES = 58;
/** A key's hash has 46 bits. A false match only costs a download. */
const HIGH_HASH_MASK = 2 ** 14 - 1;
const LONGEST_GAP = 2 ** 32 - 1;

/** Returns nothing if there are no entries. */
export function keyRangeOf({ index }: { index: string }): KeyRange | undefined {
  let range: KeyRange | undefined;
  forEachEntry(index, ({ bytes, keyStart, end }) => {
    const start = bytes.toString('latin1', keyStart, Math.min(end, keyStart + SORTED_KEY_BYTES));
    const key = String(end - keyStart).padStart(6, '0') + start;
    range ??= [key, key];
    if (key < range[0]) range[0] = key;
    if (key > range[1]) range[1] = key;
  });
  return range;
}

export const overlap = (one: KeyRange, other: KeyRange): boolean => one[1] >= other[0] && other[1] >= one[0];

function sortedHashes(index: string): Float64Array {
  let count = 0;
  forEachEntry(index, () => count++);
  const [hashes, hash] = [new Float64Array(count), new Fingerprint()];
  forEachEntry(index, ({ view, keyStart, end }) => {
    hash.add(0, { view, length: end }, keyStart);
    hashes[--count] = (hash.high & HIGH_HASH_MASK) * 2 ** 32 + (hash.low >>> 0);
    hash.clear();
  });
  return hashes.sort();
}

/** Writes a layer's index, and the hashes of its keys: sorted, and each as its distance from the one before. */
export function writeLayer({ baseline, folder }: { baseline: Baseline; folder: string }) {
  const [index, hashes] = [join(folder, 'layer-index'), join(folder, 'layer-hashes')];
  rewriteIndex(baseline.index, (entry, out) => entry.copyTo(out, baseline.hasRanks ? entry.origin : 0), index);
  withWriter(hashes, (out) => {
    let written = 0;
    for (const hash of sortedHashes(index))
      // A gap that is too long gets hashes of no key in between.
      do {
        const [gap, at] = [Math.min(hash - written, LONGEST_GAP), out.skip(4)];
        out.view.setUint32(at, gap, true);
        out.flushIfFull();
        written += gap;
      } while (written < hash);
  });
  return { index, hashes, range: keyRangeOf({ index })! };
}

/** For each layer's file of hashes, whether the layer may have a key of the index. */
export function layersWithKeys({ index, hashes }: { index: string; hashes: string[] }): boolean[] {
  const wanted = sortedHashes(index);
  return hashes.map((path) => {
    const gaps = viewOf(readFileSync(path));
    for (let at = 0, hash = 0, next = 0; at < gaps.byteLength; at += 4) {
      hash += gaps.getUint32(at, true);
      while (next < wanted.length && wanted[next]! < hash) next++;
      if (next === wanted.length) return false;
      if (wanted[next] === hash) return true;
    }
    return false;
  });
}

/** Chooses the newest record for each key. Gives the index of those from the baseline, and then from each layer. */
export function pickRecords({ baseline, layers, only, folder }: PickRequest): Picked[] {
  const sources = [baseline.index, ...layers];
  const picked = sources.map((_, age) => ({ index: join(folder, `picked-${age}`), count: 0 }));
  const results = picked.map(({ index }) => index);
  // Only the entries that are picked go into a table.
  const held = [only.baseline ?? baseline.index, ...(only.layers ? [only.layers] : layers)];
  inParts({ held, walked: [only.baseline, only.layers, ...sources], results }, (part) => {
    const [ofBaseline, ofLayers, ...indexes] = part.walked;
    const wanted = [ofBaseline, ofLayers].map((index) => (index === undefined ? undefined : part.tableOf(index)));
    const seen = part.tableFor(...part.held);
    for (const [age, index] of indexes.entries()) {
      const [keys, hasRanks] = [wanted[Math.min(age, 1)], age > 0 || baseline.hasRanks];
      withWriter(part.results[age]!, (out) =>
        forEachEntry(index, (entry) => {
          if ((keys && !keys.find(entry)) || !seen.add(entry)) return;
          entry.copyTo(out, hasRanks ? entry.origin : 0);
          picked[age]!.count++;
        }),
      );
    }
  });
  return picked;
}

/** Adds the listed records to the end of another file of records, and to its index. */
export function copyRecords({ from, list, to }: CopyRequest): void {
  const offset = statSync(to.records).size;
  const added = { records: `${to.records}.added`, index: `${to.index}.added` };
  withCursors({ from }, ({ from: record }) =>
    withWriters(added, (out) =>
      forEachEntry(list, (entry) => {
        entry.copyTo(out.index, entry.origin, offset + out.records.position);
        record.moveTo(entry.start).copyTo(out.records, record.start, record.end);
        out.records.endLine();
      }),
    ),
  );
  for (const file of ['records', 'index'] as const) appendContents(to[file], added[file]);
}
