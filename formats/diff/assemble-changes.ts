import { statSync } from 'node:fs';
import { CLOSE_OBJECT, OPEN_OBJECT, TAB } from '../ascii.js';
import { LIMITS } from '../limits.js';
import { withCursors, type LineCursor, type Span } from '../line-cursor.js';
import { withWriters, type ByteWriter } from '../records/byte-writer.js';
import { ignoredPaths } from '../records/ignored.js';
import { beginEntry, endEntry } from '../records/index-entry.js';
import { endOfItem } from '../records/json-array.js';
import type { Resend } from './change.js';
import { changedFields } from './changed-fields.js';
import { forEachEntry } from './key-table.js';
import { KEPT, NOWHERE, PLACES, PLACES_BYTES } from './pairs.js';

interface AssembleRequest {
  /** From `pairRecords`. */
  pairs: string;
  /** The files that the pairs' places are in. */
  sources: Record<'fresh' | 'loaded' | 'refused' | 'doubted', string>;
  ignore: string[] | undefined;
  isXml: boolean;
  resend: Resend | undefined;
  files: Record<'changes' | 'kept', string>;
  /** Asks for the index of the fresh records, which `setBy` has set, and of the kept ones. */
  nextIndex: { fresh: string; setBy: number | undefined; to: string } | undefined;
}

export interface Assembled {
  count: number;
  updatedFields: string[];
}

/** Fetches the records that a comparison paired, and writes a `changeLine` for what really changed. */
export function assembleChanges(request: AssembleRequest): Assembled {
  const { pairs, sources, ignore, isXml, resend, files, nextIndex } = request;
  const freshBytes = statSync(sources.fresh).size;
  const ignored = ignoredPaths(ignore);
  return withCursors(sources, ({ fresh, loaded, refused, doubted }) =>
    withWriters<string, Assembled>({ ...files, ...(nextIndex && { index: nextIndex.to }) }, (out) => {
      const [changes, kept, index] = [out.changes!, out.kept!, out.index!];
      forEachEntry(nextIndex?.fresh, (entry) => entry.copyTo(index, nextIndex?.setBy));
      let count = 0;
      const updatedFields = new Set<string>();
      forEachEntry(pairs, (pair) => {
        const { view, keyStart: places } = pair;
        const loadedStart = view.getFloat64(places + PLACES.before, true);
        const freshStart = view.getFloat64(places + PLACES.after, true);
        const refusedStart = view.getFloat64(places + PLACES.refused, true);
        const doubtedStart = view.getFloat64(places + PLACES.doubted, true);
        const isKept = freshStart === KEPT;
        let before = recordAt(loaded, loadedStart);
        let after = isKept ? before : recordAt(fresh, freshStart);
        if (isKept) {
          const head = beginEntry(index);
          index.copy(view, places + PLACES_BYTES, pair.end);
          endEntry(index, head, pair.origin, freshBytes + kept.position, pair);
          write(kept, before);
          kept.endLine();
        }
        if (refusedStart !== NOWHERE) {
          // The target refused that change. It is sent again, unless this version changes the record.
          const [, earlierBefore, earlierAfter] = refused.moveTo(refusedStart).cells();
          if (isKept || !(before || after)) after = earlierAfter;
          before = earlierBefore;
        }
        if (!before && !after) before = recordAt(doubted, doubtedStart);
        if (resend === 'created' && after) before = undefined;
        const fields = before && after && changedFields(before, after, ignored, isXml);
        if ((fields?.length === 0 && !resend && doubtedStart === NOWHERE) || !(before || after)) return;
        changes.copy(view, places + PLACES_BYTES, pair.end);
        changes.byte(TAB);
        write(changes, before);
        changes.byte(TAB);
        write(changes, after);
        changes.byte(TAB);
        if (fields) changes.text(JSON.stringify(fields));
        changes.byte(TAB);
        if (freshStart >= 0) changes.decimal(pair.origin);
        changes.endLine();
        count++;
        for (const field of fields ?? []) if (updatedFields.size < LIMITS.columns) updatedFields.add(field);
      });
      return { count, updatedFields: [...updatedFields] };
    }),
  );
}

function recordAt(cursor: LineCursor, place: number): Span | undefined {
  if (place === NOWHERE) return undefined;
  const { bytes, view, start } = cursor.moveTo(place);
  const end = endOfItem(cursor);
  if (bytes[start] === OPEN_OBJECT && bytes[end - 1] === CLOSE_OBJECT) return { bytes, view, start, end };
  throw new Error(
    "The last loaded version under json/ does not match the feed's index. Check whether that object was changed.",
  );
}

function write(out: ByteWriter, span: Span | undefined): void {
  if (span) out.copy(span.view, span.start, span.end);
}
