import { join } from 'node:path';
import { LIMITS } from '../limits.js';
import { fileLines, withCursors } from '../line-cursor.js';
import { recordFilesIn } from '../read-records.js';
import type { ReadSettings } from '../read-settings.js';
import { keyPartsOf, RecordCopier } from '../record-copier.js';
import { RecordCursor } from '../record-cursor.js';
import { Snippet, withWriter, withWriters } from '../records/byte-writer.js';
import { beginEntry, endEntry, withIndex } from '../records/index-entry.js';
import { itemOn } from '../records/json-array.js';
import { RecordWriter } from '../records/record-writer.js';
import { parseRecord } from '../tree/json-parser.js';
import { NULL, valueAt } from '../values/value.js';
import { changeLine, parseChange } from './change.js';
import { forEachEntry } from './key-table.js';
import { keyByFingerprint } from './repeats.js';

/** What was last loaded. */
export interface Baseline {
  /** A version's `json` object, and after it the records that were kept from earlier ones. */
  records: string;
  /** The changes that the target refused. */
  refused?: string;
  index: string;
  /** The index tells which file set each record. */
  hasRanks?: boolean;
  /** The index is from `rekey`, so a key may be blank or repeated. */
  isRekeyed?: boolean;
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
  /** An index of the same records that tells which file set each. */
  ranks?: string;
  settings: ReadSettings;
  folder: string;
}

export interface IndexCopy {
  from: string;
  to: string;
  keyPrefix?: string;
  /** The number of the file that set all the records. */
  setBy?: number;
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

export function copyIndex({ from, to, keyPrefix = '', setBy }: IndexCopy): void {
  const prefix = new Snippet(keyPrefix);
  withWriter(to, (out) =>
    forEachEntry(from, (entry) => {
      const head = beginEntry(out);
      out.snippet(prefix);
      entry.copyKeyTo(out);
      endEntry(out, head, setBy ?? entry.origin, entry.start, entry);
    }),
  );
}

/** Each line of the list has a key, the halves of a fingerprint and a start, between tabs. */
export function indexOfList({ list, index }: { list: string; index: string }): void {
  withWriter(index, (out) => {
    for (const line of fileLines(list)) {
      const [key = '', high, low, start] = line.split('\t');
      const head = beginEntry(out);
      out.text(key);
      endEntry(out, head, 0, Number(start), { high: Number(high), low: Number(low) });
    }
  });
}

/** Writes and indexes records again by the feed's present `key`. Without ranks, a record's origin is its number. */
export function rekey({ records, refused, ranks, settings, folder }: RekeyRequest): Baseline {
  const files = { ...recordFilesIn(folder), refused: join(folder, 'refused.tsv') };
  const { key: fields = [] } = settings;
  withWriters(files, (writers) => {
    const writer = new RecordWriter(writers, settings);
    const rewrite = (nextOrigin: () => number) => rewriteRecords(records, writer, fields, nextOrigin);
    if (ranks) withIndex(ranks, (entry) => rewrite(() => (entry.next() ? entry.origin : 0)));
    else rewrite(() => writer.records + 1);
    writer.finish();
    for (const line of refused ? fileLines(refused) : []) {
      const change = parseChange(line);
      const key =
        fields.length > 0 ? writer.keyOf(keyPartsOf(parseRecord(change.after || change.before), fields)) : change.key;
      writers.refused.line(changeLine({ ...change, key }));
    }
  });
  const { index } = files;
  if (fields.length === 0) keyByFingerprint({ index });
  return {
    records: files.records,
    index,
    refused: refused && files.refused,
    hasRanks: Boolean(ranks),
    isRekeyed: true,
  };
}

function rewriteRecords(path: string, writer: RecordWriter, key: string[], nextOrigin: () => number): void {
  withCursors({ lines: path }, ({ lines }) => {
    // Each name that a cursor meets stays in its memory, and records may have any number of names.
    for (let hasMore = true; hasMore;) {
      const record = new RecordCursor(lines, key, Infinity);
      const copier = new RecordCopier(record, writer, key);
      while (record.names.length <= LIMITS.names && (hasMore = record.next())) copier.copy(nextOrigin());
    }
  });
}

function* recordsIn(path: string): Generator<string, void> {
  for (const line of fileLines(path)) {
    const json = itemOn(line);
    if (json) yield json;
  }
}
