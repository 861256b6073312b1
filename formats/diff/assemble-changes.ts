import { statSync } from 'node:fs';
import { CLOSE_OBJECT, COMMA, OPEN_OBJECT, TAB } from '../ascii.js';
import { LIMITS } from '../limits.js';
import { numberIn, withCursors, type LineCursor, type Span } from '../line-cursor.js';
import { withWriters, type ByteWriter } from '../records/byte-writer.js';
import { ignoredPaths } from '../records/ignored.js';
import type { Resend } from './change.js';
import { changedFields } from './changed-fields.js';

interface AssembleRequest {
  /**
   * On each line: a key; where its loaded record, its new record, its refused change and its doubted record start; its
   * line in the version's file; and, if the loaded record is kept, its fingerprint and the file that set it.
   */
  pairs: string;
  /** The files that those places are in. */
  sources: Record<'fresh' | 'loaded' | 'refused' | 'doubted', string>;
  ignore: string[] | undefined;
  isXml: boolean;
  resend: Resend | undefined;
  files: Record<'changes' | 'kept' | 'keptIndex', string>;
}

export interface Assembled {
  count: number;
  updatedFields: string[];
}

/** Fetches the records that a comparison paired, and writes a `changeLine` for what really changed. */
export function assembleChanges({ pairs, sources, ignore, isXml, resend, files }: AssembleRequest): Assembled {
  const freshBytes = statSync(sources.fresh).size;
  const ignored = ignoredPaths(ignore);
  return withCursors({ pair: pairs, ...sources }, ({ pair, fresh, loaded, refused, doubted }) =>
    withWriters(files, ({ changes, kept, keptIndex }) => {
      let count = 0;
      const updatedFields = new Set<string>();
      while (pair.next()) {
        const [key, loadedStart, freshStart, refusedStart, doubtedStart, line, keptFingerprint, setBy] = pair.cells();
        let before = loadedStart && recordAt(loaded, loadedStart);
        let after = freshStart ? recordAt(fresh, freshStart) : keptFingerprint && before;
        if (keptFingerprint) {
          writeCells(keptIndex, [key, keptFingerprint, setBy]);
          keptIndex.line(String(freshBytes + kept.position));
          write(kept, before);
          kept.endLine();
        }
        if (refusedStart) {
          // The target refused that change. It is sent again, unless this version changes the record.
          const [, earlierBefore, earlierAfter] = refused.moveTo(numberIn(refusedStart)).cells();
          before = earlierBefore;
          if (keptFingerprint || !(loadedStart || freshStart)) after = earlierAfter;
        }
        if (doubtedStart && !before && !after) before = recordAt(doubted, doubtedStart);
        if (resend === 'created' && after) before = undefined;
        const fields = before && after && changedFields(before, after, ignored, isXml);
        if ((fields?.length === 0 && !resend && !doubtedStart) || !(before || after)) continue;
        writeCells(changes, [key, before, after]);
        if (fields) changes.text(JSON.stringify(fields));
        changes.byte(TAB);
        write(changes, line);
        changes.endLine();
        count++;
        for (const field of fields ?? []) if (updatedFields.size < LIMITS.columns) updatedFields.add(field);
      }
      return { count, updatedFields: [...updatedFields] };
    }),
  );
}

function recordAt(cursor: LineCursor, place: Span): Span {
  const { bytes, view, start, end: lineEnd } = cursor.moveTo(numberIn(place));
  const end = bytes[lineEnd - 1] === COMMA ? lineEnd - 1 : lineEnd;
  if (bytes[start] === OPEN_OBJECT && bytes[end - 1] === CLOSE_OBJECT) return { bytes, view, start, end };
  throw new Error(
    "The last loaded version under json/ does not match the feed's index. Check whether that object was changed.",
  );
}

function write(out: ByteWriter, span: Span | undefined): void {
  if (span) out.copy(span.view, span.start, span.end);
}

/** Writes each cell with a tab after it. */
function writeCells(out: ByteWriter, cells: (Span | undefined)[]): void {
  for (const cell of cells) {
    write(out, cell);
    out.byte(TAB);
  }
}
