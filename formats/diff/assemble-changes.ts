import { statSync } from 'node:fs';
import { fileLines } from '../lines.js';
import { withWriters } from '../records/byte-writer.js';
import { ignoredPaths } from '../records/ignored.js';
import { itemOn } from '../records/json-array.js';
import { parseRecord } from '../tree/json-parser.js';
import { changedFields, changeLine, parseChange } from './change.js';
import { LineReader } from './line-reader.js';

interface AssembleRequest {
  /**
   * On each line: a key; where its loaded record, its new record and its refused change start; its line in the version's
   * file; and, if the loaded record is kept, its fingerprint.
   */
  pairs: string;
  /** The files that those places are in. */
  sources: Record<'fresh' | 'loaded' | 'refused', string>;
  ignore: string[] | undefined;
  sendsAll: boolean;
  files: Record<'changes' | 'kept' | 'keptIndex', string>;
}

/** Fetches the records that a comparison paired, and writes what really changed. Gives the number of changes. */
export function assembleChanges({ pairs, sources, ignore, sendsAll, files }: AssembleRequest): number {
  const [fresh, loaded, refused] = [
    new LineReader(sources.fresh),
    new LineReader(sources.loaded),
    new LineReader(sources.refused),
  ];
  const freshBytes = statSync(sources.fresh).size;
  const recordAt = (reader: LineReader, start: number) => {
    const record = itemOn(reader.lineAt(start));
    if (record?.endsWith('}')) return record;
    throw new Error("the json object of the version last loaded does not fit the feed's index: was it changed?");
  };
  const ignored = ignoredPaths(ignore);
  try {
    return withWriters(files, (out) => {
      let count = 0;
      for (const pair of fileLines(pairs)) {
        const [key = '', loadedStart, freshStart, refusedStart, line, keptFingerprint] = pair.split('\t');
        let before = loadedStart ? recordAt(loaded, Number(loadedStart)) : '';
        let after = freshStart ? recordAt(fresh, Number(freshStart)) : keptFingerprint ? before : '';
        if (keptFingerprint) {
          out.keptIndex.line(`${key}\t${keptFingerprint}\t0\t${freshBytes + out.kept.position}`);
          out.kept.line(before);
        }
        if (refusedStart) {
          // The target never took that change. It still stands, unless this version makes another.
          const earlier = parseChange(refused.lineAt(Number(refusedStart)));
          before = earlier.before;
          if (keptFingerprint || !(loadedStart || freshStart)) after = earlier.after;
        }
        if (sendsAll && after) before = '';
        if (before === after) continue;
        const fields = before && after ? changedFields(parseRecord(before), parseRecord(after), ignored) : undefined;
        if (fields?.length === 0) continue;
        const changed = fields ? JSON.stringify(fields) : '';
        out.changes.line(changeLine({ key, before, after, changed, line: line ? Number(line) : undefined }));
        count++;
      }
      return count;
    });
  } finally {
    for (const reader of [fresh, loaded, refused]) reader.close();
  }
}
