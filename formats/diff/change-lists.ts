import { writeFileSync } from 'node:fs';
import { fileLines, withCursors } from '../line-cursor.js';
import { Snippet, withWriter } from '../records/byte-writer.js';
import { endOfItem } from '../records/json-array.js';
import { fileOfKey } from './change.js';
import { forEachEntry } from './key-table.js';

interface CreatedRequest {
  /** The `json` stage. */
  records: string;
  /** It has an entry for each of those records. */
  index: string;
  keyPrefix?: string;
  /** The records were indexed again, so their lines are not those of a partner's file. */
  isRekeyed?: boolean;
  changes: string;
}

const TWO_TABS = new Snippet('\t\t');

/** Writes the `changeLine` that creates each record. A first load has nothing to compare with. */
export function listAsCreated({ records: path, index, keyPrefix = '', isRekeyed, changes }: CreatedRequest): void {
  const prefix = new Snippet(keyPrefix);
  withCursors({ records: path }, ({ records }) =>
    withWriter(changes, (out) =>
      forEachEntry(index, (entry) => {
        records.moveTo(entry.start);
        out.snippet(prefix);
        entry.copyKeyTo(out);
        out.snippet(TWO_TABS);
        records.copyTo(out, records.start, endOfItem(records));
        out.snippet(TWO_TABS);
        if (!isRekeyed) out.decimal(entry.origin);
        out.endLine();
      }),
    ),
  );
}

/** Under `append`, writes one change of each file that the changes come from. */
export function sampleFiles({ changes, to }: { changes: string; to: string }): void {
  const samples = new Map<string, string>();
  for (const line of fileLines(changes)) samples.set(fileOfKey(line), `${line}\n`);
  writeFileSync(to, [...samples.values()].join(''));
}
