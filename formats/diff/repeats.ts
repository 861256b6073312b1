import { renameSync } from 'node:fs';
import { SPACE } from '../ascii.js';
import { appendContents } from '../file-chunks.js';
import { fileLines } from '../line-cursor.js';
import { withWriter, withWriters } from '../records/byte-writer.js';
import { beginEntry, endEntry, withIndex, type Entry } from '../records/index-entry.js';
import { errorEntry, itemOn, JsonArray } from '../records/json-array.js';
import { KEY_SEPARATOR, type RecordFile } from '../records/record-writer.js';
import { forEachEntry, inParts, rewriteIndex } from './key-table.js';
import { mayRepeat } from './sift.js';

interface IndexRequest {
  index: string;
  isKeyed: boolean;
  partBytes?: number;
}

/** Tells of each entry in turn whether a list has it. The list is then at that entry. */
type Listed = (entry: Entry) => Entry | undefined;

/**
 * Lists each entry whose key an earlier one has. In place of a fingerprint, `high` is then the origin of the first, and
 * `low` counts the entries with that key so far.
 */
function listRepeats({ index, partBytes }: Omit<IndexRequest, 'isKeyed'>): { list: string; count: number } {
  const list = `${index}.repeats`;
  let count = 0;
  inParts({ held: [mayRepeat(index)], results: [list], partBytes }, ({ held: [part], results: [result], tableFor }) => {
    const table = tableFor(part);
    withWriter(result!, (out) =>
      forEachEntry(part, (entry) => {
        if (table.add(entry)) return;
        table.note = Math.max(table.note, 1) + 1;
        endEntry(out, beginEntry(out), entry.origin, entry.start, { high: table.origin, low: table.note });
        count++;
      }),
    );
  });
  return { list, count };
}

function withList<T>(list: string, work: (listed: Listed) => T): T {
  return withIndex(list, (cursor) => {
    let hasMore = cursor.next();
    return work(({ start }) => {
      while (hasMore && cursor.start < start) hasMore = cursor.next();
      return hasMore && cursor.start === start ? cursor : undefined;
    });
  });
}

/** In a feed without a key, the fingerprint is the key. Equal records are numbered in the order of the file. */
export function keyByFingerprint(request: Omit<IndexRequest, 'isKeyed'>): void {
  withList(listRepeats(request).list, (listed) =>
    rewriteIndex(request.index, (entry, out) => {
      const { high, low, origin, start } = entry;
      const head = beginEntry(out);
      out.shortHex(high, low);
      out.escaped(`#${listed(entry)?.low ?? 1}`);
      endEntry(out, head, origin, start, entry);
    }),
  );
}

/** Keeps only the first record for each key, and gives the others to the errors. Returns their number. */
export function dropRepeats({
  files,
  isKeyed,
  partBytes,
}: Omit<IndexRequest, 'index'> & { files: Record<RecordFile, string> }): number {
  const request = { index: files.index, partBytes };
  if (!isKeyed) {
    keyByFingerprint(request);
    return 0;
  }
  const { list, count } = listRepeats(request);
  const reasonFor = ({ high: line }: Entry) =>
    `duplicate key: the row on line ${line} has the same key, and is the one that is kept`;
  if (count > 0) dropRecords(files, list, reasonFor);
  return count;
}

/** Takes the listed records out of the records and their index. With a reason, they go into the errors. */
export function dropRecords(
  files: Record<RecordFile, string>,
  list: string,
  reasonFor?: (listed: Entry) => string,
): void {
  const drafts = { records: `${files.records}.new`, errors: `${files.errors}.new` };
  withWriters(drafts, (out) =>
    withList(list, (listed) => {
      const [array, lines] = [new JsonArray(out.records), fileLines(files.records)];
      // Skips the line with the array's opening bracket.
      lines.next();
      rewriteIndex(files.index, (entry, index) => {
        const [record, dropped] = [itemOn(lines.next().value!)!, listed(entry)];
        if (!dropped) {
          array.beginItem();
          entry.copyTo(index, entry.origin, out.records.position);
          out.records.text(record);
        } else if (reasonFor)
          out.errors.line(errorEntry({ stage: 'transform', reason: reasonFor(dropped), line: entry.origin }, record));
      });
      array.end();
      lines.return();
    }),
  );
  renameSync(drafts.records, files.records);
  appendContents(files.errors, drafts.errors);
}

/** A record that lacks the key, or repeats it, cannot be named to a target. Drops those from an index, and counts them. */
export function dropUnnamed(request: Omit<IndexRequest, 'isKeyed'>): number {
  let count = 0;
  withList(listRepeats(request).list, (listed) =>
    rewriteIndex(request.index, (entry, out) => {
      if (listed(entry) || isKeyBlank(entry)) count++;
      else entry.copyTo(out);
    }),
  );
  return count;
}

function isKeyBlank({ bytes, keyStart, end }: Entry): boolean {
  for (let at = keyStart; at < end; at++) if (bytes[at] !== SPACE && bytes[at] !== KEY_SEPARATOR) return false;
  return true;
}
