import { COMMA } from '../ascii.js';
import { withCursors } from '../line-cursor.js';
import { Snippet, withWriters } from '../records/byte-writer.js';

interface CreatedRequest {
  /** The `json` stage. */
  records: string;
  /** For each of those records, in order: its key, a tab, and its line in the version's file. */
  keys: string;
  changes: string;
}

const TWO_TABS = new Snippet('\t\t');

/** Writes the `changeLine` that creates each record. A first load has nothing to compare with. */
export function listAsCreated({ changes, ...sources }: CreatedRequest): void {
  withCursors(sources, ({ records, keys }) => {
    withWriters({ out: changes }, ({ out }) => {
      // The array's opening bracket.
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
