import { join } from 'node:path';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import { fileLines } from '../lines.js';
import { recordFilesIn } from '../read-records.js';
import { withWriters } from '../records/byte-writer.js';
import { ignoredUnder } from '../records/ignored.js';
import { itemOn } from '../records/json-array.js';
import { keyOf, RecordWriter } from '../records/record-writer.js';
import { parseRecord } from '../tree/json-parser.js';
import { textAt } from '../value.js';
import { changeLine, parseChange } from './change.js';

/** What was last loaded, as local files. Its records are numbered through `records` and then `kept`. */
export interface Baseline {
  records: string;
  versionRecords: number;
  kept?: string;
  /** The changes that the target refused. */
  refused?: string;
  /** Parquet; or, after `rekey`, as a reader writes it. */
  index: string;
}

/** Writes the keys of the refused changes, with their numbers, for the comparison to join on. */
export function listRefusedKeys({ refused, to }: { refused: string; to: string }): void {
  withWriters({ to }, (out) => {
    let number = 0;
    for (const line of fileLines(refused)) out.to.line(`${line.slice(0, line.indexOf('\t'))}\t${number++}`);
  });
}

/** Indexes the baseline again, after the feed's `key` was changed. */
export function rekey({
  baseline,
  settings,
  folder,
}: {
  baseline: Baseline;
  settings: ReadSettings;
  folder: string;
}): Baseline {
  const files = { ...recordFilesIn(folder), refused: join(folder, 'refused.tsv') };
  const partsOf = (json: string) => (settings.key ?? []).map((path) => textAt(parseRecord(json), path));
  withWriters(files, (writers) => {
    const writer = new RecordWriter(writers, settings);
    for (const path of [baseline.records, baseline.kept]) {
      for (const line of path ? fileLines(path) : []) {
        const json = itemOn(line);
        if (!json) continue;
        writer.begin();
        for (const [name, value] of parseRecord(json))
          writer.value(writer.field(name), value, ignoredUnder(writer.ignored, name));
        partsOf(json).forEach((part, position) => writer.keyValue(position, part));
        writer.end(0);
      }
    }
    for (const line of baseline.refused ? fileLines(baseline.refused) : []) {
      const change = parseChange(line);
      const key = settings.key?.length ? keyOf(partsOf(change.after || change.before)) : change.key;
      writers.refused.line(changeLine({ ...change, key }));
    }
  });
  return { ...baseline, index: files.index, refused: baseline.refused && files.refused };
}
