import { fileLines } from '../lines.js';
import { withWriters } from '../records/byte-writer.js';
import { ignoredPaths } from '../records/ignored.js';
import { itemOn } from '../records/json-array.js';
import { parseRecord } from '../tree/json-parser.js';
import type { Baseline } from './baseline.js';
import { changedFields, changeLine, parseChange } from './change.js';
import { NumberedLines } from './numbered-lines.js';

interface AssembleRequest {
  /** On each line: a key, the numbers of its loaded record, its new record and its refused change, its line, and 1 if it is kept. */
  pairs: string;
  records: string;
  baseline: Baseline | undefined;
  ignore: string[] | undefined;
  sendsAll: boolean;
  files: Record<'changes' | 'kept', string>;
}

/** Fetches the records that a comparison paired, and writes what really changed. Gives the number of changes. */
export function assembleChanges({ pairs, records, baseline, ignore, sendsAll, files }: AssembleRequest): number {
  const sources = [records, baseline?.records, baseline?.kept, baseline?.refused].map(
    (path) => new NumberedLines(path ?? ''),
  );
  const [fresh, loaded, kept, refused] = sources as [NumberedLines, NumberedLines, NumberedLines, NumberedLines];
  const versionRecords = baseline?.versionRecords ?? 0;
  const itemOf = (array: NumberedLines, number: number) => itemOn(array.get(number + 1)) ?? '';
  const loadedRecord = (number: number) =>
    number < versionRecords ? itemOf(loaded, number) : kept.get(number - versionRecords);
  const ignored = ignoredPaths(ignore);
  try {
    return withWriters({ changes: files.changes, kept: files.kept }, (out) => {
      let count = 0;
      for (const pair of fileLines(pairs)) {
        const [key = '', loadedNumber, freshNumber, refusedNumber, line, keptFlag] = pair.split('\t');
        const isKept = keptFlag === '1';
        let before = loadedNumber ? loadedRecord(Number(loadedNumber)) : '';
        let after = freshNumber ? itemOf(fresh, Number(freshNumber)) : isKept ? before : '';
        if (isKept) out.kept.line(before);
        if (refusedNumber) {
          // The target never took that change. It still stands, unless this version makes another.
          const earlier = parseChange(refused.get(Number(refusedNumber)));
          before = earlier.before;
          if (isKept || !(loadedNumber || freshNumber)) after = earlier.after;
        }
        if (sendsAll && after) before = '';
        if (before === after) continue;
        const changed = before && after ? changedFields(parseRecord(before), parseRecord(after), ignored) : undefined;
        if (changed?.length === 0) continue;
        out.changes.line(
          changeLine({
            key,
            before,
            after,
            changed: changed ? JSON.stringify(changed) : '',
            line: line ? Number(line) : undefined,
          }),
        );
        count++;
      }
      return count;
    });
  } finally {
    for (const source of sources) source.close();
  }
}
