import { join } from 'node:path';
import { fileLines } from '../line-cursor.js';
import { recordFilesIn } from '../read-records.js';
import type { ReadSettings } from '../read-settings.js';
import { withWriters } from '../records/byte-writer.js';
import { itemOn } from '../records/json-array.js';
import { RecordWriter } from '../records/record-writer.js';
import { parseRecord } from '../tree/json-parser.js';
import { NULL, valueAt } from '../values/value.js';
import { changeLine, parseChange } from './change.js';
import { keyPartsOf, rewriteRecords } from './rewrite-records.js';

/** What was last loaded. */
export interface Baseline {
  /** A version's `json` object, and after it the records that were kept from earlier ones. */
  records: string;
  /** The changes that the target refused. */
  refused?: string;
  /** Parquet; or, after `rekey`, as a reader writes it. */
  index: string;
  /** The stored index, if it tells which file set each record. */
  ranks?: string;
}

interface FilledRequest {
  records: string;
  fields: string[];
  /** Only the fields that every record has matter, so the count may end once there is none. */
  untilNoneIsFull: boolean;
}

interface DoubtedRequest {
  records?: string;
  changes?: string;
  /** How many of the changes count, from the first on. By default all. */
  count?: number;
  to: string;
}

interface RekeyRequest {
  records: string;
  refused: string | undefined;
  settings: ReadSettings;
  folder: string;
}

/** Counts the records, and for each field those that have a value in it. */
export function countFilled({ records, fields, untilNoneIsFull }: FilledRequest): { total: number; filled: number[] } {
  const filled = fields.map(() => 0);
  let total = 0;
  for (const json of recordsIn(records)) {
    const record = parseRecord(json);
    total++;
    for (const [place, field] of fields.entries()) if ((valueAt(record, field) ?? NULL) !== NULL) filled[place]!++;
    if (untilNoneIsFull && !filled.includes(total)) break;
  }
  return { total, filled };
}

/** Writes the records, and those from before and after the changes, one on each line. */
export function listDoubted({ records, changes, count = Infinity, to }: DoubtedRequest): void {
  withWriters({ to }, (out) => {
    for (const json of records ? recordsIn(records) : []) out.to.line(json);
    let number = 0;
    for (const line of changes ? fileLines(changes) : []) {
      if (number++ >= count) break;
      const { before, after } = parseChange(line);
      for (const json of [before, after]) if (json) out.to.line(json);
    }
  });
}

/** Writes the key of each refused change, and where it starts, for the comparison to join on. */
export function listRefusedKeys({ refused, to }: { refused: string; to: string }): void {
  withWriters({ to }, (out) => {
    let start = 0;
    for (const line of fileLines(refused)) {
      out.to.line(`${parseChange(line).key}\t${start}`);
      start += Buffer.byteLength(line) + 1;
    }
  });
}

/** Writes and indexes records again by the feed's present `key`. A record's line is its number. */
export function rekey({ records, refused, settings, folder }: RekeyRequest): Baseline {
  const files = { ...recordFilesIn(folder), refused: join(folder, 'refused.tsv') };
  const { key: fields = [] } = settings;
  withWriters(files, (writers) => {
    const writer = new RecordWriter(writers, settings);
    rewriteRecords(records, writer, fields);
    writer.finish();
    for (const line of refused ? fileLines(refused) : []) {
      const change = parseChange(line);
      const key =
        fields.length > 0 ? writer.keyOf(keyPartsOf(parseRecord(change.after || change.before), fields)) : change.key;
      writers.refused.line(changeLine({ ...change, key }));
    }
  });
  return { records: files.records, index: files.index, refused: refused && files.refused };
}

function* recordsIn(path: string): Generator<string, void> {
  for (const line of fileLines(path)) {
    const json = itemOn(line);
    if (json) yield json;
  }
}
