import { join } from 'node:path';
import type { ReadSettings } from '../../domain/schemas/feed.js';
import { LIMITS } from '../limits.js';
import { fileLines } from '../line-cursor.js';
import { recordFilesIn } from '../read-records.js';
import { withWriters } from '../records/byte-writer.js';
import { itemOn } from '../records/json-array.js';
import { keyOf, RecordWriter } from '../records/record-writer.js';
import { parseRecord } from '../tree/json-parser.js';
import { textAt, type Fields } from '../value.js';
import { changeLine, parseChange } from './change.js';

/** What was last loaded. */
export interface Baseline {
  /** A version's `json` object, and after it the records that were kept from earlier ones. */
  records: string;
  /** The changes that the target refused. */
  refused?: string;
  /** Parquet; or, after `rekey`, as a reader writes it. */
  index: string;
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

interface RekeyRequest {
  records: string;
  refused: string | undefined;
  settings: ReadSettings;
  folder: string;
}

/** Writes and indexes the baseline again, after the feed's `key` was changed. */
export function rekey({ records, refused, settings, folder }: RekeyRequest): Baseline {
  const files = { ...recordFilesIn(folder), refused: join(folder, 'refused.tsv') };
  // DuckDB takes no endless line. Cut to just over the limit, a key still matches none of a version's.
  const partsOf = (record: Fields) =>
    (settings.key ?? []).map((path) => textAt(record, path).slice(0, LIMITS.keyLength + 1));
  withWriters(files, (writers) => {
    const writer = new RecordWriter(writers, settings);
    for (const line of fileLines(records)) {
      const json = itemOn(line);
      const record = json && parseRecord(json);
      if (record) writer.record(record, partsOf(record), 0);
    }
    writer.finish();
    for (const line of refused ? fileLines(refused) : []) {
      const change = parseChange(line);
      const key = settings.key?.length ? keyOf(partsOf(parseRecord(change.after || change.before))) : change.key;
      writers.refused.line(changeLine({ ...change, key }));
    }
  });
  return { records: files.records, index: files.index, refused: refused && files.refused };
}
