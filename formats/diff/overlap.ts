import { withWriter } from '../records/byte-writer.js';
import { withIndex } from '../records/index-entry.js';
import type { RecordFile } from '../records/record-writer.js';
import type { Baseline } from './baseline.js';
import { forEachEntry, inParts, rewriteIndex } from './key-table.js';
import { dropRecords } from './repeats.js';

// What a version's index, `fresh`, has in common with that of a baseline, `loaded`.

interface Indexes {
  fresh: string;
  loaded: string;
}

interface LineRequest {
  fresh: string;
  loaded: string | undefined;
  line: number;
}

interface OutdatedRequest {
  files: Record<RecordFile, string>;
  baseline: Baseline;
  numbers: number[];
}

/** Counts the loaded records whose key the version has, and those that it has unchanged. */
export function countShared({ fresh, loaded }: Indexes): { known: number; equal: number } {
  let [known, equal] = [0, 0];
  inParts({ held: [fresh], walked: [loaded] }, ({ held, walked, tableOf }) => {
    const table = tableOf(held[0]);
    forEachEntry(walked[0], (entry) => {
      if (!table.find(entry)) return;
      known++;
      if (table.hasSameFingerprint(entry)) equal++;
    });
  });
  return { known, equal };
}

/** Drops from the version each record that was last set by one of the files in `numbers`. Returns their count. */
export function dropSetBy({ files, baseline, numbers }: OutdatedRequest): number {
  const [list, newer] = [`${files.index}.outdated`, new Set(numbers)];
  let count = 0;
  inParts({ held: [files.index], walked: [baseline.index], results: [list] }, ({ held, walked, results, tableOf }) => {
    const fresh = tableOf(held[0]);
    forEachEntry(walked[0], (entry) => {
      if (newer.has(baseline.hasRanks ? entry.origin : 0) && fresh.find(entry)) fresh.note = ++count;
    });
    withWriter(results[0]!, (out) => fresh.forEach(() => fresh.note > 0 && fresh.copyTo(out)));
  });
  if (count > 0) dropRecords(files, list);
  return count;
}

/** What this line holds. For an unchanged record, the result is its number in the baseline, from 1. */
export function recordOn({ fresh, loaded, line }: LineRequest): 'none' | 'changed' | number {
  const list = `${fresh}.line`;
  // Several records may come from one line, as when `sql` unnests it.
  rewriteIndex(fresh, (entry, out) => entry.origin === line && entry.copyTo(out), list);
  if (countOf(list) === 0) return 'none';
  let last = -1;
  inParts({ held: [list], walked: [loaded] }, ({ held, walked, tableOf }) => {
    const rows = tableOf(held[0]);
    forEachEntry(walked[0], (entry) => {
      if (rows.find(entry) && rows.hasSameFingerprint(entry)) last = Math.max(last, entry.start);
    });
  });
  return countOf(loaded, last) || 'changed';
}

/** Whether the version starts or ends with the loaded records, in their order. */
export function extendsLoaded({ fresh, loaded }: Indexes): boolean {
  const added = countOf(fresh) - countOf(loaded);
  const isAfter = (skipped: number) =>
    withIndex(fresh, (row) =>
      withIndex(loaded, (earlier) => {
        for (let left = skipped; left > 0; left--) row.next();
        while (earlier.next()) if (!row.next() || !row.hasSameFingerprint(earlier)) return false;
        return true;
      }),
    );
  return added >= 0 && (isAfter(0) || isAfter(added));
}

function countOf(index: string | undefined, lastStart = Infinity): number {
  let count = 0;
  forEachEntry(index, ({ start }) => start <= lastStart && count++);
  return count;
}
