import { appendFileSync, renameSync, statSync, writeFileSync } from 'node:fs';
import { COMMA } from '../ascii.js';
import { fileChunks } from '../file-chunks.js';
import { fileLines, numberIn, withCursors } from '../line-cursor.js';
import { Snippet, withWriters } from '../records/byte-writer.js';
import { errorEntry, itemOn, JsonArray } from '../records/json-array.js';
import type { RecordFile } from '../records/record-writer.js';
import { fileOfKey } from './change.js';

interface CreatedRequest {
  /** The `json` stage. */
  records: string;
  /** For each of those records, in order: its key, a tab, and its line in the version's file. */
  keys: string;
  changes: string;
}

const TWO_TABS = new Snippet('\t\t');

interface DropRequest {
  files: Record<RecordFile, string>;
  /** On each line, in order, where a record starts. A repeat also has its line, and that of the row which stands. */
  list: string;
}

interface CopyRequest {
  from: string;
  /** Each line ends with a tab and the place in `from` where a record starts. */
  list: string;
  to: string;
  /** Gets the lines of `list`, with the places in `to`. */
  moved: string;
}

/** Adds the listed records to the end of another file of records. */
export function copyRecords({ from, list, to, moved }: CopyRequest): void {
  const [offset, copies] = [statSync(to).size, `${to}.copies`];
  withCursors({ from, list }, (given) =>
    withWriters({ copies, moved }, (out) => {
      for (const { list: entry } = given; entry.next();) {
        const place = entry.cells().at(-1)!;
        entry.copyTo(out.moved, entry.start, place.start);
        out.moved.line(String(offset + out.copies.position));
        const record = given.from.moveTo(numberIn(place));
        record.copyTo(out.copies, record.start, record.end);
        out.copies.endLine();
      }
    }),
  );
  for (const chunk of fileChunks(copies)) appendFileSync(to, chunk);
}

/** Writes the `changeLine` that creates each record. A first load has nothing to compare with. */
export function listAsCreated({ changes, ...sources }: CreatedRequest): void {
  withCursors(sources, ({ records, keys }) => {
    withWriters({ out: changes }, ({ out }) => {
      // Skips the line with the array's opening bracket.
      records.next();
      while (keys.next() && records.next()) {
        const keyEnd = keys.tabAfter(keys.start - 1);
        const hasComma = records.bytes[records.end - 1] === COMMA;
        keys.copyTo(out, keys.start, keyEnd);
        out.snippet(TWO_TABS);
        records.copyTo(out, records.start, hasComma ? records.end - 1 : records.end);
        out.snippet(TWO_TABS);
        keys.copyTo(out, keyEnd + 1, keys.end);
        out.endLine();
      }
    });
  });
}

/** Takes records out of the records and their index. Those that `listRepeats` found go into the errors. */
export function dropRecords({ files, list }: DropRequest): void {
  const drafts = { records: `${files.records}.new`, index: `${files.index}.new`, errors: `${files.errors}.new` };
  withWriters(drafts, (out) => {
    const [index, listed] = [fileLines(files.index), fileLines(list)];
    const nextListed = () => (listed.next().value ?? '-1').split('\t').map(Number);
    const array = new JsonArray(out.records);
    let dropped = nextListed();
    for (const text of fileLines(files.records)) {
      const record = itemOn(text);
      if (!record) continue;
      const entry = index.next().value ?? '';
      const lastColumn = entry.lastIndexOf('\t') + 1;
      if (Number(entry.slice(lastColumn)) === dropped[0]) {
        const reason = `duplicate key: the row on line ${dropped[2]} has the same key, and is the one that is kept`;
        if (dropped.length > 1) out.errors.line(errorEntry({ stage: 'transform', reason, line: dropped[1] }, record));
        dropped = nextListed();
      } else {
        array.beginItem();
        out.index.line(`${entry.slice(0, lastColumn)}${out.records.position}`);
        out.records.text(record);
      }
    }
    array.end();
    index.return();
  });
  renameSync(drafts.records, files.records);
  renameSync(drafts.index, files.index);
  for (const chunk of fileChunks(drafts.errors)) appendFileSync(files.errors, chunk);
}

/** Under `append`, writes one change of each file that the changes come from. */
export function sampleFiles({ changes, to }: { changes: string; to: string }): void {
  const samples = new Map<string, string>();
  for (const line of fileLines(changes)) samples.set(fileOfKey(line), `${line}\n`);
  writeFileSync(to, [...samples.values()].join(''));
}
