import { statSync } from 'node:fs';
import { withCursors } from '../line-cursor.js';
import { withWriter, type ByteWriter } from '../records/byte-writer.js';
import { beginEntry, endEntry, type Entry } from '../records/index-entry.js';
import { forEachEntry, inParts, type KeyTable } from './key-table.js';
import { mayDiffer } from './sift.js';

// A pair is an index entry whose key comes after four places. Its `start` gives the order in which changes are sent.

/** Where a key's loaded record, its new record, its refused change and its doubted record start. */
export const PLACES = { before: 0, after: 8, refused: 16, doubted: 24 };
export const PLACES_BYTES = 32;
export const NOWHERE = -1;
/** As `after`: the version lacks the record, and it stays. The pair has the loaded fingerprint and origin. */
export const KEPT = -2;
/** As the note of a new entry, which is otherwise where its loaded record starts. */
const UNCHANGED = -2;
/** Deletions come first: they may free a unique value that a new record takes. */
const ORDER = { missing: 0, refused: 2 ** 50, doubted: 2 * 2 ** 50, fresh: 3 * 2 ** 50 };

export interface PairRequest {
  /** Indexes in which no key repeats. */
  fresh: string;
  loaded: string;
  doubted: string | undefined;
  hasRanks: boolean;
  /** Files whose lines start with a key. */
  refused: string | undefined;
  badKeys: string;
  keepsAll: boolean;
  /** The key of some bad row is unreadable, so any missing record may be that row's. */
  sparesAll: boolean;
  resendsAll: boolean;
  /** A doubted record counts only if it is loaded too. */
  doubtsOnlyLoaded: boolean;
  pairs: string;
  partBytes?: number;
}

export interface Comparison {
  deleted: number;
  /** Records that the version lacks, but that are not deleted: their row is bad, or the version deletes nothing. */
  kept: number;
  /** Those of them that stay only because some row's key is unreadable. */
  spared: number;
  /** The numbers of the files that set the kept records. */
  keptFrom: Set<number>;
}

/** Joins the indexes on their keys, and writes a pair for each key that may have changed. */
export function pairRecords(request: PairRequest): Comparison {
  const { pairs, partBytes, hasRanks, keepsAll, sparesAll, resendsAll, doubtsOnlyLoaded } = request;
  const keys = [indexOfKeys(request.refused, `${pairs}.refused`), indexOfKeys(request.badKeys, `${pairs}.bad`)];
  const sides = resendsAll || request.doubted ? request : mayDiffer(request, pairs);
  const join = { held: [sides.fresh, request.doubted, ...keys], walked: [sides.loaded], results: [pairs] };
  const found: Comparison = { deleted: 0, kept: 0, spared: 0, keptFrom: new Set() };
  inParts({ ...join, partBytes }, ({ held, walked: [loaded], results: [result], tableOf }) => {
    const [fresh, doubted, refused, bad] = held.map(tableOf) as [KeyTable, KeyTable, KeyTable, KeyTable];
    withWriter(result!, (out) => {
      function write(entry: Entry, order: number, before: number, after: number, origin = 0): void {
        const head = beginEntry(out);
        const mayBeDoubted = before !== NOWHERE || !doubtsOnlyLoaded;
        writePlaces(out, before, after, take(refused, entry), mayBeDoubted ? take(doubted, entry) : NOWHERE);
        entry.copyKeyTo(out);
        endEntry(out, head, origin, order + entry.start, entry);
      }

      forEachEntry(loaded, (entry) => {
        if (fresh.find(entry)) {
          const isUnchanged = fresh.hasSameFingerprint(entry) && !resendsAll && !doubted.find(entry);
          fresh.note = isUnchanged ? UNCHANGED : entry.start;
          return;
        }
        const isExplained = keepsAll || bad.find(entry);
        const [isKept, setBy] = [isExplained || sparesAll, hasRanks ? entry.origin : 0];
        found[isKept ? 'kept' : 'deleted']++;
        if (isKept) found.keptFrom.add(setBy);
        if (isKept && !isExplained) found.spared++;
        write(entry, ORDER.missing, entry.start, isKept ? KEPT : NOWHERE, setBy);
      });
      const writeAlone = (table: KeyTable, order: number) =>
        table.forEach(() => {
          const isPaired = table.note !== NOWHERE || (fresh.find(table) && fresh.note !== UNCHANGED);
          if (!isPaired) write(table, order, NOWHERE, NOWHERE);
        });
      writeAlone(refused, ORDER.refused);
      if (!doubtsOnlyLoaded) writeAlone(doubted, ORDER.doubted);
      fresh.forEach(() => {
        if (fresh.note !== UNCHANGED) write(fresh, ORDER.fresh, fresh.note, fresh.start, fresh.origin);
      });
    });
  });
  return found;
}

/** Where the table's record with this key starts. It is noted as paired. */
function take(table: KeyTable, entry: Entry): number {
  return table === entry || table.find(entry) ? (table.note = table.start) : NOWHERE;
}

function writePlaces(out: ByteWriter, before: number, after: number, refused: number, doubted: number): void {
  const at = out.skip(PLACES_BYTES);
  out.view.setFloat64(at + PLACES.before, before, true);
  out.view.setFloat64(at + PLACES.after, after, true);
  out.view.setFloat64(at + PLACES.refused, refused, true);
  out.view.setFloat64(at + PLACES.doubted, doubted, true);
}

/** Indexes a file by the first cell of each line, unless it has none. */
function indexOfKeys(path: string | undefined, index: string): string | undefined {
  if (!path || statSync(path).size === 0) return undefined;
  withCursors({ lines: path }, ({ lines }) =>
    withWriter(index, (out) => {
      for (let start = 0; lines.next(); start += lines.end - lines.start + 1) {
        const [head, [key]] = [beginEntry(out), lines.cells()];
        if (key) lines.copyTo(out, key.start, key.end);
        endEntry(out, head, 0, start, { high: 0, low: 0 });
      }
    }),
  );
  return index;
}
